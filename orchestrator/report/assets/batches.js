// The batches as a table, and the facts of one.

const BATCH_CHOICES = {
  step: (batch) => [steps[batch.step].name],
  worker: (batch) => [batch.worker],
  tag: (batch) => batch.tags,
  flag: (batch) => (batch.flag ? [batch.flag] : []),
};

function batchColumns() {
  const figure = (key, title) => ({ key, title, className: "figure", draw: (batch) => number(batch[key]) });
  const isPaid = batches.some((batch) => batch.requests);
  return [
    steps[0].name && { key: "step", title: "Step", draw: (batch) => steps[batch.step].name },
    { key: "worker", title: "Worker", draw: (batch) => batch.worker },
    figure("items", "Items"),
    batches.some((batch) => batch.added + batch.removed) && {
      ...figure("added", "Lines"),
      draw: (batch) => amounts(batch.added, batch.removed),
    },
    ...(isPaid ? [figure("requests", "Requests"), figure("tokens", "Tokens"), figure("peak", "Largest request")] : []),
    batches.some((batch) => batch.usd) && { ...figure("usd", "Cost"), draw: (batch) => batch.cost },
  ].filter(Boolean);
}

function drawBatches(address) {
  const choices = Object.entries(BATCH_CHOICES);
  const passing = (except) =>
    batches.filter((batch) =>
      choices.every(
        ([key, values]) => key === except || !address.query.has(key) || values(batch).includes(address.get(key)),
      ),
    );
  const choosers = choices.map(([key, values]) => {
    const counts = tally(passing(key), values);
    return (address.query.has(key) || counts.size > (key === "tag" ? 0 : 1)) && chooser(address, key, key, counts);
  });
  const columns = batchColumns();
  const found = sorted(address, passing(), (key) => run.fields.BatchRow.includes(key) && ((batch) => batch[key]));
  const draw = (shown) =>
    table(
      "batches",
      [
        make("th", "", "Batch"),
        columns.map((each) => sortingHeader(address, each.key, each.title, each.className)),
        make("td"),
      ],
      shown.map((batch) => {
        const name = make("th", "", link(itemsHash({ batch: batch.number }), "", `Batch ${batch.number}`));
        const cells = columns.map((each) => cell(each.title, each.className, each.draw(batch)));
        return make("tr", "", name, cells, make("td", "by", tags(batch.tags)));
      }),
    );
  const amount =
    found.length < batches.length ? `${number(found.length)} of ${number(batches.length)}` : number(found.length);
  return [
    make("h1", "", "Batches ", make("small", "", amount)),
    make("div", "tools", choosers),
    paged(address, found, draw),
  ];
}

function drawBatchFacts(batch) {
  const cost = batch.requests && `${batch.cost}, ${count(batch.requests, "request")}, ${count(batch.tokens, "token")}`;
  const other = (offset) => {
    const { number } = batches[batch.number - 1 + offset] ?? {};
    return number && link(itemsHash({ batch: number }), "", offset < 0 ? `← Batch ${number}` : `Batch ${number} →`);
  };
  const facts = `${count(batch.items, "item")} by the ${batch.worker}; ${cost || "no requests"}`;
  return [
    make("p", "facts", make("span", "quiet", facts), tags(batch.tags), other(-1), other(1)),
    batch.flag && make("p", "warning", `Flagged: ${batch.flag}. `, link("#flagged", "", "Both answers and the script")),
  ];
}
