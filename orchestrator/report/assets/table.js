// The entries of a step with results, as a table.

const LONG_CELL = 60;
const LONGEST_CELL = 240;
// With more columns of input than this, the results come first, where they need no scrolling.
const FEW_COLUMNS = 4;

function drawValues(entry, column, look) {
  const rewritten = column.side === "result" && entry.diffs.find((diff) => !diff.path && diff.title === column.name);
  if (rewritten)
    return make(
      "div",
      "lines",
      rewritten.lines.map((line) => drawLine(line, look.words)),
    );
  const hasFew = columnsWithFewValues(entry.step).includes(column);
  return valuesOf(cellOf(entry, column)).map((value, index) => {
    const text = excerpt(value, look.words, look.isWhole ? Infinity : LONGEST_CELL);
    const filter = { ...stepFilter(entry.step), [column.key]: value };
    return [index && ", ", hasFew && value ? link(itemsHash(filter), "", text) : text];
  });
}

function drawCell(entry, column, look) {
  const element = cell(valueName(column.name), column.side, drawValues(entry, column, look));
  element.classList.toggle("long", element.textContent.length > LONG_CELL);
  return element;
}

function resultCells(entry, columns, look) {
  if (entry.result.length) return columns.map((column) => drawCell(entry, column, look));
  const error = entry.reason && excerpt(entry.details[0].lines.join("\n"), look.words, LONGEST_CELL);
  const text = error || (entry.step.has_records && entry.state === "done" && "Its list is empty.");
  return Object.assign(cell("result", error ? "failed" : "quiet", text), { colSpan: columns.length || 1 });
}

function drawTable(address, list, look) {
  const { step } = list[0];
  const [given, result] = ["given", "result"].map((side) => step.columns.filter((column) => column.side === side));
  // The column of paths is the one of names.
  const named = list.every((entry) => entry.name === entry.given[0]) && given.shift();
  const header = (column) => sortingHeader(address, column.key, valueName(column.name), column.side);
  const inOrder = (...sides) => (given.length > FEW_COLUMNS ? sides.reverse() : sides);
  const headers = [
    named ? header(named) : make("th", "", "Item"),
    inOrder(given.map(header), result.length ? result.map(header) : make("th", "result", "result")),
    make("th", "", "By"),
  ];
  const rows = list.map((entry) => {
    const name = make("th", "", itemLink(entry, "", highlighted(named ? entry.name : shortName(entry), look.words)));
    name.scope = "row";
    const by = entry.batch && link(itemsHash({ batch: entry.batch }), "", `${entry.worker}, batch\u00a0${entry.batch}`);
    return make(
      "tr",
      entry.isPast ? "past" : "",
      name,
      inOrder(
        given.map((column) => drawCell(entry, column, look)),
        resultCells(entry, result, look),
      ),
      cell("By", "by", by, stateTags(entry)),
    );
  });
  return table("", headers, rows);
}

// The table's own columns have a list entry's text, and the path that a row came from.
function shortName(entry) {
  const { columns } = entry.step;
  if (columns[0]?.key === "given.item" && String(entry.given[0]).startsWith(entry.name))
    return `item ${entry.item % run.stepSize}`;
  const path = columns.find((column) => column.key === "given.path");
  return path ? entry.name.replace(` of ${cellOf(entry, path)}`, "") : entry.name;
}
