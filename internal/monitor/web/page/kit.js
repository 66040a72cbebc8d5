// What the pages are built from. Text only ever enters the document as text nodes.

const choose = (name, fallback) => localStorage.getItem(name) ?? fallback;
const language = choose("language", navigator.language.startsWith("zh") ? "zh" : "en");

// The viewer's choices, which the browser remembers, and what the server says of itself.
export const view = {
  language,
  zone: choose("zone", language === "zh" ? "beijing" : "utc"),
  theme: choose("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"),
  topic: choose("topic", ""),
  server: null,
};

export const L = (english, chinese) => (view.language === "zh" ? chinese : english);

// h makes an element. An attribute that is a function is a listener, and one that is false or null is left out.
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const encode = (parameters) => new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null && value !== ""));

export const apiURL = (path, parameters = {}) =>
  new URL(`api/v1/${path}?${encode({ topic: view.topic, ...parameters })}`, location.origin + location.pathname).href;

export async function api(path, parameters, body) {
  const request = body ? { method: "POST", body: JSON.stringify(body) } : { signal: AbortSignal.timeout(15000) };
  const response = await fetch(apiURL(path, parameters), request);
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { answered: true });
  return answer;
}

export const href = (page, query = {}) => `#/${page}?${encode(query)}`;
export const link = (page, query, ...children) => h("a", { href: href(page, query) }, children);
export const stationLink = (id, name) => link("station", { station: id }, h("b", null, id), name && ` ${name}`);

export const num = (n, digits = 0) => n.toLocaleString("en", { maximumFractionDigits: digits });
export const percent = (rate) => (rate == null ? "–" : `${num(rate, 2)}%`);
export const seconds = (s) => (Math.abs(s) < 1 ? `${num(s * 1000)} ms` : Math.abs(s) < 120 ? `${num(s, 1)} s` : `${num(s / 60)} min`);

// stamp spells a time in the chosen zone, as 2027-01-02 08:00:00.000.
export const stamp = (time) => new Date(+new Date(time) + (view.zone === "beijing" ? 8 * 3600e3 : 0)).toISOString().replace("T", " ").slice(0, 23);
export const when = (time) => (time ? stamp(time).slice(5, 19) : "–");
export const minute = (time) => stamp(time).slice(5, 16);

export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", null, title), children);
export const note = (...children) => h("p", { class: "note" }, children);
export const banner = (tone, title, text, since) =>
  h("div", { class: `banner ${tone}` }, h("b", null, title), h("span", null, text), since && h("time", null, when(since)));
// caveat says which part of the period an answer's figures leave out, if any.
export const caveat = ({ partial, since, until }) => partial && banner("warn", L("Partial figures", "统计不完整"), [
  since && L(`Not all is counted before ${when(since)}. `, `${when(since)} 之前的报文未全部计入。`),
  until && L(`The ledger has read the journal only up to ${when(until)}.`, `台账仅读到 ${when(until)}。`),
]);
export const chip = (tone, ...children) => h("span", { class: `chip ${tone}` }, children);
export const tile = (label, value, detail, tone = "") =>
  h("div", { class: `card tile ${tone}` }, h("h2", null, label), h("strong", null, value), note(detail));

// table takes columns as [heading, cell(row), class].
export function table(columns, rows, empty = L("Nothing to show.", "暂无内容。")) {
  if (!rows?.length) return h("p", { class: "empty" }, empty);
  const line = (tag, cell) => h("tr", null, columns.map((column) => h(tag, { class: column[2] }, cell(column))));
  return h("div", { class: "scroll" }, h("table", null,
    h("thead", null, line("th", ([heading]) => heading)),
    h("tbody", null, rows.map((row) => line("td", ([, cell]) => cell(row))))));
}

export const facts = (pairs) =>
  h("dl", null, pairs.filter(([, value]) => value != null && value !== "").map(([name, value]) => [h("dt", null, name), h("dd", null, value)]));

export const PAGE = 100;

export function pager(page, query, count) {
  const offset = +(query.offset ?? 0);
  const step = (to, label) => to >= 0 && to < count && h("a", { class: "button", href: href(page, { ...query, offset: to }) }, label);
  return count > PAGE && h("p", { class: "pager" },
    step(offset - PAGE, L("Previous", "上一页")), `${num(offset + 1)}–${num(Math.min(offset + PAGE, count))} / ${num(count)}`, step(offset + PAGE, L("Next", "下一页")));
}

// filters is a form whose fields become the page's query.
export function filters(page, query, ...fields) {
  const form = h("form", null, fields);
  for (const field of form.elements) if (query[field.name]) field.value = query[field.name];
  form.onchange = form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = href(page, { ...query, offset: null, ...Object.fromEntries(new FormData(form)) });
  };
  return form;
}

export const select = (name, label, options) =>
  h("select", { name, "aria-label": label }, options.map(([value, text]) => h("option", { value }, text)));
export const input = (name, label, type = "search") => h("input", { name, type, placeholder: label, "aria-label": label });

// drawn gives an element that draw fills once it has a size. draw may return what to do when the element is resized or gone.
export function drawn(className, draw) {
  const element = h("div", { class: className });
  let undo;
  const observer = new ResizeObserver(() => {
    undo?.();
    element.replaceChildren();
    if (element.isConnected) undo = draw(element, element.clientWidth, element.clientHeight);
    else observer.disconnect();
  });
  observer.observe(element);
  return element;
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
