"""The share of BANKING77 that a run with a student asks about, and what it costs.

python -m benchmarks.labels.command DATA [--repeats N]
"""

import argparse
import json
import random
from pathlib import Path
from statistics import mean

from benchmarks.labels import job
from benchmarks.labels.data import load
from benchmarks.speed.cost import ask, block
from benchmarks.speed.table import markdown
from tests.support.server import ModelServer

CASES = [("gold", 0.98), ("gold", 0.95), ("recorded", 0.95)]


def one_call_each(dataset):
    """The same briefing and schema, marked for the provider's cache, with one row to a request."""
    answers, briefing = iter(dataset.teacher), f"{job.TASK}\n{job.instructions_for(dataset.teacher)}"
    with ModelServer(lambda seen: json.dumps({"label": next(answers)}, separators=(",", ":"))) as server:
        schema = job.schema_of(dataset.teacher)
        for text in dataset.texts:
            ask(server, [block(text)], schema, briefing)
    print(f"{dataset.name}: one call a row reads {server.requests[-1].usage.cache_read:,} tokens from the cache")
    return job.bill(server)


def line(dataset, agreement, is_shuffled, repeats, baseline):
    outcomes, count = [], len(dataset.texts)
    for seed in range(repeats):
        order = random.Random(seed).sample(range(count), count) if is_shuffled else range(count)
        texts, teacher = [dataset.texts[n] for n in order], [dataset.teacher[n] for n in order]
        outcomes.append(job.label(texts, teacher, student=True, agreement=agreement))
    usd = mean(each.usd for each in outcomes)
    return [
        dataset.name,
        f"{agreement:g}",
        "shuffled" if is_shuffled else "as in the files",
        ", ".join(f"{each.asked / count:.1%}" for each in outcomes),
        f"{min(each.agreeing for each in outcomes) / count:.1%}",
        f"${usd:.2f}",
        f"{usd / baseline:.2f} of ${baseline:.2f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with train.csv, test.csv and recorded.csv")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    datasets = load(options.data)
    baselines = {name: one_call_each(dataset) for name, dataset in datasets.items()}
    print(markdown(["Teacher", "Promise", "Order", "Rows asked", "Least agreement", "Cost", "Of one call a row"], []))
    for name, agreement in CASES:
        for is_shuffled in (False, True):
            cells = line(datasets[name], agreement, is_shuffled, options.repeats, baselines[name])
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
