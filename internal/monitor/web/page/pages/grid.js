import { api, card, filters, h, href, L, minute, num, pager, percent, stamp, stationLink, table } from "../kit.js";
import { hoursField, legend, selectionFields, stateClass, states } from "../words.js";

/** @param {Query} query */
export const controls = async (query) => filters("grid", query, hoursField(24, 6, 48), await selectionFields());

/** @param {Query} query */
export async function render(query) {
  const { hours, rows, count } = await api("grid", { from: "24h", ...query });
  const names = states();
  /** @type {(hour: Api.Time, i: number) => Column<Api.GridRow>} */
  const column = (hour, i) => [
    stamp(hour).slice(11, 13),
    (r) =>
      h("a", {
        class: `cell ${stateClass(r.states[i])}`,
        title: `${r.key} ${minute(hour)} ${names[r.states[i]]}`,
        href: href("station", { station: r.key, period: hour.slice(0, 13) }),
      }),
    "hour",
  ];
  return card(
    [L(`${num(count)} stations`, `${num(count)} 站`), legend()],
    table(
      [
        [L("Station", "台站"), (r) => stationLink(r.key, r.name)],
        ...hours.map(column),
        [L("Missing", "缺报"), (r) => num(r.missing), "n"],
        [L("On time", "及时率"), (r) => percent(r.on_time_rate), "n"],
      ],
      rows,
    ),
    pager("grid", query, count),
  );
}
