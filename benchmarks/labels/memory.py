"""The peak memory of a run with a student, on BANKING77's short questions, repeated with a ticket number.

python -m benchmarks.labels.memory DATA [--rows N] [--agreement A]
"""

import argparse
from itertools import cycle, islice
from pathlib import Path

from benchmarks.labels import job
from benchmarks.labels.data import load

MOST_WORDS = 8


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with train.csv, test.csv and recorded.csv")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--agreement", type=float, default=0.99)
    options = parser.parse_args()
    dataset, count = load(options.data)["gold"], options.rows
    # Encoding takes most of the time, and goes by the length of the text.
    short = [row for row in zip(dataset.texts, dataset.teacher, strict=True) if len(row[0].split()) <= MOST_WORDS]
    rows = list(islice(cycle(short), count))
    # The number makes each row differ from all the others, so that no answer is shared.
    texts = [f"{text} {n // len(short)}" for n, (text, _) in enumerate(rows)]
    found = job.label(texts, [label for _, label in rows], student=True, agreement=options.agreement)
    print(
        f"{count:,} rows: peak {found.used.peak_mb:.0f} MB, {found.used.seconds / 60:.0f} min, "
        f"{found.used.cpu / 60:.0f} min of CPU, {found.asked / count:.1%} asked, {found.agreeing / count:.1%} agree"
    )


if __name__ == "__main__":
    main()
