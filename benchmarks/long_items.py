"""Plants records across every page break of a long PDF, and counts those that a run loses or doubles.

python -m benchmarks.long_items [--pages 500] [--context 48000 8000] [--seed 1] [--kills 20]
"""

import argparse
import random
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.support.planted import RECORDS, as_pdf, careful, finding, naive, plant, rewording
from tests.support.project import Project, items_in
from tests.support.server import CutOff, ModelServer

MOST_RECORDS = 40


def terse(seen):
    """A model that cannot write many records at once."""
    return CutOff() if len(naive(seen)) > MOST_RECORDS else finding(naive)(seen)


MODELS = {"naive": finding(naive), "careful": finding(careful), "rewording": finding(rewording), "terse": terse}


def measure(pdf, records, model, context, kills, chance):
    with tempfile.TemporaryDirectory() as folder, ModelServer(MODELS[model]) as server:
        project = Project(Path(folder))
        project.env |= server.env | {"XDG_CACHE_HOME": f"{folder}/cache", "XDG_DATA_HOME": f"{folder}/data"}
        project["manual.pdf"] = pdf
        output = {"path": "out.jsonl", "schema": RECORDS, "each": "records"}
        project.agent_recipe(
            task="List the faults.", items={"files": "*.pdf"}, output=output, budget={"context_tokens": context}
        )
        started, killed = time.monotonic(), 0
        project.run(*(["--budget-tokens", 3 * context] if kills else []), code=3 if kills else 0)
        if kills:
            resume = ("resume", "--yes", "--budget-tokens", 10**9)
            while project.cli(*resume, die_at=chance.randint(6, 16) if killed < kills else None, code=None).code:
                killed += 1
                assert killed <= kills, "it does not finish"
        seconds, found = time.monotonic() - started, [row["code"] for row in project.results()]
        with closing(sqlite3.connect(project.ledger_file())) as ledger:
            answered = ledger.execute("SELECT sent FROM transcripts WHERE reply IS NOT NULL").fetchall()
    wanted = [record["code"] for record in records]
    overlaps = sum(item.attributes.get("piece") == "its start" for seen in server.requests for item in items_in(seen))
    print(
        f"| {model} | {context:,} | {killed} | {(Counter(wanted) - Counter(found)).total()} "
        f"| {(Counter(found) - Counter(wanted)).total()} | {'yes' if found == wanted else 'no'} "
        f"| {len(server.requests)} | {overlaps} | {len(answered) - len(set(answered))} "
        f"| {max(seen.usage.prompt for seen in server.requests):,} "
        f"| {sum(seen.usage.prompt for seen in server.requests):,} | {seconds:.0f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=500)
    parser.add_argument("--context", type=int, nargs="+", default=[48_000, 8_000])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    document, chance = plant(options.seed, options.pages), random.Random(options.seed)
    pdf = as_pdf(document.pages)
    repeats = len(document.records) - len({record["code"] for record in document.records})
    print(f"{len(document.pages)} pages, {len(document.text):,} bytes of text, ", end="")
    print(f"{len(document.records):,} records, of which {repeats:,} repeat the one before.\n")
    print("| Model | Context | Kills | Lost | Doubled | In order | Requests | For overlaps | Answered twice ", end="")
    print("| Largest prompt | All prompts | Seconds |\n" + "|---" * 12 + "|")
    for context in options.context:
        for model in MODELS:
            measure(pdf, document.records, model, context, 0, chance)
    measure(pdf, document.records, "rewording", options.context[-1], options.kills, chance)


if __name__ == "__main__":
    main()
