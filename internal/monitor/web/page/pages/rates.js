import {
  api,
  apiURL,
  card,
  caveat,
  filters,
  h,
  input,
  L,
  note,
  num,
  pager,
  percent,
  select,
  stationLink,
  table,
} from "../kit.js";
import { rateColumns, selectionFields } from "../words.js";

export const still = true;

const kinds = () => ({
  station: L("Station", "台站"),
  centre: L("Centre", "省中心"),
  code: L("Code", "资料编码"),
  day: L("Day", "日期"),
  month: L("Month", "月份"),
});

/** @returns {Choice[]} */
const days = () => Array.from({ length: 31 }, (_, i) => [i + 1, L(`Day ${i + 1}`, `${i + 1} 日`)]);

/**
 * @param {Query} query
 * @returns {Query}
 */
const withDefaults = (query) => ({ month: new Date().toISOString().slice(0, 7), ...query });

/** @param {Query} query */
export const controls = async (query) =>
  filters(
    "rates",
    withDefaults(query),
    input("month", L("Month", "月份"), "month"),
    select("day", L("Day", "日期"), [["", L("Whole month", "全月")], ...days()]),
    select(
      "by",
      L("Rows", "分组"),
      Object.entries(kinds()).map(([kind, name]) => [kind, L(`By ${kind}`, `按${name}`)]),
    ),
    await selectionFields(),
  );

/** @param {Query} query */
export async function render(query) {
  const { month, day, ...asked } = withDefaults(query);
  asked.period = day ? `${month}-${day.padStart(2, "0")}` : month;
  const rates = await api("rates", asked);
  const { by, rows, count, total } = rates;
  /** @type {(format: string, label: string) => HTMLElement} */
  const file = (format, label) =>
    h("a", { class: "button", href: apiURL("rates", { ...asked, offset: null, format }) }, label);
  /** @param {Api.Row} r */
  const name = (r) =>
    r === total ? h("b", null, L("Total", "合计")) : by === "station" ? stationLink(r.key, r.name) : r.key;
  return card(
    [
      `${asked.period} · ${L("arrival", "到报率")} ${percent(total.arrival_rate)} · ${L("on time", "及时率")} ${percent(total.on_time_rate)}`,
      file("csv", "CSV"),
      file("xlsx", "Excel"),
    ],
    caveat(rates),
    table(
      [
        [kinds()[by], name],
        ...rateColumns(),
        [L("Arrived here", "本级收到"), (r) => num(r.local), "n"],
        [L("Corrected", "更正"), (r) => num(r.corrected), "n"],
        [L("Repeated", "重复"), (r) => num(r.repeated), "n"],
      ],
      count > 0 ? [total, ...rows] : [],
    ),
    pager("rates", query, count),
    note(L("Days run from 00:00 UTC.", "每日自世界时 00:00（北京时 08:00）起算。")),
  );
}
