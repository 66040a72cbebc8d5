// The domain's words in both languages, and the pieces that several pages share.
import { api, chip, h, input, L, num, percent, seconds, select, server } from "./kit.js";

/** @returns {Record<string, string>} */
export const states = () => ({
  o: L("On time", "及时"),
  l: L("Late", "逾限"),
  p: L("Partly missing", "部分缺报"),
  m: L("Missing", "缺报"),
  w: L("Not yet due", "未到时限"),
  n: L("Not measurable", "无法统计"),
  ".": L("Not expected", "无需上报"),
});

/** @param {string} letter */
export const stateClass = (letter) => `state-${letter === "." ? "x" : letter}`;

export const legend = () =>
  h(
    "p",
    { class: "legend" },
    Object.entries(states()).map(([letter, name]) =>
      h("span", null, h("i", { class: `cell ${stateClass(letter)}` }), name),
    ),
  );

/** @returns {Record<Api.Cause, [tone: Tone, text: string, advice: string]>} */
const causes = () => ({
  silent: [
    "bad",
    L("Agent silent", "台站客户端失联"),
    L("Check the station's PC and line.", "请检查台站计算机和线路。"),
  ],
  "no-file": ["bad", L("No file was written", "未生成文件"), L("Check the observing software.", "请检查观测软件。")],
  "agent-problem": [
    "bad",
    L("Agent cannot take the file", "客户端无法读取文件"),
    L("Run station-client status there.", "请在台站运行 station-client status。"),
  ],
  backlog: ["warn", L("Agent has a backlog", "客户端有积压"), L("It is on its way.", "正在补传。")],
  uplink: ["warn", L("Uplink down", "上行链路中断"), L("It has not gone up from the province.", "尚未从省级上传。")],
  centre: ["bad", L("This centre was down", "本级中心故障"), L("See its alarms.", "请查看本级告警。")],
  quarantined: ["bad", L("Quarantined", "已隔离"), L("See the quarantine.", "请查看隔离区。")],
  unknown: ["", L("Not known here", "原因未知"), L("Ask the province.", "请询问省级中心。")],
});

/**
 * @param {Api.Cause} name
 * @param {number} [count]
 */
export function cause(name, count) {
  const [tone, text, advice] = causes()[name];
  return h("span", { title: advice }, chip(tone, count != null && h("b", null, num(count), " "), text));
}

/** @param {Api.Cause} name */
export const advice = (name) => causes()[name][2];

/**
 * @param {Api.Trouble | undefined} name
 * @param {number} [count]
 */
export function trouble(name, count) {
  /** @type {Record<Api.Trouble, [Tone, string]>} */
  const troubles = {
    silent: ["bad", L("Silent", "失联")],
    unknown: ["", L("Not known", "状态未知")],
    held: ["bad", L("Holds a cut file", "有未写完的文件")],
    twin: ["bad", L("Two machines", "两台机器共用账号")],
    problem: ["bad", L("Cannot take files", "无法读取文件")],
    clock: ["warn", L("Wrong clock", "时钟有误")],
    backlog: ["warn", L("Backlog", "有积压")],
  };
  const [tone, text] = (name && troubles[name]) || ["good", L("Well", "正常")];
  return chip(tone, count != null && h("b", null, num(count), " "), text);
}

/** @param {Api.Missing} m */
export const noneMissing = (m) =>
  m.partial
    ? L("None is known to be missing.", "暂未发现缺报。")
    : L("Every report that is due has arrived.", "应到报文已全部到达。");

/** @param {number} s */
export const clockError = (s) =>
  Math.abs(s) <= 2 ? L("right", "准确") : `${seconds(Math.abs(s))} ${s > 0 ? L("fast", "偏快") : L("slow", "偏慢")}`;

/**
 * @param {number | null} rate
 * @returns {Tone}
 */
export const rateTone = (rate) => (rate == null ? "" : rate >= 99 ? "good" : rate >= 95 ? "warn" : "bad");

/** @returns {Column<Api.Row>[]} */
export const rateColumns = () => [
  [L("Expected", "应到"), (r) => num(r.expected), "n"],
  [L("Late", "逾限"), (r) => num(r.late), "n"],
  [L("Missing", "缺报"), (r) => num(r.missing), "n"],
  [L("Arrival", "到报率"), (r) => percent(r.arrival_rate), "n"],
  [L("On time", "及时率"), (r) => h("span", { class: rateTone(r.on_time_rate) }, percent(r.on_time_rate)), "n"],
];

/** @param {...number} hours */
export const hoursField = (...hours) =>
  select(
    "from",
    L("Period", "时段"),
    hours.map((n) => [`${n}h`, L(n === 1 ? "Last hour" : `Last ${n} hours`, `最近 ${n} 小时`)]),
  );

export const searchField = () => input("search", L("Station or name", "区站号或站名"));

// selectionFields choose a data code, a centre and stations.
export async function selectionFields() {
  const { codes, centres } = await api("choices");
  /** @type {Choice[]} */
  const codeChoices = codes.map((c) => [c.code, `${c.code} ${L(c.title, c.title_zh || c.title)}`]);
  /** @type {Choice[]} */
  const centreChoices = centres.map((c) => [c, c]);
  return [
    select("code", L("Data", "资料"), [["", L("All data", "全部资料")], ...codeChoices]),
    server().tier === "national" &&
      select("centre", L("Centre", "省中心"), [["", L("All centres", "全部省中心")], ...centreChoices]),
    searchField(),
  ];
}
