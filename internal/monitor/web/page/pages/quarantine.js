import { api, card, h, L, note, num, server, table, when } from "../kit.js";

/** @param {Api.Quarantine["items"][number]} item */
function retry({ id, time }) {
  const button = h("button", { id: `retry-${id}-${time}` }, L("Retry", "重试"));
  button.onclick = async () => {
    button.disabled = true;
    button.textContent = await api("quarantine/retry", { id }, {}).then(
      () => L("Sent back", "已重新投递"),
      (/** @type {Error} */ error) => {
        button.disabled = false;
        return error.message;
      },
    );
  };
  return button;
}

export async function render() {
  const { count, items } = await api("quarantine");
  items.sort((a, b) => Date.parse(a.time ?? "") - Date.parse(b.time ?? "") || a.id.localeCompare(b.id));
  return card(
    L(`${num(count)} in quarantine`, `隔离区共 ${num(count)} 条`),
    table(
      [
        [L("Time", "时间"), (item) => when(item.time)],
        [L("Reason", "原因"), (item) => item.reason, "wrap"],
        [L("File or key", "文件名或路由键"), (item) => item.header.FileName || item.key, "wrap"],
        [L("Sender", "发送方"), (item) => item.header.Sender, "wrap"],
        [L("Bytes", "字节"), (item) => num(item.size), "n"],
        ["", (item) => server().may_act && retry(item)],
      ],
      items,
      L("Nothing is in quarantine.", "隔离区为空。"),
    ),
    count > 0 &&
      note(
        L(
          "metctl quarantine lists, exports and retries them all.",
          "可用 metctl quarantine 列出、导出或重试全部内容。",
        ),
      ),
  );
}
