// How often each label was given, over the rows that the output has now.

function drawCounts(step, column, rows) {
  const counts = tally(rows, valuesFor(column.key));
  const given = counts.size;
  for (const label of column.labels) if (!counts.has(label)) counts.set(label, 0);
  const [most] = counts.values();
  const labels = [...counts].map(([label, times]) => {
    const href = itemsHash({ ...stepFilter(step), [column.key]: label });
    const element = link(
      href,
      times ? "" : "quiet",
      make("span", "", valueName(label)),
      " ",
      make("span", "end", number(times)),
    );
    element.style.setProperty("--share", `${(100 * times) / (most || 1)}%`);
    return element;
  });
  const unused = counts.size > given ? `, and ${number(counts.size - given)} that no row has` : "";
  const about = `${count(given, "value")} in ${count(rows.length, "row")}${unused}`;
  const title = step.name ? `${column.name} (step ${step.name})` : column.name;
  return [make("h3", "", title, " ", make("small", "", about)), make("div", "labels", labels)];
}

function drawLabels() {
  const parts = steps.flatMap((step) => {
    const rows = entries.filter((entry) => entry.step === step && !entry.isPast && entry.result.length);
    const columns = rows.length ? columnsWithFewValues(step).filter((column) => column.side === "result") : [];
    return columns.flatMap((column) => drawCounts(step, column, rows));
  });
  return parts.length ? [make("h2", "", "Labels"), parts] : [];
}
