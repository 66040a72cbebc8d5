import { api, card, chip, h, L, link, num, table, when } from "../kit.js";

/** @type {(done: number, all: number) => (HTMLElement | string)[]} */
const bar = (done, all) => [h("progress", { value: done, max: all }), ` ${Math.floor((100 * done) / all)}%`];

/** @param {Api.Progress} f */
const state = (f) =>
  f.overdue ? chip("bad", L("No piece for an hour", "一小时未收到分片")) : chip("", L("Under way", "传输中"));

export async function render() {
  const { files, uplinked } = await api("files");
  /** @type {Column<Api.Progress>[]} */
  const columns = [
    [L("File", "文件"), (f) => f.file_name, "wrap"],
    [L("Sender", "发送方"), (f) => link("station", { station: f.sender }, f.sender)],
    [L("State", "状态"), state],
    [L("Size", "大小"), (f) => `${num(f.size / 2 ** 20)} MiB`, "n"],
    [L("Arrived here", "本级已收"), (f) => bar(f.arrived, f.pieces)],
    [L("Last piece", "最近分片"), (f) => when(f.moved)],
  ];
  if (uplinked) columns.splice(5, 0, [L("Sent up", "已上传"), (f) => bar(f.uplinked, f.pieces)]);
  return card(
    L("Large files under way", "传输中的大文件"),
    table(columns, files, L("None. A finished file is found by its name.", "暂无。已完成的文件可按文件名查找。")),
  );
}
