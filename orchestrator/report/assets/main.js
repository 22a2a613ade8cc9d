// Draws what the address names, and keeps the search field, the focus and the scrolling in step with it.

const VIEWS = { items: drawItems, patterns: drawPatterns, batches: drawBatches };
const PAUSE_MS = 150;
const SITE = document.title;
const search = byId("search");

let hasOverview = false;
let isTyping = false;

function fillOverview() {
  for (const [id, content] of [
    ["unusual", drawUnusual()],
    ["labels", drawLabels()],
  ]) {
    byId(id).append(...make("div", "", content).childNodes);
    byId(id).hidden = !content.length;
  }
  document.querySelector(".jumps [href='#labels']").hidden = byId("labels").hidden;
  hasOverview = true;
}

function show() {
  const address = new Address(location.hash);
  const draw = Object.hasOwn(VIEWS, address.view) && VIEWS[address.view];
  const focused = document.activeElement.id;
  if (!draw && !hasOverview) fillOverview();
  byId("view").replaceChildren(make("div", "", draw && draw(address)));
  byId("view").hidden = !draw;
  byId("overview").hidden = Boolean(draw);
  for (const each of document.querySelectorAll("nav a")) {
    each.ariaCurrent = each.hash === (draw ? `#${address.view}` : "#summary") ? "page" : null;
  }
  if (!isTyping) search.value = (address.view === "items" && address.get("q")) || "";
  const target = draw ? byId("view").querySelector("h1") : (byId(address.view) ?? byId("summary"));
  document.title = draw ? `${target.textContent} · ${SITE}` : SITE;
  byId("announcement").textContent = draw ? target.textContent : "";
  // A control that was drawn anew keeps the focus. After a link, it goes to what the link led to.
  const control = byId(focused)?.matches("input, select, button, a") && byId(focused);
  (control || Object.assign(target, { tabIndex: -1 })).focus({ preventScroll: true });
  if (control && control.closest(".wide")) control.scrollIntoView({ inline: "center" });
  if (history.state) restore(history.state);
  else if (draw) scrollToCurrent();
  else if (target.id === "summary") scrollTo(0, 0);
  else target.scrollIntoView();
  isTyping = false;
}

function scrollToCurrent() {
  scrollTo(0, 0);
  const current = document.querySelector("#view .current");
  if (!isTyping && current?.getBoundingClientRect().bottom > innerHeight * 0.75)
    current.scrollIntoView({ block: "center" });
}

const onShow = (selector) => [...document.querySelectorAll(`main > :not([hidden]) ${selector}`)];

// The browser would restore the scrolling before the view is drawn again, so each place in the history keeps its own,
// with the folds that it depends on and the link by which the reader left.
function remember() {
  const focused = document.activeElement.getAttribute("href");
  history.replaceState({ top: scrollY, open: onShow("details").map((each) => each.open), focused }, "");
}

function restore({ top, open, focused }) {
  onShow("details").forEach((each, index) => {
    each.open = open[index];
    if (each.open) each.fill?.();
  });
  scrollTo(0, top);
  const isInSight = (each) => each.getBoundingClientRect().top > 0;
  const left = onShow("a").find((each) => each.getAttribute("href") === focused && isInSight(each));
  left?.focus({ preventScroll: true });
}

// A search keeps the filters that are on show. Typing on replaces the address, so that Back leaves the search at once.
function searchForTyped() {
  const address = new Address(location.hash);
  const inList = address.view === "items" ? address : new Address("#items");
  const hash = inList.with({ q: search.value.trim() ? search.value : null, line: null });
  if (hash === location.hash || (inList !== address && !search.value.trim())) return;
  isTyping = true;
  if (inList.query.has("q")) location.replace(hash);
  else location.hash = hash;
}

function afterPause(action) {
  let timer;
  addEventListener("hashchange", () => isTyping || clearTimeout(timer));
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, PAUSE_MS);
  };
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === search && event.key === "Enter") {
    searchForTyped();
    if (!isTyping) byId("next")?.click();
  }
  if (event.target.matches("input, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
    search.select();
  }
  if (event.key === "n") byId("next")?.click();
  if (event.key === "p") byId("previous")?.click();
}

history.scrollRestoration = "manual";
search.addEventListener("input", afterPause(searchForTyped));
addEventListener("scroll", afterPause(remember));
addEventListener("toggle", afterPause(remember), { capture: true });
addEventListener("click", (event) => event.target.closest("a, .pattern") && remember(), { capture: true });
addEventListener("keydown", onKey);
addEventListener("hashchange", show);
show();
