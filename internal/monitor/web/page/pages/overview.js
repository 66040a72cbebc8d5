import { alarmTitle } from "../alarms.js";
import {
  api,
  banner,
  card,
  chip,
  colour,
  drawn,
  entries,
  h,
  L,
  link,
  minute,
  note,
  num,
  percent,
  seconds,
  server,
  stamp,
  stationLink,
  table,
  tile,
  when,
} from "../kit.js";
import { cause, noneMissing, rateColumns, rateTone, trouble } from "../words.js";

export async function render() {
  const national = server().tier === "national";
  const [
    {
      alarms,
      topics: [s],
    },
    traffic,
    hours,
  ] = await Promise.all([api("status"), api("traffic", { from: "1h" }), api("counts", { by: "hour" })]);
  return [
    banners(alarms, s),
    h("div", { class: "tiles" }, tiles(s, hours.total)),
    card(null, path(s, alarms, national)),
    h(
      "div",
      { class: "columns" },
      h("div", null, missing(s.missing), groups(s.groups, national)),
      h("div", null, card(L("Reports by hour", "逐小时到报"), bars(hours.rows)), latency(traffic)),
    ),
  ];
}

/**
 * @param {Api.Alarm[]} alarms
 * @param {Api.TopicStatus} status
 */
function banners(alarms, { topic, ledger, active, outage }) {
  // The card below says more of what is missing, and the frame tells of this topic's outage.
  const shown = alarms.filter((a) => a.kind !== "missing" && !(a.kind === "outage" && a.subject === topic));
  return [
    shown.slice(0, 6).map((a) => banner("bad", alarmTitle(a), a.text, a.since)),
    shown.length > 6 &&
      banner("bad", `+${shown.length - 6}`, L("more alarms: see metctl status", "条告警，详见 metctl status")),
    ledger.rebuilding &&
      ledger.following &&
      banner("warn", L("Rebuilding", "正在重建"), L("Counts are known from ", "统计起始于 ") + when(ledger.since)),
    !active &&
      !outage &&
      banner("warn", L("Standby", "备机"), L("Another server is active, and raises the alarms.", "告警由主机发出。")),
  ];
}

/**
 * @param {Api.TopicStatus} s
 * @param {Api.Row} day
 */
function tiles(s, day) {
  /** @param {number} count */
  const local = (count) =>
    s.uplinked &&
    day.expected > 0 &&
    L(" · in the province ", " · 省级 ") + percent(Math.floor((count * 1e4) / day.expected) / 100);
  const whole = s.hour.hops.findLast((hop) => hop.measured > 0);
  const gaps = s.missing.station_count;
  return [
    tile(
      L("Stations missing, last 2 hours", "缺报台站（最近 2 小时）"),
      num(gaps),
      [
        L(`of ${num(s.stations - s.not_measurable)} expected`, `应报 ${num(s.stations - s.not_measurable)} 站`),
        s.not_measurable > 0 &&
          L(` · ${num(s.not_measurable)} not measurable`, ` · ${num(s.not_measurable)} 站无法统计`),
        s.unlisted > 0 && L(` · ${num(s.unlisted)} unlisted`, ` · ${num(s.unlisted)} 站不在表内`),
      ],
      gaps ? "bad" : s.outage || s.missing.partial ? "" : "good",
    ),
    tile(
      L("Arrival rate, 24 hours", "到报率（24 小时）"),
      percent(day.arrival_rate),
      [`${num(day.arrived)} / ${num(day.expected)}`, local(day.local)],
      rateTone(day.arrival_rate),
    ),
    tile(
      L("On-time rate, 24 hours", "及时率（24 小时）"),
      percent(day.on_time_rate),
      [L(`${num(day.late)} late`, `逾限 ${num(day.late)}`), local(day.local_on_time)],
      rateTone(day.on_time_rate),
    ),
    tile(
      L("Within 1 s, last hour", "1 秒内到达（最近 1 小时）"),
      percent(whole?.within_1s),
      whole && `${hopName(whole.hop)} · ${L("median", "中位数")} ${seconds(whole.median)}`,
    ),
  ];
}

/**
 * @param {Api.TopicStatus} s
 * @param {Api.Alarm[]} alarms
 * @param {boolean} national
 */
function path(s, alarms, national) {
  const w = s.waiting;
  const silent = s.agents.troubles.silent ?? 0;
  /** @param {number} n */
  const waiting = (n) => {
    if (s.outage || !s.queues_known) return chip("", L("backlog not known", "积压未知"));
    if (n === 0) return chip("good", L("no backlog", "无积压"));
    return chip(n > 1000 ? "warn" : "", L(`${num(n)} waiting`, `积压 ${num(n)}`));
  };
  /** @type {(page: string, name: string, ...details: Content[]) => HTMLElement} */
  const stop = (page, name, ...details) => h("div", { class: "stop" }, link(page, {}, name), h("div", null, details));
  /** @type {(count: number, down?: boolean) => HTMLElement} */
  const leg = (count, down) =>
    h(
      "div",
      { class: `leg ${down ? "bad" : count > 0 ? "moving" : ""}` },
      num(count / s.now.seconds, 1),
      L(" /s", " 份/秒"),
    );
  /** @param {string} kind */
  const has = (kind) => alarms.some((a) => a.kind === kind && a.subject.split("/")[0] === s.topic);
  const quarantined =
    w.quarantine > 0 &&
    link("quarantine", {}, chip("bad", L(`${num(w.quarantine)} quarantined`, `隔离 ${num(w.quarantine)}`)));
  const consumers = stop("queues", L("Consumers", "用户"), waiting(w.subscriber + w.processor));
  return h(
    "div",
    { class: "path" },
    national
      ? stop("grid", L("Provinces", "各省"), chip("", L(`${num(s.stations)} stations`, `${num(s.stations)} 站`)))
      : stop("agents", L("Stations", "台站"), waiting(w.stations), silent > 0 && trouble("silent", silent)),
    leg(s.now.delivered + s.now.repeated),
    stop(
      "queues",
      `${national ? L("National", "国家级") : L("Province", "省级")} ${server().centre}`,
      waiting(w.intake),
      quarantined,
    ),
    s.uplinked
      ? [
          leg(s.now.delivered),
          stop("queues", L("Uplink", "上行链路"), waiting(w.uplink + w.parked)),
          leg(s.now.uplinked, has("uplink")),
          stop(
            "rates",
            L("National centre", "国家级中心"),
            has("uplink")
              ? chip("bad", L("see the alarm", "见告警"))
              : s.active && !s.outage && chip("good", L("connected", "已连接")),
          ),
        ]
      : [leg(s.now.delivered, has("behind")), consumers],
  );
}

/** @param {Api.Missing} m */
const missing = (m) =>
  card(
    [L("Missing now", "当前缺报"), link("missing", {}, L("All", "全部"))],
    h(
      "p",
      { class: "chips" },
      entries(m.causes).map(([name, count]) => cause(name, count)),
    ),
    table(
      [
        [L("Station", "台站"), (r) => stationLink(r.station, r.name)],
        [L("Latest", "最近时次"), (r) => minute(r.time)],
        [L("Likely cause", "可能原因"), (r) => cause(r.cause)],
        [L("Reports", "份数"), (r) => num(r.missing), "n"],
      ],
      m.stations,
      noneMissing(m),
    ),
    m.station_count > m.stations.length &&
      note(
        link(
          "missing",
          {},
          L(
            `and ${num(m.station_count - m.stations.length)} more`,
            `另有 ${num(m.station_count - m.stations.length)} 站`,
          ),
        ),
      ),
  );

/**
 * @param {Api.Row[]} rows
 * @param {boolean} national
 */
function groups(rows, national) {
  const [by, title, heading] = national
    ? ["centre", L("Centres, last 2 hours", "各省中心（最近 2 小时）"), L("Centre", "省中心")]
    : ["code", L("Data, last 2 hours", "各类资料（最近 2 小时）"), L("Code", "资料编码")];
  return card(
    title,
    table(
      [[heading, (r) => link("grid", { [by]: r.key }, r.key)], ...rateColumns()],
      rows.sort((a, b) => (a.on_time_rate ?? 0) - (b.on_time_rate ?? 0)),
    ),
  );
}

/**
 * A share too small to see still gets a sliver, as one missing report matters.
 * @param {Api.Row[]} rows
 */
const bars = (rows) =>
  rows.length === 0
    ? table([], [])
    : h(
        "div",
        { class: "bars" },
        rows.map((r) =>
          h(
            "a",
            {
              href: "#/grid",
              title: `${minute(r.key)}  ${num(r.arrived)} / ${num(r.expected)}, ${L("late", "逾限")} ${num(r.late)}, ${L("missing", "缺报")} ${num(r.missing)}`,
            },
            h(
              "div",
              null,
              Object.entries({ w: r.pending, m: r.missing, l: r.late, o: r.on_time }).map(
                ([state, n]) => n > 0 && h("i", { class: `state-${state}`, style: { flexGrow: String(n) } }),
              ),
            ),
            stamp(r.key).slice(11, 13),
          ),
        ),
      );

/** @param {Api.Hop["hop"]} hop */
const hopName = (hop) =>
  ({
    "station-province": L("Station → province", "台站 → 省级"),
    "province-national": L("Province → national", "省级 → 国家级"),
    "station-national": L("Station → national", "台站 → 国家级"),
  })[hop];

/** @param {Api.Traffic} traffic */
function latency({ hops, steps }) {
  /** @type {(key: "within_1s" | "within_2s" | "within_10s") => (r: Api.Hop) => string} */
  const share = (key) => (r) => percent(r.measured ? r[key] : null);
  const charted = hops.findLastIndex((hop) => hop.measured > 0);
  return card(
    L("Latency, last hour", "传输时延（最近 1 小时）"),
    charted >= 0 && chart(steps, charted),
    table(
      [
        [L("Hop", "环节"), (r) => hopName(r.hop)],
        ["≤ 1 s", share("within_1s"), "n"],
        ["≤ 2 s", share("within_2s"), "n"],
        ["≤ 10 s", share("within_10s"), "n"],
        ["p99", (r) => (r.measured ? seconds(r.p99) : "–"), "n"],
        [L("Wrong clock", "时钟有误"), (r) => num(r.wrong_clock), "n"],
      ],
      hops.filter((hop) => hop.measured + hop.wrong_clock > 0),
      L("No report has passed in the last hour.", "最近 1 小时没有报文。"),
    ),
  );
}

/**
 * @param {Api.Flow[]} steps
 * @param {number} hop
 */
const chart = (steps, hop) =>
  drawn("chart", (element, width, height) => {
    /** @param {"median" | "p99"} key */
    const values = (key) => steps.map((step) => (step.hops[hop].measured ? step.hops[hop][key] : null));
    const axis = { stroke: colour("dim"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
    /** @type {(label: string, name: string) => uPlot.Series} */
    const line = (label, name) => ({
      label,
      stroke: colour(name),
      width: 2,
      points: { show: true, size: 4, fill: colour(name) },
      value: (_, v) => (v == null ? "–" : seconds(v)),
    });
    const plot = new uPlot(
      {
        width,
        height: height - 30,
        cursor: { drag: { x: false } },
        scales: { y: { range: (_, __, top) => [0, top * 1.15] } },
        series: [
          { label: L("Time", "时间"), value: (_, t) => (t ? stamp(t * 1000).slice(11, 19) : "–") },
          line(L("Median", "中位数"), "accent"),
          line("p99", "late"),
        ],
        axes: [
          { ...axis, size: 28, values: (_, ts) => ts.map((t) => stamp(t * 1000).slice(11, 16)) },
          { ...axis, size: 60, values: (_, vs) => vs.map(seconds) },
        ],
      },
      [steps.map((step) => Date.parse(step.from) / 1000), values("median"), values("p99")],
      element,
    );
    return () => plot.destroy();
  });
