// The lines of one diff.

const LINE_KINDS = { "+": "added", "-": "removed", "\\": "remark", " ": "" };
const CONTEXT_LINES = 3;
const LONGEST_PIECE = 600;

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

// The indexes of these lines and of those around them.
function withContext(diff, indexes) {
  const near = new Set(indexes);
  for (const start of indexes) {
    for (const direction of [-1, 1]) {
      for (let distance = 1; distance <= CONTEXT_LINES; distance++) {
        const index = start + direction * distance;
        // A remark stands between two sections, whose lines are far apart in the file.
        if (!diff.lines[index] || isRemark(diff.lines[index])) break;
        near.add(index);
      }
    }
  }
  return near;
}

// Among several items, a diff with marks shows only what the reader is after.
function linesToShow(diff, marked, look) {
  if (look.isWhole || !marked.size) return new Set(diff.lines.keys());
  return withContext(diff, [...marked, ...(look.words ? linesWithWords(diff, look.words) : [])]);
}

function drawLines(entry, diff, marks, look) {
  const marked = new Set(marks.flatMap((mark) => mark.lines));
  const current = new Set(look.current?.diff === diff ? look.current.lines : []);
  const draw = (index) => {
    const line = diff.lines[index];
    const element = drawLine(line, look.words, itemsHash({ batch: entry.batch, file: diff.path, line: lineKey(line) }));
    element.classList.toggle("marked", marked.has(index));
    element.classList.toggle("current", current.has(index));
    return element;
  };
  const shown = linesToShow(diff, marked, look);
  look.room -= shown.size;
  const stretches = runsOf([...diff.lines.keys()], (index) => shown.has(index)).map((stretch) =>
    shown.has(stretch[0]) || stretch.length <= CONTEXT_LINES
      ? stretch.map(draw)
      : revealing(`Show ${count(stretch.length, "more line")} of this diff`, "gap", () => stretch.map(draw)),
  );
  return make("div", "lines", stretches);
}
