import { api, card, filters, h, href, L, minute, num, pager, percent, stamp, stationLink, table } from "../kit.js";
import { hoursField, legend, selectionFields, stateClass, states } from "../words.js";

/** @param {Query} query */
export const controls = async (query) => filters("grid", query, hoursField(24, 6, 48), await selectionFields());

/**
 * The grid opens on its newest hours.
 * @param {HTMLElement} main
 */
export function opened(main) {
  main.querySelector(".scroll")?.scrollTo({ left: Number.MAX_SAFE_INTEGER });
}

/** @param {Query} query */
export async function render(query) {
  const { hours, rows, count } = await api("grid", { from: "24h", ...query });
  const names = states();
  /** @type {(hour: Api.Time, i: number) => Column<Api.GridRow>} */
  const column = (hour, i) => [
    // The first column and each midnight have the date too.
    stamp(hour)
      .slice(i === 0 || stamp(hour).slice(11, 13) === "00" ? 5 : 11, 13)
      .replace("-", "/"),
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
