// Small elements that all views use. Text only ever enters the page as text nodes.

const PAGE = 100;
const AROUND_WORDS = 80;
const COLLATOR = new Intl.Collator("en", { numeric: true });

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;

// A blank value would leave nothing to see or to click.
const valueName = (value) => (value.trim() ? value : value ? `“${value}”` : "(empty)");

function make(name, className, ...children) {
  const element = document.createElement(name);
  if (className) element.className = className;
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const link = (href, className, ...children) => Object.assign(make("a", className, children), { href });

const button = (text, onclick, className = "") => Object.assign(make("button", className, text), { onclick });

const tags = (names) => names.map((name) => make("span", `tag ${name.split(" ").at(-1)}`, name));

function amounts(added, removed) {
  if (!added && !removed) return null;
  const plus = added && make("span", "plus", `+${number(added)}`);
  return make("span", "end", plus, " ", removed && make("span", "minus", `−${number(removed)}`));
}

// Its content is drawn when it is first opened.
function folding(className, heading, content, isOpen) {
  const details = make("details", className, make("summary", "", heading));
  details.fill = () => details.childElementCount === 1 && details.append(make("div", "", content()));
  details.addEventListener("toggle", details.fill);
  details.open = isOpen;
  if (isOpen) details.fill();
  return details;
}

// A button that gives way to what it stands for, and hands the keyboard's focus on to that.
function revealing(text, className, content) {
  const reveal = ({ target }) => {
    const shown = Object.assign(make(className === "gap" ? "div" : "span", "", content()), { tabIndex: -1 });
    target.replaceWith(shown);
    shown.focus({ preventScroll: true });
  };
  return button(text, reveal, className);
}

// With the words that were searched for marked.
function highlighted(text, words) {
  return words ? text.split(words).map((part, index) => (index % 2 ? make("mark", "", part) : part)) : text;
}

// Of a text longer than `most`: its two ends, and the first place that has the words.
function excerpt(text, words, most) {
  if (text.length <= most) return highlighted(text, words);
  const found = words?.exec(text);
  const around = found ? [[found.index - AROUND_WORDS, found.index + found[0].length + AROUND_WORDS]] : [];
  const kept = [[0, most / 2], ...around, [text.length - most / 4, text.length]].sort(([one], [two]) => one - two);
  let position = 0;
  return kept.map(([start, end]) => {
    const gap = start - position > AROUND_WORDS ? text.slice(position, start) : "";
    const shown = text.slice(position + gap.length, (position = Math.max(position, end)));
    const more = gap && revealing(`${number(gap.length)} more characters`, "more", () => highlighted(gap, words));
    return [more, highlighted(shown, words)];
  });
}

const pagesFor = (total) => Math.ceil(total / PAGE);

function pager(address, page, total) {
  const last = pagesFor(total);
  if (last < 2) return null;
  const to = (text, other) =>
    other !== page && other >= 1 && other <= last && link(address.with({ page: other }), "", text);
  const range = `${number((page - 1) * PAGE + 1)} to ${number(Math.min(total, page * PAGE))} of ${number(total)}`;
  const links = [to("First", 1), to("Previous page", page - 1), make("span", "quiet", range)];
  return make("p", "pager", links, to("Next page", page + 1), to("Last", last));
}

// One page of a list, between the links to the others.
function paged(address, list, draw, page = address.position("page", pagesFor(list.length))) {
  const shown = list.slice((page - 1) * PAGE, page * PAGE);
  return [pager(address, page, list.length), draw(shown), pager(address, page, list.length)];
}

// Each filter in force is shown, as a link that takes it off.
function chip(address, key, ...text) {
  const element = link(address.with({ [key]: null }), "chip", make("span", "", text), " ✕");
  element.title = "Remove this filter";
  return element;
}

// `counts` maps each value to how many have it.
function chooser(address, key, title, counts) {
  const chosen = address.get(key);
  const choices = new Map(chosen === null || counts.has(chosen) ? counts : [[chosen, 0], ...counts]);
  const options = [...choices].map(([value, times]) => new Option(`${valueName(value)} (${number(times)})`, value));
  const select = Object.assign(make("select", "", new Option("all"), options), { id: `filter-${key}` });
  select.selectedIndex = [...choices.keys()].indexOf(chosen) + 1;
  select.onchange = () => (location.hash = address.with({ [key]: select.selectedIndex ? select.value : null }));
  return make("label", "", make("span", "quiet", title), select);
}

function sortingHeader(address, key, title, className = "") {
  const direction = { [key]: "ascending", [`-${key}`]: "descending" }[address.get("sort")];
  const next = direction === "ascending" ? `-${key}` : direction ? null : key;
  const header = make(
    "th",
    className,
    Object.assign(link(address.with({ sort: next }), "", title), { id: `sort-${key}` }),
  );
  if (direction) header.setAttribute("aria-sort", direction);
  return header;
}

// `valueOf` gives the function that reads a key's value, if there is such a key.
function sorted(address, list, valueOf) {
  const [, minus, key] = /^(-?)(.*)$/s.exec(address.get("sort") ?? "");
  const read = key && valueOf(key);
  if (!read) return list;
  const keyed = list.map((each) => ({ each, text: String(read(each) ?? "") }));
  // Each text is compared by its rank, since a collator is slow and a column has few labels.
  const texts = [...new Set(keyed.map(({ text }) => text))].filter(Boolean);
  const areNumbers = texts.every((text) => !Number.isNaN(Number(text)));
  texts.sort(areNumbers ? (one, two) => one - two : COLLATOR.compare);
  const ranks = new Map(texts.map((text, rank) => [text, minus ? -rank : rank]));
  ranks.set("", texts.length);
  return keyed.sort((one, two) => ranks.get(one.text) - ranks.get(two.text)).map(({ each }) => each);
}

function cell(column, className, ...children) {
  const element = make("td", className, children);
  element.dataset.column = column;
  return element;
}

function table(className, headers, rows) {
  const whole = make(
    "table",
    `stacked ${className}`,
    make("thead", "", make("tr", "", headers)),
    make("tbody", "", rows),
  );
  return make("div", "list wide", whole);
}

function tally(list, valuesIn) {
  const counts = new Map();
  for (const each of list) for (const value of new Set(valuesIn(each))) counts.set(value, (counts.get(value) ?? 0) + 1);
  return new Map([...counts].sort(([, one], [, two]) => two - one));
}

const patternName = (pattern) => pattern.pieces.map((piece, index) => (index % 2 ? make("code", "", piece) : piece));
