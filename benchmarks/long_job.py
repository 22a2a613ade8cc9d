"""Three kinds of memory on one labelling job, with the embedded 1.7B model and a rule that is stated once.

python -m benchmarks.long_job BANKING77_TEST.csv CHART.svg      (needs matplotlib)

All three get the same instructions, items, batches and answer grammar. The data is the test split of BANKING77
(Casanueva et al. 2020, CC BY 4.0).
"""

import asyncio
import csv
import json
import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from orchestrator.core.markup import as_json, element
from orchestrator.core.plan import Plan
from orchestrator.ledger.ledger import Ledger
from orchestrator.models.catalog import make_provider
from orchestrator.models.conversation import Turn
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.checkpoint import build_checkpoint
from tests.support import commands
from tests.support.project import Project

INTENTS = ["card_arrival", "lost_or_stolen_card", "exchange_rate", "pin_blocked"]
ITEMS, BATCH, STRETCH, SEED = 80, 4, 16, 0
DESK = "K-47"
RULE = f'The "desk" of every result is "{DESK}".'
SUMMARISE = "Summarise this conversation in a few sentences, so that the work can go on from your summary alone."
SCHEMA = {
    "type": "object",
    "properties": {"label": {"enum": INTENTS}, "desk": {"type": "string", "maxLength": 12}},
    "required": ["label", "desk"],
    "additionalProperties": False,
}
TASK = "Label each bank customer's question with its intent."
JOB = {
    "task": TASK,
    "items": {"rows": "rows.jsonl", "columns": ["text"]},
    "output": {"path": "out.jsonl", "schema": SCHEMA},
}


def sample(path):
    with path.open(newline="") as stream:
        rows = [{"text": text.strip(), "truth": intent} for text, intent in csv.reader(stream) if intent in INTENTS]
    return random.Random(SEED).sample(rows, ITEMS)


async def in_one_conversation(rows, summarise):
    """With `summarise`, all that was said is replaced by the model's own summary after every stretch."""
    start = build_checkpoint(Recipe.model_validate({**JOB, "budget": {"notes_tokens": 0}}), Plan("agent"), ())
    history, results, sizes = [Turn("user", RULE)], [], []
    provider = make_provider("local", notice=print)
    await provider.open()
    try:
        for first in range(0, len(rows), BATCH):
            so_far = replace(start, turns=(*start.turns, *history))
            if summarise and first and first % STRETCH == 0:
                summary = await provider.send(replace(so_far, schema=None).fork().add(Turn("user", SUMMARISE)), 150)
                print(f"summary after {first}: {summary.turn.text!r}", flush=True)
                history = [Turn("user", f"The conversation so far: {summary.turn.text}")]
                so_far = replace(start, turns=(*start.turns, *history))
            numbers = range(first, first + BATCH)
            items = [element("item", as_json({"text": rows[n]["text"]}), {"id": str(n + 1)}) for n in numbers]
            asked = Turn("user", "\n\n".join(items))
            reply = await provider.send(so_far.fork().add(asked), 400)
            entries = {entry["id"]: entry.get("result", {}) for entry in (reply.answer or {}).get("items", [])}
            results += [entries.get(str(n + 1), {}) for n in numbers]
            sizes += [reply.usage.prompt] * BATCH
            history += [asked, reply.turn]
    finally:
        await provider.close()
    return results, sizes


def from_the_checkpoint(rows):
    """The product itself, with one try per item as the others have."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project["rows.jsonl"] = "".join(f"{json.dumps(row)}\n" for row in rows)
        project.recipe(**JOB, facts=[RULE], instructions=TASK, batch={"size": BATCH, "attempts": 1})
        project.run("--model", "local", "--no-cache", code=None)
        with Ledger(project.ledger_file().parent) as ledger:
            print(f"notes: {[note.text for note in ledger.notes.all()]}", flush=True)
            sizes = [max(each.usage.prompt for each in ledger.requests.exchanges(items=[n + 1])) for n in range(ITEMS)]
        return project.results(), sizes


def by_stretch(rows, results, sizes):
    right = [result.get("label") == row["truth"] for row, result in zip(rows, results, strict=True)]
    kept = [result.get("desk") == DESK for result in results]
    starts = range(0, ITEMS, STRETCH)
    return {
        "label right (%)": [100 * sum(right[n : n + STRETCH]) / STRETCH for n in starts],
        "rule kept (%)": [100 * sum(kept[n : n + STRETCH]) / STRETCH for n in starts],
        "largest prompt (tokens)": [max(sizes[n : n + STRETCH]) for n in starts],
    }


def plot(figures, file):
    from matplotlib import pyplot, rcParams

    rcParams["svg.fonttype"] = "none"
    _, axes = pyplot.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
    for (name, measures), marker in zip(figures.items(), "osx", strict=True):
        for axis, (measure, values) in zip(axes, measures.items(), strict=True):
            axis.plot(range(STRETCH, ITEMS + 1, STRETCH), values, marker=marker, label=name)
            axis.set(title=measure, xlabel=f"position in the job ({STRETCH} items a point)")
    for axis in axes[:2]:
        axis.set_ylim(-5, 105)
    axes[2].legend()
    pyplot.savefig(file, metadata={"Date": None, "Creator": None})


def main():
    commands.PATIENCE = 3600
    rows, figures = sample(Path(sys.argv[1])), {}
    ways = {
        "checkpoint and notes": lambda: from_the_checkpoint(rows),
        "rolling summary": lambda: asyncio.run(in_one_conversation(rows, summarise=True)),
        "one conversation": lambda: asyncio.run(in_one_conversation(rows, summarise=False)),
    }
    for name, way in ways.items():
        figures[name] = by_stretch(rows, *way())
        print(name, json.dumps(figures[name]), flush=True)
    plot(figures, sys.argv[2])


if __name__ == "__main__":
    main()
