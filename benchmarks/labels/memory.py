"""The peak memory of a run with a student, on BANKING77's questions repeated with a ticket number.

python -m benchmarks.labels.memory DATA [--rows N]
"""

import argparse
from itertools import cycle, islice
from pathlib import Path

from benchmarks.labels import job
from benchmarks.labels.data import load


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with train.csv, test.csv and recorded.csv")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    dataset, count = load(options.data)["gold"], options.rows
    # The number makes each row differ from all the others, so that no answer is shared.
    texts = [f"{text} {n // len(dataset.texts)}" for n, text in enumerate(islice(cycle(dataset.texts), count))]
    found = job.label(texts, list(islice(cycle(dataset.teacher), count)), student=True, agreement=0.98)
    print(
        f"{count:,} rows: peak {found.used.peak_mb:.0f} MB, {found.used.seconds / 60:.0f} min, "
        f"{found.used.cpu / 60:.0f} min of CPU, {found.asked / count:.1%} asked, {found.agreeing / count:.1%} agree"
    )


if __name__ == "__main__":
    main()
