import { api, card, chip, h, L, note, num, PAGE, pager, percent, table, when } from "../kit.js";

/** @param {string} text */
const shorten = (text) => (text.length > 300 ? h("span", { title: text }, `${text.slice(0, 300)}…`) : text);

/** @param {string[]} names */
const few = (names) => names.slice(0, 6).join(" ") + (names.length > 6 ? ` … (${num(names.length)})` : "");

/** @param {Api.Subscription} s */
const service = (s) =>
  [
    s.province ? L("province, in bundles", "省级，打包下发") : s.form,
    !s.max_age && !s.max_length && L("reliable", "可靠"),
    s.max_age && L(`at most ${s.max_age} old`, `最多保留 ${s.max_age}`),
    s.max_length && L(`at most ${num(s.max_length)} waiting`, `最多积压 ${num(s.max_length)} 条`),
    s.urgent_first && L("urgent first", "紧急优先"),
    s.large && L("large files too", "含大文件"),
    s.remote && L("other provinces too", "含外省"),
  ]
    .filter(Boolean)
    .join(L(", ", "，"));

/** @param {Api.Subscription} s */
function state(s) {
  if (s.queue_missing) return chip("bad", L("queue missing", "队列缺失"));
  if (s.queue_down) return chip("bad", L("queue down", "队列不可用"));
  if (s.skipped) return chip("bad", L("skipped ", "已跳过 "), String(s.skipped.count));
  if (s.behind_since) return chip("warn", L("behind since ", "滞后，自 "), when(s.behind_since));
  if (s.remote && !s.national) return chip("warn", L("no national answer", "国家级未应答"));
  if (s.queue && !s.consumers) return chip("warn", L("no consumer", "无消费者"));
  return chip("good", L("served", "正常"));
}

/** @param {Api.Subscription} s */
const filter = (s) => [
  shorten(s.filter || L("all", "全部")),
  s.province &&
    note(
      L("asks for: ", "申请："),
      shorten(s.wishes?.map((wish) => wish || L("all", "全部")).join("; ") ?? L("nothing", "无")),
    ),
  s.passed_over &&
    note(
      L(
        `It matched ${num(s.passed_over.files)} large files, which need a subscription with --form batch --large.`,
        `匹配到 ${num(s.passed_over.files)} 个大文件，须用 --form batch --large 订阅才能收到。`,
      ),
    ),
  s.national?.allowed && note(L("allowed nationally: ", "国家级允许："), shorten(s.national.allowed)),
];

/** @param {Api.Subscription} s */
const inTime = (s) =>
  s.deadline && `${percent(s.recent?.reports ? (100 * s.recent.in_time) / s.recent.reports : null)} ≤ ${s.deadline}`;

/** @param {Query} query */
export async function render(query) {
  /** @type {[Api.Subscription[], Partial<Api.Survey> & { error?: Error }]} */
  const [list, published] = await Promise.all([
    api("subscriptions"),
    api("published").catch((/** @type {Error} */ error) => ({ error })),
  ]);
  const offset = +(query.offset ?? 0);
  return [
    card(
      L("Subscriptions", "订阅"),
      table(
        [
          [L("Name", "名称"), (s) => [h("b", null, s.name), note(s.queue ?? s.exchange)]],
          [L("State", "状态"), state],
          [L("Filter", "过滤条件"), filter, "wrap"],
          [L("Service", "服务质量"), service, "wrap"],
          [L("Waiting", "积压"), (s) => s.queue && num(s.waiting), "n"],
          [L("Last hour", "近一小时"), (s) => (s.recent ? num(s.recent.reports) : "–"), "n"],
          [L("Within deadline", "时限达标率"), inTime, "n"],
        ],
        list.slice(offset, offset + PAGE),
        L("There are none. metctl subscribe makes one.", "暂无订阅，可用 metctl subscribe 创建。"),
      ),
      pager("subscriptions", query, list.length),
    ),
    card(
      [L("Published in the last hour", "近一小时发布的资料"), h("small", null, when(published.until))],
      table(
        [
          [L("Code", "资料编码"), (p) => h("b", null, p.code)],
          [L("Reports", "份数"), (p) => num(p.reports), "n"],
          [L("A minute", "每分钟"), (p) => num(p.per_minute, 1), "n"],
          [L("Mean bytes", "平均字节"), (p) => num(p.bytes / p.reports), "n"],
          [L("Last", "最近一份"), (p) => when(p.last)],
          [L("Centres", "省级中心"), (p) => few(p.centres), "wrap"],
          [L("Senders", "发送方"), (p) => few(p.senders), "wrap"],
        ],
        published.codes,
        published.error?.message,
      ),
    ),
  ];
}
