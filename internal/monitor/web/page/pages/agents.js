import { api, card, chip, entries, filters, h, L, num, pager, stationLink, table, when } from "../kit.js";
import { clockError, searchField, trouble } from "../words.js";

/** @param {Query} query */
export const controls = (query) => filters("agents", query, searchField());

/** @param {Query} query */
export async function render(query) {
  const fleet = await api("agents", query);
  return card(
    L(`${num(fleet.count)} agents`, `${num(fleet.count)} 个客户端`),
    h(
      "p",
      { class: "chips" },
      entries(fleet.troubles).map(([name, count]) => trouble(name, count)),
      Object.entries(fleet.versions)
        .slice(0, 20)
        .map(([version, count]) => chip("", h("b", null, num(count)), ` × ${version}`)),
    ),
    table(
      [
        [L("Station", "台站"), (a) => stationLink(a.sender, a.name)],
        [L("State", "状态"), (a) => [trouble(a.trouble), " ", a.problem], "wrap"],
        [L("Last heard", "最近心跳"), (a) => when(a.heard)],
        [L("Version", "版本"), (a) => a.version],
        [
          L("Catalog", "资料目录"),
          (a) => (a.catalog === fleet.catalog ? L("same", "一致") : chip("warn", L("differs", "不一致"))),
        ],
        [L("Clock", "时钟"), (a) => clockError(a.clock_error)],
        [L("Waiting", "积压"), (a) => num(a.waiting), "n"],
        [
          L("Large file", "大文件"),
          (a) => a.large && `${a.large.file_name} ${Math.floor((100 * a.large.sent) / a.large.size)}%`,
          "wrap",
        ],
        [L("Free disk", "磁盘剩余"), (a) => `${num(a.free_bytes / 1e9, 1)} GB`, "n"],
      ],
      fleet.agents,
      L("No heartbeat has come. Heartbeats end in the province.", "未收到心跳。心跳只发送到省级。"),
    ),
    pager("agents", query, fleet.count),
  );
}
