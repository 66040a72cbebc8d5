import { api, apiURL, card, caveat, entries, filters, h, L, minute, num, pager, stationLink, table } from "../kit.js";
import { advice, cause, hoursField, noneMissing, selectionFields } from "../words.js";

/** @param {Query} query */
export const controls = async (query) => filters("missing", query, hoursField(24, 2, 6, 72), await selectionFields());

/** @param {Query} query */
export async function render(query) {
  const asked = { from: "24h", ...query };
  const m = await api("missing", asked);
  /** @type {(format: string, label: string) => HTMLElement} */
  const file = (format, label) =>
    h("a", { class: "button", href: apiURL("missing", { ...asked, offset: null, format }) }, label);
  return card(
    [
      L(
        `${num(m.count)} missing, from ${num(m.station_count)} stations`,
        `${num(m.station_count)} 站缺报 ${num(m.count)} 份`,
      ),
      file("csv", "CSV"),
      file("xlsx", "Excel"),
    ],
    caveat(m),
    h(
      "p",
      { class: "chips" },
      entries(m.causes).map(([name, count]) => cause(name, count)),
    ),
    table(
      [
        [L("Station", "台站"), (r) => stationLink(r.station, r.name)],
        [L("Centre", "省中心"), (r) => r.centre],
        [L("Code", "资料编码"), (r) => r.code],
        [L("Observed", "观测时次"), (r) => minute(r.time)],
        [L("Likely cause", "可能原因"), (r) => cause(r.cause)],
        ["", (r) => advice(r.cause), "dim"],
      ],
      m.reports,
      query.search ? L("No missing report matches the search.", "没有符合搜索条件的缺报。") : noneMissing(m),
    ),
    pager("missing", query, m.count),
  );
}
