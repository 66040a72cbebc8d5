import { api, card, chip, h, L, num, PAGE, pager, table, when } from "../kit.js";

/** @param {Query} query */
export async function render(query) {
  const { time, queues } = await api("queues");
  const roles = {
    intake: L("To dispatch", "待分发"),
    uplink: L("To go up", "待上传"),
    parked: L("Parked", "上行暂存"),
    processor: L("Processor", "质控处理"),
    subscriber: L("Subscriber", "订阅用户"),
    quarantine: L("Quarantine", "隔离区"),
    own: L("The server's own", "系统内部"),
    other: L("Other", "其他"),
  };
  /** @param {Api.Queue} q */
  const unread = (q) => q.consumers === 0 && ["intake", "uplink", "processor", "subscriber"].includes(q.role);
  const offset = +(query.offset ?? 0);
  return card(
    [L("Queues", "队列"), h("small", null, when(time))],
    table(
      [
        [L("Queue", "队列"), (q) => h("b", null, q.name)],
        [L("Role", "用途"), (q) => roles[q.role]],
        [L("Type", "类型"), (q) => q.type, "dim"],
        [L("Messages", "消息数"), (q) => num(q.waiting), "n"],
        [L("No ack since", "未确认起始"), (q) => q.stalled_since && chip("warn", when(q.stalled_since))],
        [L("In /s", "入队/秒"), (q) => num(q.in, 1), "n"],
        [L("Out /s", "出队/秒"), (q) => num(q.out, 1), "n"],
        [
          L("Consumers", "消费者"),
          (q) =>
            unread(q)
              ? chip("warn", L("none", "无"))
              : [num(q.consumers), " ", h("span", { class: "dim" }, q.readers?.join(", "))],
          "wrap",
        ],
      ],
      queues.slice(offset, offset + PAGE),
    ),
    pager("queues", query, queues.length),
  );
}
