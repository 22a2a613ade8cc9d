// The view of items: the filters in force, the choices that narrow them, and one page of diffs or rows.

// Files past this many lines on a page start folded.
const LINES_ON_A_PAGE = 8000;

function drawChoosers(address, matches) {
  const present = new Set(matches.entries.map((entry) => entry.step));
  const only =
    steps.length === 1
      ? steps[0]
      : present.size === 1
        ? [...present][0]
        : steps.find(({ name }) => name === address.get("step"));
  const columns = only ? columnsWithFewValues(only) : [];
  const offers = [
    ...Object.keys(CHOICES).map((key) => ({ key, name: key })),
    ...columns.filter((each) => each.side === "result"),
    ...columns.filter((each) => each.side === "given"),
  ];
  return offers.map(({ key, name, side }) => {
    const counts = matches.counts(key);
    const narrows = [...counts.values()].some((times) => times < matches.entries.length);
    // Among many labels, the order of the alphabet finds one sooner.
    const ordered = side
      ? new Map([...counts].sort(([one], [two]) => one.localeCompare(two, "en", { numeric: true })))
      : counts;
    return (address.query.has(key) || narrows) && chooser(address, key, name, ordered);
  });
}

function amountText(list) {
  const items = new Set(list.map((entry) => entry.item)).size;
  const areRows = list.length && list.every((entry) => entry.step.has_records);
  return areRows
    ? `${count(list.filter((entry) => entry.result.length).length, "row")} from ${count(items, "item")}`
    : count(items, "item");
}

function drawHeading(address, matches) {
  const [pattern, batch] = [patternOf(address), batches[address.get("batch") - 1]];
  const named =
    address.get("file") ?? address.get("name") ?? (address.query.has("item") && nameOf(address.get("item")));
  const title = pattern
    ? patternName(pattern)
    : named || (batch ? `Batch ${batch.number}` : document.querySelector("nav [href='#items']").textContent);
  const amount = pattern && matches.filters.length === 1 ? pattern.amount : amountText(matches.entries);
  const neighbour = (offset, text) => {
    const other = patterns[pattern.number - 1 + offset];
    return other && link(itemsHash({ pattern: other.id }), "", text);
  };
  return [
    make("h1", "", title, " ", make("small", "", amount)),
    pattern && make("p", "facts", neighbour(-1, "← Previous pattern"), neighbour(1, "Next pattern →")),
    batch && drawBatchFacts(batch),
  ];
}

function drawRemarks(address, matches) {
  const { filters, hidden } = matches;
  const isSearchNarrowed = address.query.has("q") && filters.length > 1;
  const elsewhere =
    isSearchNarrowed &&
    new Matches(new Address(itemsHash({ q: address.get("q") }))).entries.length - matches.entries.length;
  const tables = [...new Set(matches.entries.map((entry) => entry.step))].filter((step) => step.promise);
  return [
    !matches.entries.length && make("p", "warning", filters.length ? "Nothing matches." : "The run has no items."),
    elsewhere > 0 &&
      make(
        "p",
        "quiet",
        link(
          itemsHash({ q: address.get("q") }),
          "",
          `The search finds ${number(elsewhere)} more without the other filters.`,
        ),
      ),
    hidden &&
      make(
        "p",
        "quiet",
        link(address.with({ past: 1 }), "", `Also show the work that was taken back or retired (${number(hidden)})`),
      ),
    run.abridged &&
      make(
        "p",
        "warning",
        `The report is full, so ${count(run.abridged, "item")} lack their lines or long texts. A search does not find those.`,
      ),
    tables.map((step) =>
      make(
        "p",
        "quiet",
        link("#agreement", "", step.name ? `Agreement (step ${step.name})` : "Agreement"),
        `: ${step.promise}.`,
      ),
    ),
  ];
}

// They replace the address, so that Back leaves the list and does not walk through it.
function drawStepper(address, at, total) {
  const to = (id, text, key, offset) => {
    // It counts on by itself, since a key may be pressed again before the page is drawn anew.
    const element = button(text, () => {
      at = ((at + offset + total - 1) % total) + 1;
      location.replace(address.with({ at }));
    });
    element.setAttribute("aria-keyshortcuts", key);
    return Object.assign(element, { id, title: `Key: ${key}` });
  };
  const place = make("span", "", `${number(at)} of ${number(total)}`);
  return make("div", "stepper", to("previous", "↑ Previous", "p", -1), place, to("next", "↓ Next", "n", 1));
}

function drawFolding() {
  const set = (open) => () =>
    byId("view")
      .querySelectorAll("details")
      .forEach((each) => (each.open = open));
  return [button("Fold all", set(false), "end"), button("Unfold all", set(true))];
}

// For one item of a table: what its cells have no room for.
function drawMore(list, look) {
  const later = new Set(entries.filter((each) => each.origins.includes(list[0].item)).map((each) => each.item)).size;
  const told = list.filter((entry) => entry.step.has_table && (entry.details.length || entry.origins.length));
  return [
    told.length &&
      make(
        "div",
        "list",
        told.map((entry) => drawEntry({ ...entry, diffs: [] }, look)),
      ),
    later && make("p", "", link(itemsHash({ from: list[0].item }), "", `${count(later, "later item")} made from it`)),
  ];
}

function drawPage(address, shown, look) {
  return runsOf(shown, (entry) => entry.step).map((list) => {
    const blocks = list.filter((entry) => !entry.step.has_table || entry.diffs.some((diff) => diff.path));
    return [
      steps.length > 1 && !address.query.has("step") && make("h3", "", `Step ${list[0].step.name}`),
      list[0].step.has_table && drawTable(address, list, look),
      blocks.length &&
        make(
          "div",
          "list",
          blocks.map((entry) => drawEntry(entry, look)),
        ),
    ];
  });
}

// Within a step, the files with nothing to show come last.
function changesFirst(list) {
  const isBare = (entry) => !entry.step.has_table && ["unchanged", "pending"].includes(entry.state);
  return runsOf(list, (entry) => entry.step).flatMap((own) =>
    own.filter((each) => !isBare(each)).concat(own.filter(isBare)),
  );
}

function drawItems(address) {
  const matches = new Matches(address);
  const found = sorted(address, changesFirst(matches.entries), valuesFor);
  const marksIn = marker(address);
  const marks = new Map(found.filter((entry) => entry.diffs.length).map((entry) => [entry, marksIn(entry)]));
  const places = found.flatMap((entry, index) => marks.get(entry)?.map((mark) => ({ mark, index })) ?? []);
  // A page that is asked for starts at its first mark. Otherwise the mark decides the page.
  const asked =
    address.query.has("page") || !address.query.has("at")
      ? address.position("page", Math.ceil(found.length / PAGE))
      : 0;
  const pageOf = ({ index }) => Math.floor(index / PAGE) + 1;
  const at = asked ? places.findIndex((place) => pageOf(place) === asked) + 1 : address.position("at", places.length);
  const current = places[at - 1];
  const isOneItem =
    found.length > 0 && found[0].item === found.at(-1).item && found.every((entry) => entry.item === found[0].item);
  const look = {
    words: wordsOf(address),
    file: address.get("file"),
    marks,
    current: current?.mark,
    isWhole: isOneItem,
    room: LINES_ON_A_PAGE,
  };
  const chips = matches.filters.map(({ key, text }) => chip(address, key, text));
  if (address.query.has("past")) chips.push(chip(address, "past", "with work that was taken back or retired"));
  return [
    drawHeading(address, matches),
    make(
      "div",
      "tools",
      chips,
      chips.length > 1 && link("#items", "", "Clear all"),
      found.some((entry) => entry.diffs[0]?.path) && drawFolding(),
    ),
    make("div", "tools", drawChoosers(address, matches)),
    drawRemarks(address, matches),
    places.length > 1 && drawStepper(address, at, places.length),
    paged(address, found, (shown) => drawPage(address, shown, look), current ? pageOf(current) : asked || 1),
    isOneItem && drawMore(found, look),
  ];
}
