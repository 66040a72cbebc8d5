import { L, api, card, h, note, num, table, view, when } from "../kit.js";

const retry = (id) => h("button", {
  onclick: async ({ target }) => {
    target.disabled = true;
    target.textContent = await api("quarantine/retry", { id }, {}).then(() => L("Sent back", "已重新投递"), (error) => error.message);
  },
}, L("Retry", "重试"));

export async function render() {
  const { count, items } = await api("quarantine");
  return card(L(`${num(count)} in quarantine`, `隔离区共 ${num(count)} 条`), table([
    [L("Time", "时间"), (item) => when(item.time)],
    [L("Reason", "原因"), (item) => item.reason, "wrap"],
    [L("File or key", "文件名或路由键"), (item) => item.header.FileName || item.key, "wrap"],
    [L("Sender", "发送方"), (item) => item.header.Sender, "wrap"],
    [L("Bytes", "字节"), (item) => num(item.size), "n"],
    ["", (item) => view.server.may_act && retry(item.id)],
  ], items, L("Nothing is in quarantine.", "隔离区为空。")),
  count > 0 && note(L("metctl quarantine lists, exports and retries them all.", "可用 metctl quarantine 列出、导出或重试全部内容。")));
}
