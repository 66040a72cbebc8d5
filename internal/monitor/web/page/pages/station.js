import { api, card, facts, h, L, link, minute, note, num, PAGE, pager, percent, table, tile, when } from "../kit.js";
import { cause, clockError, rateTone, stateClass, states, trouble } from "../words.js";

/** @param {Query} query */
export async function render(query) {
  const s = await api("station", { station: query.station, period: query.period });
  const offset = +(query.offset ?? 0);
  return [
    h(
      "h1",
      null,
      `${s.key} ${s.name ?? ""}`,
      h(
        "small",
        null,
        query.period
          ? link("station", { station: s.key }, L("Show the last 24 hours", "查看最近 24 小时"))
          : L("last 24 hours", "最近 24 小时"),
      ),
    ),
    h(
      "div",
      { class: "tiles" },
      tile(
        L("Missing", "缺报"),
        num(s.missing),
        L(`of ${num(s.expected)} expected`, `应到 ${num(s.expected)}`),
        s.missing ? "bad" : "good",
      ),
      tile(
        L("Arrival rate", "到报率"),
        percent(s.arrival_rate),
        L(`${num(s.local)} arrived here`, `本级收到 ${num(s.local)}`),
        rateTone(s.arrival_rate),
      ),
      tile(
        L("On-time rate", "及时率"),
        percent(s.on_time_rate),
        L(`${num(s.late)} late`, `逾限 ${num(s.late)}`),
        rateTone(s.on_time_rate),
      ),
      tile(
        L("Corrected", "更正"),
        num(s.corrected),
        L(`${num(s.repeated)} repeats dropped`, `去重 ${num(s.repeated)}`),
      ),
    ),
    h(
      "div",
      { class: "columns" },
      card(
        L("Reports", "报文"),
        table(
          [
            [
              L("Observed", "观测时次"),
              (r) =>
                r.local || r.cause === "quarantined"
                  ? link("trace", { id: `${s.key} ${r.time.slice(0, 16)}Z` }, minute(r.time))
                  : minute(r.time),
            ],
            [L("Code", "资料编码"), (r) => r.code],
            [
              L("State", "状态"),
              (r) =>
                h(
                  "span",
                  { class: "legend" },
                  h("span", null, h("i", { class: `cell ${stateClass(r.state)}` }), states()[r.state]),
                ),
            ],
            [
              "",
              (r) => [
                r.cause && cause(r.cause),
                r.corrected && L("corrected ", "已更正 "),
                r.repeated && L(`${r.repeated} repeated`, `重复 ${r.repeated}`),
              ],
            ],
          ],
          s.observations.slice(offset, offset + PAGE),
          s.measurable
            ? undefined
            : L(
                "Not measurable: it reports only inside files of many stations, or owes no scheduled data.",
                "无法统计：该站仅随多站打包文件上报，或没有定时资料。",
              ),
        ),
        pager("station", query, s.observations.length),
      ),
      h(
        "div",
        null,
        card(L("Agent", "客户端"), agent(s.agent)),
        s.listed && card(L("Station list", "台站表"), listed(s.listed, s.centre)),
      ),
    ),
  ];
}

/** @param {Api.Agent | undefined} a */
const agent = (a) =>
  !a
    ? note(L("No heartbeat has come here.", "本级未收到心跳。"))
    : facts([
        [L("State", "状态"), [trouble(a.trouble), " ", a.problem]],
        [L("Account", "账号"), a.sender],
        [L("Last heard", "最近心跳"), when(a.heard)],
        [L("Version", "版本"), a.version],
        [L("Waiting", "积压"), num(a.waiting)],
        [L("Files not yet whole", "未写完的文件"), num(a.held)],
        [L("Clock", "时钟"), clockError(a.clock_error)],
        [L("Free disk", "磁盘剩余"), `${num(a.free_bytes / 1e9, 1)} GB`],
      ]);

/**
 * @param {Api.Listed} l
 * @param {string | undefined} centre
 */
const listed = (l, centre) =>
  facts([
    [L("Centre", "省中心"), centre],
    [L("Place", "经纬度"), l.located ? `${l.lat}°, ${l.lon}°` : null],
    [
      L("Owes", "应报资料"),
      l.duties
        .map((d) => d.code)
        .filter(Boolean)
        .join(", "),
    ],
    [L("Reports through", "汇集方"), l.via],
    [L("Excused", "免考时段"), l.excused?.map((p) => h("div", null, `${when(p.start)} – ${p.end ? when(p.end) : ""}`))],
  ]);
