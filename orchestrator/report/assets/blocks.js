// An entry as a block: its name, what is known of it, and its diffs.

const FIRST_DETAIL_LINES = 12;
// The entry itself shows what these say. They are for filtering.
const UNSHOWN_TAGS = ["done", "changes files", "has findings"];

const stateTags = (entry) => tags([entry.state, ...entry.tags].filter((tag) => !UNSHOWN_TAGS.includes(tag)));

const itemLink = (entry, className, ...text) => link(itemsHash({ item: entry.item }), className, text);

function drawProvenance(entry) {
  return [
    entry.step.name && make("span", "tag step", entry.step.name),
    stateTags(entry),
    entry.batch && link(itemsHash({ batch: entry.batch }), "quiet", `batch ${entry.batch}, ${entry.worker}`),
    entry.state === "undone" && entriesOf(entry.item).length > 1 && itemLink(entry, "quiet", "what was taken back"),
  ];
}

// Links to the items that it was made from, back to the first step or to a group.
function originLinks({ item, origins }) {
  if (origins.length > 1) return [link(itemsHash({ into: item }), "", count(origins.length, "item"))];
  const [earlier] = origins.length ? entriesOf(origins[0]) : [];
  return earlier ? [itemLink(earlier, "", `${earlier.name} (step ${earlier.step.name})`), ...originLinks(earlier)] : [];
}

function drawDetail({ title, lines }, words) {
  const [first, rest] = [lines.slice(0, FIRST_DETAIL_LINES), lines.slice(FIRST_DETAIL_LINES)];
  const more = () => highlighted(rest.join("\n"), words);
  const isWanted = rest.some((line) => words?.test(line));
  const ending = rest.length && ["\n", isWanted ? more() : revealing(count(rest.length, "more line"), "more", more)];
  const text = make("pre", "", highlighted(first.join("\n"), words), ending);
  return make("div", "detail", make("span", "quiet", title), text);
}

function drawAbout(entry, look) {
  const chain = originLinks(entry).map((each, index) => [index ? ", from " : "Made from ", each]);
  return [
    chain.length && make("p", "note quiet", make("span", "", chain)),
    entry.details.map((detail) => drawDetail(detail, look.words)),
  ];
}

const blockClass = (entry) => (entry.isPast ? "diff past" : "diff");

function drawWithoutDiffs(entry, look) {
  const name = itemLink(entry, "name", highlighted(entry.name, look.words));
  return make("div", blockClass(entry), make("div", "title", name, drawProvenance(entry)), drawAbout(entry, look));
}

// An item's first file has what is known of the item.
function drawFile(entry, diff, isFirst, look) {
  const heading = [
    link(itemsHash({ file: diff.path }), "name", highlighted(diff.title, look.words)),
    tags(diff.tags),
    !diff.title.includes(entry.name) && itemLink(entry, "quiet", "for ", highlighted(entry.name, look.words)),
    drawProvenance(entry),
    amounts(diff.added, diff.removed),
  ];
  const ofEntry = look.marks.get(entry) ?? [];
  const marks = ofEntry.filter((mark) => mark.diff === diff);
  const isCurrent = look.current?.diff === diff;
  const isWanted = marks.length > 0 || !ofEntry.length || (isFirst && entry.details.length > 0);
  const content = () => [isFirst && drawAbout(entry, look), drawLines(entry, diff, marks, look)];
  const element = folding(blockClass(entry), heading, content, isCurrent || (isWanted && look.room > 0));
  const isAboutFile = (mark) => !mark.lines.length;
  element.firstChild.classList.toggle("marked", marks.some(isAboutFile));
  element.firstChild.classList.toggle("current", isCurrent && isAboutFile(look.current));
  return element;
}

function drawEntry(entry, look) {
  const diffs = fileDiffs(entry).filter((diff) => !look.file || diff.path === look.file);
  return diffs.length ? diffs.map((diff, index) => drawFile(entry, diff, !index, look)) : drawWithoutDiffs(entry, look);
}
