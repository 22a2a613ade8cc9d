// The run's records, as report/data.py wrote them, with the links between them.

const TAKEN_BACK = "taken back";
// A refresh or a new round of findings has put such an item out of the counts.
const OUTDATED = ["retired", "replaced"];

const run = JSON.parse(document.getElementById("run").textContent);

function records(kind, rows) {
  const fields = run.fields[kind];
  return rows.map((row) => {
    const record = {};
    fields.forEach((field, index) => (record[field] = row[index]));
    return record;
  });
}

function grouped(values, keyOf) {
  const groups = new Map();
  for (const value of values) {
    const key = keyOf(value);
    if (groups.has(key)) groups.get(key).push(value);
    else groups.set(key, [value]);
  }
  return groups;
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

// The others are of fields that a result rewrites.
const fileDiffs = (entry) => entry.diffs.filter((diff) => diff.path);

const steps = records("Step", run.steps).map((step) => {
  // A column's key is its name in an address.
  const columns = (side) =>
    records("Column", step[side]).map((column, index) => ({ ...column, side, index, key: `${side}.${column.name}` }));
  return { ...step, columns: [...columns("given"), ...columns("result")] };
});

const batches = records("BatchRow", run.batches);

const patterns = records("Pattern", run.patterns).map((pattern, index) => ({
  ...pattern,
  number: index + 1,
  itemSet: new Set(pattern.items),
  occurrences: grouped(records("Occurrence", pattern.occurrences), (occurrence) => occurrence.item),
}));

const entries = [...document.querySelectorAll("script.entries")].flatMap((part) =>
  records("Entry", JSON.parse(part.textContent)),
);
for (const entry of entries) {
  entry.step = steps[Math.floor(entry.item / run.stepSize)];
  entry.worker = batches[entry.batch - 1]?.worker;
  if (entry.diffs.length) entry.diffs = records("Diff", entry.diffs);
  if (entry.details.length) entry.details = records("Detail", entry.details);
  entry.isOutdated = OUTDATED.includes(entry.state);
  // An outdated item's changes to files stay in place, but its result has left the output.
  entry.isPast = entry.state === TAKEN_BACK || (entry.isOutdated && !fileDiffs(entry).length);
}
// An item's present state comes before its earlier work, and that the latest first.
entries.sort((one, two) => one.item - two.item || one.isPast - two.isPast || two.batch - one.batch);

function entriesOf(item) {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (entries[middle].item < item) low = middle + 1;
    else high = middle;
  }
  while (entries[high]?.item === item) high++;
  return entries.slice(low, high);
}

const countItems = (list) => new Set(list.map((entry) => entry.item)).size;

// As in views/changes.py, a file counts once, however often it was changed or renamed.
function countFiles(list) {
  const names = new Set();
  let files = 0;
  for (const { path, renamed_from } of [...list].sort((one, two) => one.batch - two.batch).flatMap(fileDiffs)) {
    if (!names.delete(renamed_from || path)) files++;
    names.add(path);
  }
  return files;
}

const madeFrom = (item) => entries.filter((entry) => entry.origins.includes(item));

const cellOf = (entry, column) => entry[column.side][column.index] ?? null;

const valuesOf = (cell) => (cell === null ? [] : Array.isArray(cell) ? cell : [cell]);

const isRemark = ([sign]) => sign === "\\";

const lineText = ([, , pieces]) => pieces.join("");
