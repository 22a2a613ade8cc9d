// Which entries an address asks for.

// A column with more values than this is free text, unless the schema lists them.
const MOST_VALUES = 300;
const LONGEST_VALUE = 100;

// The values that an entry has for each filter that offers a choice.
const CHOICES = {
  step: (entry) => [entry.step.name],
  state: (entry) => [entry.state],
  worker: (entry) => (entry.worker && !entry.isOutdated ? [entry.worker] : []),
  tag: (entry) => entry.tags,
};

function valuesFor(key) {
  if (Object.hasOwn(CHOICES, key)) return CHOICES[key];
  const columns = new Map(steps.map((step) => [step, step.columns.find((column) => column.key === key)]));
  if (![...columns.values()].some(Boolean)) return null;
  return (entry) => (columns.get(entry.step) ? valuesOf(cellOf(entry, columns.get(entry.step))) : []);
}

// Those of a step's columns that hold labels, or other short values that repeat.
function columnsWithFewValues(step) {
  return (step.fewValues ??= step.columns.filter((column) => {
    if (column.labels.length) return true;
    const seen = new Set();
    let total = 0;
    for (const entry of entries) {
      for (const value of entry.step === step && !entry.isPast ? valuesOf(cellOf(entry, column)) : []) {
        if (seen.add(value).size > MOST_VALUES || value.length > LONGEST_VALUE) return false;
        total++;
      }
    }
    return total > 0 && seen.size <= total / 2;
  }));
}

function wordsOf(address) {
  const text = address.get("q")?.trim();
  return text ? new RegExp(`(${text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")})`, "iu") : null;
}

function searchText(entry) {
  return (entry.text ??= [
    entry.name,
    ...entry.given.flat(),
    ...entry.result.flat(),
    ...entry.diffs.flatMap((diff) => [diff.title, diff.lines.map(lineText).join("\n")]),
    ...entry.details.map((detail) => detail.lines.join("\n")),
  ].join("\n"));
}

const patternOf = (address) => patterns.find((pattern) => pattern.id === address.get("pattern"));

const nameOf = (item) => entriesOf(Number(item))[0]?.name ?? `item ${item}`;

// Each gives the words for its chip, and the test that an entry must pass.
const FILTERS = {
  batch: (value) => [`batch ${value}`, (entry) => entry.batch === Number(value)],
  item: (value) => [nameOf(value), (entry) => entry.item === Number(value)],
  name: (value) => [value, (entry) => entry.name === value],
  file: (value) => [value, (entry) => entry.diffs.some((diff) => diff.path === value)],
  flag: (value) => [`flagged: ${value}`, (entry) => batches[entry.batch - 1]?.flag === value],
  reason: (value) => [`failed: ${run.reasons[value - 1] ?? value}`, (entry) => entry.reason === Number(value)],
  from: (value) => {
    const made = new Set(madeFrom(Number(value)).map((each) => each.item));
    return [`made from ${nameOf(value)}`, (entry) => made.has(entry.item)];
  },
  into: (value) => {
    const origins = new Set(entriesOf(Number(value)).flatMap((each) => each.origins));
    return [`went into ${nameOf(value)}`, (entry) => origins.has(entry.item)];
  },
  pattern: (_, address) => {
    const pattern = patternOf(address);
    if (!pattern) return ["a pattern that this report does not have", () => false];
    const values = pattern.column && valuesFor(`result.${pattern.column}`);
    // Of an item with several rows, only some may have the value.
    const hasValue = (entry) => !(values && entry.step.has_records) || values(entry).includes(pattern.value);
    return [
      `pattern ${pattern.number}`,
      (entry) => entry.state !== TAKEN_BACK && pattern.itemSet.has(entry.item) && hasValue(entry),
    ];
  },
  q: (value, address) => {
    const words = wordsOf(address);
    return [`“${value}”`, (entry) => !words || words.test(searchText(entry))];
  },
};

// These say how the entries are shown, and not which.
const NO_FILTERS = ["page", "at", "sort", "line", "past"];

function filtersOf(address) {
  const wanted = [...address.query].filter(([key]) => !NO_FILTERS.includes(key));
  return wanted.map(([key, value]) => {
    if (Object.hasOwn(FILTERS, key)) {
      const [text, test] = FILTERS[key](value, address);
      return { key, text, test };
    }
    const values = valuesFor(key);
    const text = `${key.replace(/^(given|result)\./, "")}: ${valueName(value)}`;
    return { key, text, test: (entry) => values?.(entry).includes(value) };
  });
}

class Matches {
  constructor(address) {
    this.filters = filtersOf(address);
    // One batch, item or pattern is shown whole. Otherwise work that is no longer in place has to be asked for.
    const isWhole = ["batch", "item", "name", "pattern", "past"].some((key) => address.query.has(key));
    this.withPast = isWhole || [TAKEN_BACK, ...OUTDATED].includes(address.get("state"));
    const passing = this.passing(this.filters);
    this.entries = passing.filter((entry) => this.withPast || !entry.isPast);
    this.hidden = passing.length - this.entries.length;
  }

  passing(filters) {
    return entries.filter((entry) => filters.every(({ test }) => test(entry)));
  }

  // How many rows or items each value of this filter would give, with the other filters as they are.
  counts(key) {
    const others = this.filters.filter((filter) => filter.key !== key);
    const isSet = others.length < this.filters.length;
    const rest = isSet ? this.passing(others).filter((entry) => this.withPast || !entry.isPast) : this.entries;
    // An item's rows share all but their cells.
    const isSameWork = (entry, before) => entry.item === before?.item && entry.batch === before.batch;
    const counted = Object.hasOwn(CHOICES, key) ? rest.filter((entry, n) => !isSameWork(entry, rest[n - 1])) : rest;
    return tally(counted, valuesFor(key));
  }
}
