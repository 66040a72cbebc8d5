import { api, apiURL, card, chip, facts, h, L, note, num, stamp, table, view } from "../kit.js";

export const still = true;

/** @param {Query} query */
export async function render({ id }) {
  const trace = await api("trace", { id, zone: view.zone, topic: null });
  return [
    h("h1", null, id),
    trace.reports.length === 0 &&
      card(
        null,
        table(
          [],
          [],
          trace.gone > 0
            ? L("It passed here, but the journal no longer holds it.", "该报文曾经到达，但日志中已不再保存。")
            : L(
                "No such report has passed here. Give a UUID, a whole file name, or a station and a time, as in 58847 2027-01-02 08:00.",
                "未找到报文。请输入 UUID、完整文件名，或站号加时间，如 58847 2027-01-02 08:00。",
              ),
        ),
      ),
    trace.reports.reverse().map(report),
    trace.older > 0 &&
      note(
        L(
          `${trace.older} older entries were not read: give a UUID or a minute.`,
          `另有 ${trace.older} 条较早记录未显示，请给出 UUID 或具体分钟。`,
        ),
      ),
  ];
}

// headerTime reads yyyyMMddHHmmss.SSS, or gives NaN.
const headerTime = (text = "") =>
  Date.parse(text.replace(/^(\d{4})-?(\d\d)-?(\d\d) ?(\d\d):?(\d\d):?(\d\d(\.\d+)?)$/, "$1-$2-$3T$4:$5:$6Z"));

/** @param {Api.Traced} traced */
function report({ topic, header, extra, key, size, events }) {
  const names = {
    delivered: chip("good", L("Delivered here", "本级已分发")),
    uplinked: chip("good", L("Confirmed by the national centre", "国家级已确认")),
    repeated: chip("", L("Dropped as a repeat", "重复，已去除")),
    quarantined: chip("bad", L("Quarantined", "已隔离")),
  };
  const sent = headerTime(header.SendTime);
  /** @typedef {[name: Content, time: number]} Step */
  /** @type {(e: Api.TraceEvent) => Step} */
  const step = (e) => [[names[e.kind].cloneNode(true), " ", e.reason], Date.parse(e.time)];
  /** @type {Step[]} */
  const possible = [
    [L("Sent, by the station's clock", "台站发出（台站时钟）"), sent],
    [L("Taken by the province", "省级收到"), headerTime(header.RelayTime)],
    [L("Taken by the national centre", "国家级收到"), headerTime(header.IngestTime)],
    ...events.map(step),
  ];
  const steps = possible.filter(([, time]) => !Number.isNaN(time));
  const held = events.find((e) => e.kind === "delivered");
  return card(
    [
      header.FileName ?? key,
      held &&
        h(
          "a",
          { class: "button", href: apiURL("report", { topic, entry: held.offset, uuid: header.UUID }) },
          L(`Download, ${num(size)} bytes`, `下载（${num(size)} 字节）`),
        ),
    ],
    h(
      "div",
      { class: "columns" },
      table(
        [
          [L("Step", "环节"), ([name]) => name, "wrap"],
          [L("Time", "时间"), ([, time]) => stamp(time)],
          [
            L("After sending", "距发出"),
            ([, time]) => (Number.isNaN(sent) ? "" : `${num((time - sent) / 1000, 3)} s`),
            "n",
          ],
        ],
        steps,
      ),
      facts([
        [L("Topic", "主题"), topic],
        [L("Routing key", "路由键"), key],
        ...Object.entries(header),
        ...Object.entries(extra ?? {}),
      ]),
    ),
  );
}
