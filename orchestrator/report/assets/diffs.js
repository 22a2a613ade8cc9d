// An entry as a block: its name, what is known of it, and its diffs.
// `look` has the words searched for, each entry's marks, the current mark, and how many more lines the page may draw.

const LINE_KINDS = { "+": "added", "-": "removed", "\\": "remark", " ": "" };
const CONTEXT_LINES = 3;
const LONGEST_PIECE = 600;
const FIRST_DETAIL_LINES = 12;

function drawLine(line, words, href) {
  const [sign, lineNumber, pieces] = line;
  // The words may run across the edge of a change, and are then marked in place of it.
  const isAcross = words?.test(lineText(line)) && !pieces.some((piece) => words.test(piece));
  const text = (isAcross ? [lineText(line)] : pieces).map((piece, index) => {
    const shown = excerpt(piece, words, LONGEST_PIECE);
    return index % 2 ? make(sign === "+" ? "ins" : "del", "", shown) : shown;
  });
  const gutter = href && lineNumber ? link(href, "gutter") : make("span", "gutter");
  if (gutter.href) gutter.tabIndex = -1;
  gutter.dataset.number = lineNumber || "";
  return make("div", `line ${LINE_KINDS[sign]}`, gutter, make("span", "code", text));
}

function drawLines(entry, diff, marks, look) {
  const marked = new Set(marks.flatMap((mark) => mark.lines));
  const current = new Set(look.current?.diff === diff ? look.current.lines : []);
  const draw = (index) => {
    const line = diff.lines[index];
    const href = diff.path && itemsHash({ batch: entry.batch, file: diff.path, line: lineKey(line) });
    const element = drawLine(line, look.words, href);
    element.classList.toggle("marked", marked.has(index));
    element.classList.toggle("current", current.has(index));
    return element;
  };
  const indexes = [...diff.lines.keys()];
  if (look.isWhole || !marked.size) {
    look.room -= indexes.length;
    return make("div", "lines", indexes.map(draw));
  }
  const near = new Set(marked);
  for (const start of marked) {
    for (const direction of [-1, 1]) {
      // A remark stands between two sections, whose lines are far apart in the file.
      const reach = Array.from({ length: CONTEXT_LINES }, (_, n) => start + direction * (n + 1));
      reach.every((index) => diff.lines[index] && diff.lines[index][0] !== "\\" && near.add(index));
    }
  }
  look.room -= near.size;
  const stretches = runsOf(indexes, (index) => near.has(index)).map((stretch) =>
    near.has(stretch[0]) || stretch.length <= CONTEXT_LINES
      ? stretch.map(draw)
      : revealing(`Show ${count(stretch.length, "more line")} of this diff`, "gap", () => stretch.map(draw)),
  );
  return make("div", "lines", stretches);
}

// Neighbours with the same key stay together.
function runsOf(list, keyOf) {
  const runs = [];
  for (const each of list) {
    if (runs.length && keyOf(runs.at(-1)[0]) === keyOf(each)) runs.at(-1).push(each);
    else runs.push([each]);
  }
  return runs;
}

function drawDetail({ title, lines }, look) {
  const draw = (part) => excerpt(part.join("\n"), look.words, Infinity);
  const [first, rest] = [lines.slice(0, FIRST_DETAIL_LINES), lines.slice(FIRST_DETAIL_LINES)];
  const more = () => draw(rest);
  const isWanted = rest.some((line) => look.words?.test(line));
  const ending = rest.length && ["\n", isWanted ? more() : revealing(count(rest.length, "more line"), "more", more)];
  return make("div", "detail", make("span", "quiet", title), make("pre", "", draw(first), ending));
}

function stateTags(entry) {
  return tags([entry.state, ...entry.tags].filter((tag) => !["done", ...UNSHOWN_TAGS].includes(tag)));
}

// These are for filtering. The entry itself shows what they say.
const UNSHOWN_TAGS = ["changes files", "has findings"];

function provenance(entry) {
  const batch =
    entry.batch && link(itemsHash({ batch: entry.batch }), "quiet", `batch ${entry.batch}, ${entry.worker}`);
  const earlier = entry.state === "undone" && link(itemsHash({ item: entry.item }), "quiet", "what was taken back");
  return [entry.step.name && make("span", "tag step", entry.step.name), stateTags(entry), batch, earlier];
}

// The items that it was made from, back to the first step.
function origins(entry) {
  const chain = [];
  let later = entry;
  while (later.origins.length === 1) {
    const [earlier] = entriesOf(later.origins[0])
      .filter((each) => each.origins.length)
      .concat(entriesOf(later.origins[0]));
    if (!earlier) break;
    chain.push(link(itemsHash({ item: earlier.item }), "", `${earlier.name} (step ${earlier.step.name})`));
    later = earlier;
  }
  if (later.origins.length > 1)
    chain.push(link(itemsHash({ into: later.item }), "", count(later.origins.length, "item")));
  return (
    chain.length &&
    make("p", "note quiet", make("span", "", "Made from ", chain.flatMap((each) => [", from ", each]).slice(1)))
  );
}

function drawEntry(entry, look) {
  const own = look.marks.get(entry) ?? [];
  const diffs = entry.diffs.filter((diff) => diff.path && (!look.file || diff.path === look.file));
  const about = () => [origins(entry), entry.details.map((detail) => drawDetail(detail, look))];
  const name = (text, filter) => link(itemsHash(filter), "name", highlighted(text, look.words));
  const className = entry.isPast ? "diff past" : "diff";
  if (!diffs.length) {
    return make(
      "div",
      className,
      make("div", "title", name(entry.name, { item: entry.item }), provenance(entry)),
      about(),
    );
  }
  return diffs.map((diff, index) => {
    const marks = own.filter((mark) => mark.diff === diff);
    const isCurrent = look.current?.diff === diff;
    const whose =
      !diff.title.includes(entry.name) &&
      link(itemsHash({ item: entry.item }), "quiet", "for ", highlighted(entry.name, look.words));
    const heading = [
      name(diff.title, { file: diff.path }),
      tags(diff.tags),
      whose,
      provenance(entry),
      amounts(diff.added, diff.removed),
    ];
    const isOpen = isCurrent || (look.room > 0 && (marks.length > 0 || !own.length));
    const element = folding(className, heading, () => [!index && about(), drawLines(entry, diff, marks, look)], isOpen);
    element.firstChild.classList.toggle(
      "marked",
      marks.some((mark) => !mark.lines.length),
    );
    element.firstChild.classList.toggle("current", isCurrent && !look.current.lines.length);
    return element;
  });
}
