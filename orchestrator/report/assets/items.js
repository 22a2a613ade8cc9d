// The view of items: one page of diffs or rows, and the way from one mark to the next.

// Files past this many lines on a page start folded.
const LINES_ON_A_PAGE = 8000;

// A file's rounds stand together, and the files with nothing to show come last.
function changesFirst(list) {
  const files = [...grouped(list, (entry) => entry.name).values()];
  const isBare = (own) => own.every((entry) => ["unchanged", "pending"].includes(entry.state));
  return [...files.filter((own) => !isBare(own)), ...files.filter(isBare)].flat();
}

// Each step has a table of its own, so it is sorted by itself.
function inListOrder(address, list) {
  return runsOf(list, (entry) => entry.step).flatMap((own) =>
    own[0].step.has_table ? sorted(address, own, valuesFor) : changesFirst(own),
  );
}

// Each mark with the page that it is on.
function placesOf(list, marks) {
  return list.flatMap((entry, index) => marks.get(entry)?.map((mark) => ({ mark, page: pagesFor(index + 1) })) ?? []);
}

// A mark that is asked for decides the page, and a page starts at its first mark. `at` is 0 if it has none.
function positionIn(address, list, places) {
  if (address.query.has("at") && places.length) {
    const at = address.position("at", places.length);
    return { at, page: places[at - 1].page };
  }
  const page = address.position("page", pagesFor(list.length));
  return { at: places.findIndex((place) => place.page === page) + 1, page };
}

// They replace the address, so that Back leaves the list and does not walk through it.
function drawStepper(address, at, total) {
  const to = (id, text, key, offset) => {
    // It counts on by itself, since a key may be pressed again before the page is drawn anew.
    const element = button(text, () => {
      at += offset;
      at = at < 1 ? total : at > total ? 1 : at;
      location.replace(address.with({ at }));
    });
    element.setAttribute("aria-keyshortcuts", key);
    return Object.assign(element, { id, title: `Key: ${key}` });
  };
  const place = make("span", "", at ? `${number(at)} of ${number(total)}` : `${number(total)} on other pages`);
  return make("div", "stepper", to("previous", "↑ Previous", "p", -1), place, to("next", "↓ Next", "n", 1));
}

function drawFolding() {
  const set = (open) => () => document.querySelectorAll("#view details").forEach((each) => (each.open = open));
  return [button("Fold all", set(false), "end"), button("Unfold all", set(true))];
}

function drawList(list, draw) {
  return list.length && make("div", "list", list.map(draw));
}

// For one item: what a table's cells have no room for, and what became of it.
function drawMore(list, look) {
  const [{ item }] = list;
  const later = countItems(madeFrom(item).filter((entry) => !entry.isPast));
  const told = list.filter((entry) => entry.step.has_table && (entry.details.length || entry.origins.length));
  return [
    drawList(told, (entry) => drawWithoutDiffs(entry, look)),
    later && make("p", "", link(itemsHash({ from: item }), "", `${count(later, "later item")} made from it`)),
  ];
}

function drawPage(address, shown, look) {
  return runsOf(shown, (entry) => entry.step).map((list) => {
    const [{ step }] = list;
    const blocks = list.filter((entry) => !step.has_table || fileDiffs(entry).length);
    return [
      steps.length > 1 && !address.query.has("step") && make("h3", "", `Step ${step.name}`),
      step.has_table && drawTable(address, list, look),
      drawList(blocks, (entry) => drawEntry(entry, look)),
    ];
  });
}

function drawItems(address) {
  const matches = new Matches(address);
  const found = inListOrder(address, matches.entries);
  const marksIn = marker(address);
  const marks = new Map(found.filter((entry) => entry.diffs.length).map((entry) => [entry, marksIn(entry)]));
  const places = placesOf(found, marks);
  const { at, page } = positionIn(address, found, places);
  const isOneItem = found.length > 0 && found.every((entry) => entry.item === found[0].item);
  // How entries are to be drawn. `room` counts down as their lines are.
  const look = {
    words: wordsOf(address),
    file: address.get("file"),
    marks,
    current: places[at - 1]?.mark,
    isWhole: isOneItem,
    room: LINES_ON_A_PAGE,
  };
  const hasFiles = found.some((entry) => fileDiffs(entry).length);
  return [
    drawHeading(address, matches),
    make("div", "tools", drawChips(address, matches), hasFiles && drawFolding()),
    make("div", "tools", drawChoosers(address, matches)),
    drawRemarks(address, matches),
    places.length > (at ? 1 : 0) && drawStepper(address, at, places.length),
    paged(address, found, (shown) => drawPage(address, shown, look), page),
    isOneItem && drawMore(found, look),
  ];
}
