// Draws the long lists a page at a time, and a batch's diffs when it is opened.
// Text only ever enters the page as text nodes. The records are the named tuples of the Python side.
"use strict";

const PAGE = 50;
const FIRST_PATTERNS = 10;
const MOST_NAMES = 200;
const LINE_KINDS = { "+": "added", "-": "removed", "\\": "remark", " ": "" };

const byId = (id) => document.getElementById(id);
const read = (id) => JSON.parse(byId(id).textContent);
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
const data = read("data");

function make(name, className, ...children) {
  const element = document.createElement(name);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function folding(heading, content, open) {
  const details = make("details", "", make("summary", "", ...heading));
  details.show = () => {
    if (details.childElementCount === 1) details.append(...content().filter(Boolean));
    details.open = true;
  };
  details.addEventListener("toggle", () => details.open && details.show());
  if (open) details.show();
  return details;
}

function paged(container, records, draw, size = PAGE, from = 0) {
  container.append(...records.slice(from, from + size).map((record, index) => draw(record, from + index)));
  const left = records.length - from - size;
  if (left > 0) {
    const more = make("button", "", `Show more (${number(left)} left)`);
    more.onclick = () => {
      more.remove();
      paged(container, records, draw, PAGE, from + size);
    };
    container.append(more);
  }
  return container;
}

const tagged = (tags) => tags.map((tag) => make("span", `tag ${tag.split(" ")[0]}`, tag));

const stepTag = (step) => step && make("span", "tag step", step);

function amounts(added, removed) {
  const plus = added && make("span", "plus", `+${number(added)}`);
  return make("span", "end", plus, " ", removed && make("span", "minus", `−${number(removed)}`));
}

function drawLine([sign, lineNumber, pieces]) {
  const words = pieces.map((piece, index) => (index % 2 ? make(sign === "+" ? "ins" : "del", "", piece) : piece));
  const line = make("div", `line ${LINE_KINDS[sign]}`, make("span", "", ...(pieces.some(Boolean) ? words : [" "])));
  line.dataset.number = lineNumber || "";
  return line;
}

const drawLines = (lines) => make("div", "lines", ...lines.map(drawLine));

function drawDiff([, title, tags, added, removed, lines]) {
  const heading = make("div", "title", make("span", "name", title), ...tagged(tags), amounts(added, removed));
  return make("div", tags.includes("undone") ? "diff taken-back" : "diff", heading, drawLines(lines));
}

function drawFailure([reason, names], index) {
  const who = names.length === 1 ? make("span", "name", names[0]) : make("b", "", count(names.length, "item"));
  const more = names.length > MOST_NAMES ? `\nand ${number(names.length - MOST_NAMES)} more: orchestrator status --json` : "";
  const [first, ...rest] = reason.split("\n");
  const heading = [who, make("span", "failed", first)];
  if (!rest.length && names.length === 1) return make("div", "title", ...heading);
  const content = () => [
    rest.length && make("pre", "", rest.join("\n")),
    names.length > 1 && make("pre", "", names.slice(0, MOST_NAMES).join("\n") + more),
  ];
  return folding(heading, content, index < 3);
}

function drawPattern([label, step, times, items, where, example], index) {
  const amount = where ? `${count(times, "time")} in ${count(items.length, "item")}` : count(times, "item");
  const link = make("a", "end", items.length === 1 ? "Show it" : "Show all");
  link.href = "#batches";
  link.onclick = () => narrow({ label, items: new Set(items) });
  if (!where) return make("div", "title", make("b", "", amount), stepTag(step), make("span", "name", label), link);
  const parts = label.split("`");
  const words = parts.length % 2 ? parts.map((part, at) => (at % 2 ? make("code", "", part) : part)) : [label];
  const heading = [make("b", "", amount), stepTag(step), make("span", "name", ...words)];
  const content = () => [make("div", "title", make("span", "name quiet", where), link), drawLines(example)];
  return folding(heading, content, index < FIRST_PATTERNS);
}

// What the list of batches is narrowed to: a pattern's items, one step or one batch.
let only = null;

function narrow(choice) {
  only = choice;
  byId("search").value = byId("kind").value = "";
  listBatches();
}

function listBatches() {
  const words = byId("search").value.trim().toLowerCase();
  const kind = byId("kind").value;
  const wanted = ([item, title]) => (!only?.items || only.items.has(item)) && title.toLowerCase().includes(words);
  const found = data.batches.filter(
    ([batch, step, , tags, , , , entries]) =>
      (!only?.batch || only.batch === batch) &&
      (!only?.step || only.step === step) &&
      (!kind || tags.some((tag) => tag.endsWith(kind))) &&
      entries.some(wanted),
  );
  const openUpTo = words || only ? 5 : 1;
  const draw = ([batch, step, about, tags, flag, added, removed], index) => {
    const heading = [make("b", "", `Batch ${batch}`), stepTag(step), make("span", "quiet", about), ...tagged(tags)];
    const diffs = () => paged(make("div"), read(`diffs-${batch}`).filter(wanted), drawDiff);
    const content = () => [flag && make("p", "warning", flag), diffs()];
    return folding([...heading, amounts(added, removed)], content, index < openUpTo);
  };
  byId("batch-list").replaceChildren();
  paged(byId("batch-list"), found, draw);
  const all = data.batches.length;
  byId("matches").textContent = found.length < all ? `${number(found.length)} of ${number(all)}` : number(all);
  byId("narrowed").hidden = !only;
  byId("narrowed").textContent = only ? `Only ${only.label} ✕` : "";
}

function followLink() {
  const batch = Number(/^#batch-(\d+)$/.exec(location.hash)?.[1]);
  if (!batch) return;
  narrow({ label: `batch ${batch}`, batch });
  byId("batches").scrollIntoView();
}

if (data.failures.length) paged(byId("failure-list"), data.failures, drawFailure, FIRST_PATTERNS);
if (data.patterns.length) paged(byId("pattern-list"), data.patterns, drawPattern, 2 * FIRST_PATTERNS);
byId("search").oninput = byId("kind").onchange = listBatches;
byId("narrowed").onclick = () => {
  history.replaceState(null, "", "#batches");
  narrow(null);
};
for (const link of document.querySelectorAll("[data-step]")) {
  link.onclick = () => narrow({ label: `step ${link.dataset.step}`, step: link.dataset.step });
}
byId("expand").onclick = () => byId("batch-list").querySelectorAll("details").forEach((each) => each.show());
addEventListener("hashchange", followLink);
addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && followLink());
listBatches();
followLink();
