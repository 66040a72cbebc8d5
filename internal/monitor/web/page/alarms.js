// What each kind of alarm is called. An alarm's own text is English, so its Chinese title says what is wrong.
import { L } from "./kit.js";

/** @type {Record<string, [english: string, chinese: string] | undefined>} */
const titles = {
  outage: ["Outage", "无法确认有服务器在传输报文"],
  broker: ["Broker", "消息服务器异常"],
  topology: ["Topology", "队列配置与设置不符"],
  binding: ["Binding", "队列绑定曾被删除"],
  disk: ["Disk", "消息服务器磁盘将满"],
  backlog: ["Backlog", "队列积压过多，请启动其消费者"],
  replication: ["Replication", "队列副本不足"],
  uplink: ["Uplink", "上行链路异常，报文暂存省级"],
  downlink: ["Downlink", "收不到外省资料"],
  behind: ["Consumer behind", "用户队列收不下报文，稍后自动补发"],
  stalled: ["Consumer stalled", "用户程序五分钟以上未确认任何报文"],
  filter: ["Filter", "订阅的过滤条件无法使用"],
  overflow: ["Overflow", "暂存空间即将用完"],
  skipped: ["Consumer skipped reports", "暂存空间用完，用户漏收报文，请重放"],
  gap: ["Consumer missed reports", "日志已过期，用户漏收报文"],
  dropped: ["Reports dropped", "用户队列不存在，报文被丢弃"],
  twin: ["Two machines", "两台机器共用一个台站账号"],
  "agent-silent": ["Agents silent", "台站客户端失联"],
  "agent-clock": ["Clock", "台站时钟有误，请校时"],
  "agent-problem": ["Agent", "台站客户端无法读取文件"],
  "agent-held": ["Cut files", "台站有未写完的文件"],
  queue: ["Queue", "系统队列拒收或曾被删除"],
  records: ["Records", "订阅和账号记录已过期或无法保存"],
  unfinished: ["Unfinished files", "大文件传输中断"],
  untaken: ["Untaken files", "大文件无人订阅"],
  "not-sent-up": ["Files not sent up", "大文件未能上传"],
  reserve: ["Reserve", "预留磁盘空间已动用"],
  reader: ["Second reader", "系统队列另有读取者"],
  ledger: ["Ledger", "台账磁盘已满，统计暂停"],
  "station-list": ["Station list", "台站表有误，仍使用旧表"],
  webhook: ["Webhook", "告警消息发送失败"],
};

/** @param {Api.Alarm} alarm */
export const alarmTitle = ({ kind, subject }) => `${L(...(titles[kind] ?? [kind, kind]))} · ${subject}`;
