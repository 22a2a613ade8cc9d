// The list of patterns, whole and as the overview has it.

const FIRST_PATTERNS = 8;
const COMMONEST = 5;
const EXAMPLE_LINES = 3;

// Without the indentation that all the lines share.
function dedented(lines) {
  const indent = Math.min(
    ...lines
      .map(lineText)
      .filter((text) => text.trim())
      .map((text) => text.search(/\S/)),
  );
  return lines.map(([sign, line, pieces]) => {
    const rest = pieces.map((piece, index) =>
      piece.slice(Math.max(0, indent - pieces.slice(0, index).join("").length)),
    );
    return [sign, line, Number.isFinite(indent) ? rest : pieces];
  });
}

function drawExample(pattern, href) {
  const entry = entriesOf(pattern.items[0]).find((each) => each.state !== TAKEN_BACK);
  const [mark] = occurrenceMarks(entry, pattern);
  const lines = mark?.lines.map((index) => mark.diff.lines[index]) ?? [];
  const sides = ["-", "+"].map((side) => lines.filter(([sign]) => sign === side));
  const where = mark
    ? [mark.diff.title, ...(lines.length ? [(sides[1][0] ?? lines[0])[1]] : [])].join(":")
    : entry.name;
  const shown = dedented(sides.flatMap((side) => side.slice(0, EXAMPLE_LINES)));
  const rest =
    lines.length > shown.length ? [["\\", 0, [`and ${count(lines.length - shown.length, "more line")}`]]] : [];
  return [
    link(href, "name end quiet", where),
    make(
      "div",
      "lines",
      [...shown, ...rest].map((line) => drawLine(line)),
    ),
  ];
}

function drawPattern(pattern, withExample = true) {
  const href = itemsHash({ pattern: pattern.id });
  const [where, lines] = withExample && pattern.kind !== "answer" ? drawExample(pattern, href) : [];
  const name = link(href, pattern.kind === "warning" ? "flagged" : "", patternName(pattern));
  const heading = [
    make("span", "quiet", `${pattern.number}.`),
    make("b", "", name),
    make("span", "quiet", pattern.amount),
  ];
  const element = make(
    "div",
    "pattern",
    make("div", "title", heading, pattern.is_rare && tags(["rare"]), where),
    lines,
  );
  // The example leads to the same place as the name, unless the reader is selecting its text.
  lines?.addEventListener("click", (event) => {
    if (getSelection().isCollapsed && !event.target.closest("button")) location.hash = href;
  });
  return element;
}

function drawPatterns(address) {
  const heading = make("h1", "", "Patterns ", make("small", "", `${number(patterns.length)}, the unusual first`));
  return [
    heading,
    paged(address, patterns, (shown) =>
      make(
        "div",
        "list",
        shown.map((each) => drawPattern(each)),
      ),
    ),
  ];
}

// Answers are left to the counts of labels. Warnings get no example, which leaves the first screen to the odd changes.
function drawUnusual() {
  const changes = patterns.filter(
    ({ kind, is_rare }) => ["change", "warning"].includes(kind) || (kind === "rest" && is_rare),
  );
  if (!changes.length) return [];
  const [first, rest] = [changes.slice(0, FIRST_PATTERNS), changes.slice(FIRST_PATTERNS)];
  const commonest = rest.sort((one, two) => two.times - one.times).slice(0, COMMONEST);
  const all = link("#patterns", "", `all ${count(patterns.length, "pattern")}`);
  return [
    make("h2", "", "Patterns ", make("small", "", "like changes shown once, the unusual first; ", all)),
    make(
      "div",
      "list",
      first.map((each) => drawPattern(each, each.kind !== "warning")),
    ),
    commonest.length && [
      make("h3", "", "The commonest"),
      make(
        "div",
        "list",
        commonest.map((each) => drawPattern(each, false)),
      ),
    ],
  ];
}
