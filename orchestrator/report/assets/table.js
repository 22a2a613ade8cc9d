// The entries of a step with results, as a table.

const LONGEST_CELL = 240;

function drawValues(entry, column, look) {
  const rewritten = column.side === "result" && entry.diffs.find((diff) => !diff.path && diff.title === column.name);
  if (rewritten) return make("div", "lines", rewritten.lines.map((line) => drawLine(line, look.words)));
  const hasFew = columnsWithFewValues(entry.step).includes(column);
  return valuesOf(cellOf(entry, column)).map((value, index) => {
    const text = excerpt(value, look.words, look.isWhole ? Infinity : LONGEST_CELL);
    const filter = { ...stepFilter(entry.step), [column.key]: value };
    return [index && ", ", hasFew && value ? link(itemsHash(filter), "", text) : text];
  });
}

function resultCells(entry, columns, look) {
  if (entry.result.length) return columns.map((column) => cell(column.name, "result", drawValues(entry, column, look)));
  const error = entry.reason && excerpt(entry.details[0].lines.join("\n"), look.words, LONGEST_CELL);
  const text = error || (entry.step.has_records && entry.state === "done" && "Its list is empty.");
  return Object.assign(cell("result", error ? "failed" : "quiet", text), { colSpan: columns.length || 1 });
}

function drawTable(address, list, look) {
  const { step } = list[0];
  const [given, result] = ["given", "result"].map((side) => step.columns.filter((column) => column.side === side));
  const header = (column) => sortingHeader(address, column.key, column.name, column.side);
  const headers = [
    make("th", "", step.name ? `Step ${step.name}` : "Item"),
    given.map(header),
    result.length ? result.map(header) : make("th", "result", "result"),
    make("th", "", "By"),
  ];
  const rows = list.map((entry) => {
    const name = make("th", "", link(itemsHash({ item: entry.item }), "", highlighted(shortName(entry), look.words)));
    name.scope = "row";
    const by = entry.batch && link(itemsHash({ batch: entry.batch }), "", `${entry.worker}, batch\u00a0${entry.batch}`);
    return make(
      "tr",
      entry.isPast ? "past" : "",
      name,
      given.map((column) => cell(column.name, "", drawValues(entry, column, look))),
      resultCells(entry, result, look),
      cell("By", "by", by, stateTags(entry)),
    );
  });
  return table(headers, rows);
}

// The table has the rest of the name in its own columns.
function shortName(entry) {
  const isInCells = entry.given.some((value) => value === entry.name || (entry.name.length >= 60 && value?.includes(entry.name)));
  return isInCells ? `item ${entry.item % run.stepSize}` : (/^row .*?(?= of )/.exec(entry.name)?.[0] ?? entry.name);
}
