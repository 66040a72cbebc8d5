// The frame: the menu, the route, and the refresh. A page is a module in pages/ with render(query), which is
// called every few seconds unless it exports still, and perhaps controls(query), which is left alone meanwhile.
import {
  api,
  flatten,
  h,
  href,
  input,
  L,
  link,
  present,
  Refusal,
  select,
  server,
  stamp,
  update,
  view,
  when,
} from "./kit.js";

const REFRESH = 3000;
const [header, trouble, controls, main] = ["header", "#trouble", "#controls", "main"].map((s) =>
  present(/** @type {HTMLElement | null} */ (document.querySelector(s))),
);

const menu = () => [
  ["overview", L("Overview", "总览")],
  ["missing", L("Missing", "缺报")],
  ["grid", L("Grid", "到报表")],
  ["map", L("Map", "地图")],
  ["rates", L("Rates", "考核统计")],
  ...(server().tier === "province" ? [["agents", L("Agents", "客户端")]] : []),
  ["files", L("Large files", "大文件")],
  ["queues", L("Queues", "队列")],
  ...server().pages.map((p) => [p.name, L(p.english, p.chinese)]),
  ["quarantine", L("Quarantine", "隔离区")],
];

/**
 * @param {Setting} name
 * @param {string} value
 */
function choose(name, value) {
  view[name] = value;
  localStorage.setItem(name, value);
  navigate();
}

/**
 * @param {Setting} name
 * @param {[value: string, label: string]} first
 * @param {[value: string, label: string]} second
 * @param {string} [title]
 */
function toggle(name, [a, labelA], [b, labelB], title) {
  const [next, label] = view[name] === a ? [b, labelA] : [a, labelB];
  return h("button", { id: name, title, onclick: () => choose(name, next) }, label);
}

/** @param {string} current */
function drawHeader(current) {
  const { centre, topics } = server();
  const field = input("id", L("Station, file or UUID", "区站号、文件名或 UUID"));
  const search = h("form", null, field);
  search.onsubmit = (event) => {
    event.preventDefault();
    const id = field.value.trim();
    const hash = /^\w\d{4}$/.test(id) ? href("station", { station: id.toUpperCase() }) : href("trace", { id });
    if (location.hash === hash) navigate();
    else location.hash = hash;
  };
  const topic = select(
    "topic",
    L("Topic", "主题"),
    topics.map((t) => [t, t]),
  );
  Object.assign(topic, { value: view.topic, onchange: () => choose("topic", topic.value) });
  header.replaceChildren(
    h(
      "a",
      { class: "brand", href: href("overview") },
      h("img", { src: "icon.svg", alt: "" }),
      "metrelay",
      h("span", null, centre),
    ),
    h(
      "nav",
      null,
      menu().map(([name, title]) =>
        name === current ? h("a", { href: href(name), "aria-current": "page" }, title) : link(name, {}, title),
      ),
    ),
    h(
      "div",
      { class: "tools" },
      search,
      topics.length > 1 && topic,
      h("time"),
      toggle("zone", ["utc", "UTC"], ["beijing", L("Beijing", "北京时")], L("UTC or Beijing time", "世界时或北京时")),
      toggle("language", ["en", "中文"], ["zh", "English"]),
      toggle("theme", ["light", "◐"], ["dark", "◑"], L("Light or dark", "浅色或深色")),
    ),
  );
}

/**
 * warning says why the figures on every screen may be out of date, or is empty.
 * @param {Api.Condition} condition
 */
function warning({ outage, since, following }) {
  if (outage) {
    return L(
      `No server is known to be passing reports since ${when(since)}: ${outage}`,
      `自 ${when(since)} 起，无法确认有服务器在传输报文：${outage}`,
    );
  }
  if (following) return "";
  return L(
    "The ledger is not at the journal's end, so these figures are behind.",
    "台账尚未读到日志末尾，所示数据滞后。",
  );
}

// The frame's two messages: one on the centre and its server, and one on the screen's last refresh.
const messages = { centre: "", screen: "" };

/**
 * @param {keyof typeof messages} about
 * @param {string} text
 */
function warn(about, text) {
  messages[about] = text;
  const shown = [...new Set(Object.values(messages))].filter(Boolean).join(" · ");
  if (trouble.textContent !== shown) trouble.textContent = shown;
  trouble.hidden = !shown;
}

/** @param {unknown} error */
const explain = (error) =>
  error instanceof Refusal
    ? error.message
    : L("No answer from the server. What is shown is out of date.", "服务器无响应，所示内容已过时。");

const pause = () => new Promise((wake) => setTimeout(wake, REFRESH));

// watchCentre runs apart from the screens, which may be still, or waiting for a broker that does not answer.
async function watchCentre() {
  for (;;) {
    warn("centre", await api("condition").then(warning, explain));
    await pause();
  }
}

/** @param {Api.About} about */
function begin(about) {
  if (view.server) return; // Two visits asked at once.
  view.server = about;
  if (!about.topics.includes(view.topic)) view.topic = about.topics[0];
  document.title = `metrelay ${about.centre}`;
  watchCentre();
}

let visit = 0;

// navigate shows the page in the address, and keeps it current until the next call.
async function navigate() {
  const mine = ++visit;
  const [path, parameters] = location.hash.slice(2).split("?");
  const name = /^[a-z]+$/.test(path) ? path : "overview";
  const query = Object.fromEntries(new URLSearchParams(parameters));
  Object.assign(document.documentElement, { lang: L("en", "zh-CN"), className: view.theme });
  /** @type {Page | undefined} */
  let page;
  for (let shown = false; mine === visit; await pause()) {
    if (shown && (page?.still || document.hidden)) continue;
    try {
      page ??= await open(name, query, () => mine === visit);
      const content = await page.render(query);
      if (mine !== visit) return;
      if (shown) update(main, content);
      else {
        main.replaceChildren(...flatten(content));
        main.dataset.page = name;
        page.opened?.(main);
      }
      present(header.querySelector("time")).textContent = stamp(Date.now()).slice(11, 19);
      shown = true;
      warn("screen", "");
    } catch (error) {
      if (mine !== visit) return;
      if (!shown) main.replaceChildren();
      warn("screen", explain(error));
      console.warn(error);
    }
  }
}

/**
 * @param {string} name
 * @param {Query} query
 * @param {() => boolean} current
 */
async function open(name, query, current) {
  if (!view.server) begin(await api("server", { topic: null }));
  drawHeader(name);
  /** @type {Page} */
  const page = await import(`./pages/${name}.js`);
  const form = await page.controls?.(query);
  if (current()) controls.replaceChildren(form ?? "");
  return page;
}

addEventListener("hashchange", navigate);
navigate();
