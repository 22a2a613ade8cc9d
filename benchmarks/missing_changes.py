"""What it costs `status` to hold the ledger against the files.

python -m benchmarks.missing_changes [--files 10000] [--runs 3]
"""

import argparse
import json
import statistics

from benchmarks.speed import ours
from benchmarks.speed.files import text_of, write_job
from benchmarks.speed.place import fresh_place


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with fresh_place() as place:
        files = write_job(place.work, options.files)
        place.measure(ours.RUN)

        def measure(name, *arguments):
            runs = [place.measure([ours.COMMAND, *arguments]) for _ in range(options.runs)]
            print(f"{name}: {statistics.median(used.cpu for used in runs):.1f} s", flush=True)
            return runs[-1].out

        measure("not read", "runs")
        for name, call, edit, missing in (
            ("as the run wrote them", "warning", "", 0),
            ("all reset", "warn", "", options.files),
            ("all edited since", "warning", "edited\n", 0),
        ):
            for number, file in enumerate(files):
                file.write_text(text_of(number, call) + edit)
            assert len(json.loads(measure(name, "status", "--json"))["missing"]) == missing


if __name__ == "__main__":
    main()
