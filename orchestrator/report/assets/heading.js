// What stands above a list of items: its title, the filters in force, the choices that narrow it, and remarks.

const stepsOf = (list) => [...new Set(list.map((entry) => entry.step))];

// It counts as the overview does, so outdated items are named apart.
function amountText(list, withFiles) {
  const present = list.filter((entry) => !entry.isOutdated);
  const items = countItems(present);
  const rows =
    present.every((entry) => entry.step.has_records) && present.filter((entry) => entry.result.length).length;
  const outdated = OUTDATED.map((state) => [state, countItems(list.filter((entry) => entry.state === state))]);
  const inPlace = list.filter((entry) => entry.state !== TAKEN_BACK);
  const files = countFiles(inPlace);
  const parts = [
    (items || !list.length) && (rows ? `${count(rows, "row")} from ` : "") + count(items, "item"),
    ...outdated.map(([state, times]) => times && count(times, `${state} item`)),
    withFiles && files && files !== items && `changes to ${count(files, "file")}`,
  ];
  return parts.filter(Boolean).join(", ");
}

function titleOf(address, pattern, batch) {
  if (pattern) return patternName(pattern);
  if (address.query.has("item")) return nameOf(address.get("item"));
  const whole = document.querySelector("nav [href='#items']").textContent;
  return address.get("file") || address.get("name") || (batch ? `Batch ${batch.number}` : whole);
}

function drawHeading(address, matches) {
  const [pattern, batch] = [patternOf(address), batches[address.get("batch") - 1]];
  const isWholePattern = pattern && matches.filters.length === 1;
  const amount = isWholePattern ? pattern.amount : amountText(matches.entries, !pattern && !address.query.has("file"));
  const neighbour = (offset, text) => {
    const other = patterns[pattern.number - 1 + offset];
    return other && link(itemsHash({ pattern: other.id }), "", text);
  };
  return [
    make("h1", "", titleOf(address, pattern, batch), " ", make("small", "", amount)),
    pattern && make("p", "facts", neighbour(-1, "← Previous pattern"), neighbour(1, "Next pattern →")),
    batch && drawBatchFacts(batch),
  ];
}

function drawChips(address, matches) {
  const chips = matches.filters.map(({ key, text }) => chip(address, key, text));
  if (address.query.has("past")) chips.push(chip(address, "past", "with work that is taken back or outdated"));
  return [chips, chips.length > 1 && link("#items", "", "Clear all")];
}

// Columns are offered once it is clear which step's they are.
function columnsOnOffer(address, matches) {
  const present = steps.length > 1 ? stepsOf(matches.entries) : steps;
  const step = present.length === 1 ? present[0] : steps.find(({ name }) => name === address.get("step"));
  const columns = step ? columnsWithFewValues(step) : [];
  return ["result", "given"].flatMap((side) => columns.filter((column) => column.side === side));
}

function drawChoosers(address, matches) {
  const draw = (key, title, counts) => {
    const values = valuesFor(key);
    const narrows = counts.size > 1 || matches.entries.some((entry) => !values(entry).length);
    return (address.query.has(key) || (counts.size > 0 && narrows)) && chooser(address, key, title, counts);
  };
  // Among many labels, the order of the alphabet finds one sooner.
  const alphabetical = (counts) => new Map([...counts].sort(([one], [two]) => COLLATOR.compare(one, two)));
  return [
    Object.keys(CHOICES).map((key) => draw(key, key, matches.counts(key))),
    columnsOnOffer(address, matches).map(({ key, name }) =>
      draw(key, valueName(name), alphabetical(matches.counts(key))),
    ),
  ];
}

const remark = (...children) => make("p", "quiet", children);

function drawWiderSearch(address, matches) {
  if (!address.query.has("q") || matches.filters.length < 2) return null;
  const [wider, shown] = [itemsHash({ q: address.get("q") }), new Set(matches.entries)];
  const more = new Matches(new Address(wider)).entries.filter((entry) => !shown.has(entry)).length;
  return more && remark(link(wider, "", `The search finds ${number(more)} more without the other filters.`));
}

function drawPromise({ name, promise }) {
  return promise && remark(link("#agreement", "", name ? `Agreement (step ${name})` : "Agreement"), `: ${promise}.`);
}

function drawRemarks(address, matches) {
  const { entries: found, filters, hidden } = matches;
  const offer = `Also show the work that is taken back or outdated (${number(hidden)})`;
  const full = `The report is full, so it lacks the lines or long texts of ${count(run.abridged, "item")}.`;
  return [
    !found.length && make("p", "warning", filters.length ? "Nothing matches." : "The run has no items."),
    drawWiderSearch(address, matches),
    hidden && remark(link(address.with({ past: 1 }), "", offer)),
    run.abridged && make("p", "warning", full, " A search does not find those."),
    stepsOf(found).map(drawPromise),
  ];
}
