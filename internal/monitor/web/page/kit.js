// What the pages are built from. Text only ever enters the document as text nodes.

let drawings = 0;

/**
 * @param {Setting} name
 * @param {string} fallback
 */
const choose = (name, fallback) => localStorage.getItem(name) ?? fallback;
const language = choose("language", navigator.language.startsWith("zh") ? "zh" : "en");

/**
 * The viewer's choices, which the browser remembers, and what the server says of itself.
 * @type {Record<Setting, string> & { server: Api.About | null }}
 */
export const view = {
  language,
  zone: choose("zone", language === "zh" ? "beijing" : "utc"),
  theme: choose("theme", matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"),
  topic: choose("topic", ""),
  server: null,
};

/**
 * present returns a value that cannot be missing.
 * @template T
 * @param {T | null | undefined} value
 * @returns {T}
 */
export function present(value) {
  if (value == null) throw new TypeError("a value is missing");
  return value;
}

// server is what the server says of itself, which is known before any page is drawn.
export const server = () => present(view.server);

/**
 * entries is Object.entries, with the type of the keys kept.
 * @template {string} Key
 * @template Value
 * @param {Partial<Record<Key, Value>>} record
 */
export const entries = (record) => /** @type {[Key, Value][]} */ (Object.entries(record));

/**
 * @param {string} english
 * @param {string} chinese
 */
export const L = (english, chinese) => (view.language === "zh" ? chinese : english);

/**
 * @param {Content} content
 * @returns {(Node | string)[]}
 */
export function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (content == null || content === false) return [];
  return [typeof content === "number" ? String(content) : content];
}

/**
 * h makes an element. An attribute that is a function is a listener, and one that is false or null is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | null} [attributes]
 * @param {...Content} children
 */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...flatten(children));
  return element;
}

/**
 * update gives an element new content, and keeps the nodes that it can, with their scroll, focus and selection.
 * A button is left as it is, with its listener and what it says of its last press, so each needs an id.
 * @param {HTMLElement} element
 * @param {Content} content
 */
export function update(element, content) {
  morphdom(element, h("div", null, content), {
    childrenOnly: true,
    onBeforeElUpdated(from, to) {
      // The content security policy lets a style be set in this way only.
      if (to.style.cssText) from.style.cssText = to.style.cssText;
      return !(from instanceof HTMLButtonElement);
    },
  });
}

/** @param {Params} parameters */
const encode = (parameters) =>
  new URLSearchParams(
    Object.entries(parameters)
      .filter(([, value]) => value != null && value !== "")
      .map(([name, value]) => [name, String(value)]),
  );

/**
 * @param {keyof Api.Answers | "report"} path
 * @param {Params} [parameters]
 */
export const apiURL = (path, parameters = {}) =>
  new URL(`api/v1/${path}?${encode({ topic: view.topic, ...parameters })}`, location.origin + location.pathname).href;

// A Refusal is an error that the server answered with.
export class Refusal extends Error {}

/**
 * @template {keyof Api.Answers} Path
 * @param {Path} path
 * @param {Params} [parameters]
 * @param {object} [body]
 * @returns {Promise<Api.Answers[Path]>}
 */
export async function api(path, parameters, body) {
  const request = body ? { method: "POST", body: JSON.stringify(body) } : { signal: AbortSignal.timeout(15000) };
  const response = await fetch(apiURL(path, parameters), request);
  const answer = await response.json();
  if (!response.ok) throw new Refusal(/** @type {Api.Failure} */ (answer).error);
  return answer;
}

/**
 * @param {string} page
 * @param {Params} [query]
 */
export const href = (page, query = {}) => `#/${page}?${encode(query)}`;

/**
 * @param {string} page
 * @param {Params} query
 * @param {...Content} children
 */
export const link = (page, query, ...children) => h("a", { href: href(page, query) }, children);

/**
 * @param {string} id
 * @param {string} [name]
 */
export const stationLink = (id, name) =>
  h(
    "a",
    { class: "station", href: href("station", { station: id }), title: name },
    h("b", null, id),
    name && ` ${name}`,
  );

/** @param {number} n */
export const num = (n, digits = 0) => n.toLocaleString("en", { maximumFractionDigits: digits });

/** @param {number | null | undefined} rate */
export const percent = (rate) => (rate == null ? "–" : `${num(rate, 2)}%`);

/** @param {number} s */
export const seconds = (s) =>
  Math.abs(s) < 1 ? `${num(s * 1000)} ms` : Math.abs(s) < 120 ? `${num(s, 1)} s` : `${num(s / 60)} min`;

/**
 * stamp spells a time in the chosen zone, as 2027-01-02 08:00:00.000.
 * @param {Api.Time | number} time
 */
export const stamp = (time) =>
  new Date(+new Date(time) + (view.zone === "beijing" ? 8 * 3600e3 : 0)).toISOString().replace("T", " ").slice(0, 23);

/** @param {Api.Time | undefined} time */
export const when = (time) => (time ? stamp(time).slice(5, 19) : "–");

/** @param {Api.Time} time */
export const minute = (time) => stamp(time).slice(5, 16);

/**
 * @param {Content} title
 * @param {...Content} children
 */
export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", null, title), children);

/** @param {...Content} children */
export const note = (...children) => h("p", { class: "note" }, children);

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {Content} text
 * @param {Api.Time} [since]
 */
export const banner = (tone, title, text, since) =>
  h(
    "div",
    { class: `banner ${tone}` },
    h("b", null, title),
    h("span", null, text),
    since && h("time", null, when(since)),
  );

/**
 * caveat says which part of the period an answer's figures leave out, if any.
 * @param {Api.Coverage} coverage
 */
export const caveat = ({ partial, since, until }) =>
  partial &&
  banner("warn", L("Partial figures", "统计不完整"), [
    since && L(`Not all is counted before ${when(since)}. `, `${when(since)} 之前的报文未全部计入。`),
    until && L(`The ledger has read the journal only up to ${when(until)}.`, `台账仅读到 ${when(until)}。`),
  ]);

/**
 * @param {Tone} tone
 * @param {...Content} children
 */
export const chip = (tone, ...children) => h("span", { class: `chip ${tone}` }, children);

/**
 * @param {string} label
 * @param {string} value
 * @param {Content} detail
 * @param {Tone} [tone]
 */
export const tile = (label, value, detail, tone = "") =>
  h("div", { class: `card tile ${tone}` }, h("h2", null, label), h("strong", null, value), note(detail));

/**
 * @template Row
 * @param {Column<NoInfer<Row>>[]} columns
 * @param {Row[] | undefined} rows
 * @param {string} [empty]
 */
export function table(columns, rows, empty = L("Nothing to show.", "暂无内容。")) {
  if (!rows?.length) return h("p", { class: "empty" }, empty);
  /** @type {(tag: "th" | "td", cell: (column: Column<Row>) => Content) => HTMLElement} */
  const line = (tag, cell) =>
    h(
      "tr",
      null,
      columns.map((column) => h(tag, { class: column[2] }, cell(column))),
    );
  return h(
    "div",
    { class: "scroll" },
    h(
      "table",
      null,
      h(
        "thead",
        null,
        line("th", ([heading]) => heading),
      ),
      h(
        "tbody",
        null,
        rows.map((row) => line("td", ([, cell]) => cell(row))),
      ),
    ),
  );
}

/** @param {[name: string, value: Content][]} pairs */
export const facts = (pairs) =>
  h(
    "dl",
    null,
    pairs
      .filter(([, value]) => value != null && value !== "")
      .map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
  );

export const PAGE = 100;

/**
 * @param {string} page
 * @param {Query} query
 * @param {number} count
 */
export function pager(page, query, count) {
  const offset = +(query.offset ?? 0);
  /** @type {(to: number, label: string) => Content} */
  const step = (to, label) =>
    to >= 0 && to < count && h("a", { class: "button", href: href(page, { ...query, offset: to }) }, label);
  return (
    count > PAGE &&
    h(
      "p",
      { class: "pager" },
      step(offset - PAGE, L("Previous", "上一页")),
      `${num(offset + 1)}–${num(Math.min(offset + PAGE, count))} / ${num(count)}`,
      step(offset + PAGE, L("Next", "下一页")),
    )
  );
}

/**
 * filters is a form whose fields become the page's query.
 * @param {string} page
 * @param {Query} query
 * @param {...Content} fields
 */
export function filters(page, query, ...fields) {
  const form = h("form", null, fields);
  for (const field of [...form.querySelectorAll("input"), ...form.querySelectorAll("select")]) {
    const value = query[field.name];
    if (value) field.value = value;
  }
  form.onchange = form.onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const chosen = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    location.hash = href(page, { ...query, offset: null, ...chosen });
  };
  return form;
}

/**
 * @param {string} name
 * @param {string} label
 * @param {Choice[]} options
 */
export const select = (name, label, options) =>
  h(
    "select",
    { name, "aria-label": label },
    options.map(([value, text]) => h("option", { value }, text)),
  );

/**
 * @param {string} name
 * @param {string} label
 */
export const input = (name, label, type = "search") =>
  h("input", { name, type, placeholder: label, "aria-label": label });

/**
 * drawn gives an element that draw fills once it has a size. draw may return what to do when the element is resized or gone.
 * @param {string} className
 * @param {(element: HTMLElement, width: number, height: number) => (() => void) | undefined} draw
 */
export function drawn(className, draw) {
  const element = h("div", { class: className, id: `drawn-${++drawings}` }); // A new id makes update replace it.
  /** @type {(() => void) | undefined} */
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

/** @param {string} name */
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
