"""Labels rows through a server that spoils a share of its replies. Each row must end right, or be named as failed.

python -m benchmarks.spoiled [--rows 10000] [--share 0.3] [--seed 0] [--model compatible/test]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support.project import MODEL
from tests.support.spoiling import SPOILINGS, measure


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--share", type=float, default=0.3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", default=MODEL, help="Its prefix picks the protocol. The server is always local.")
    options, started = parser.parse_args(), time.monotonic()
    if not options.model.startswith(("anthropic/", "openai/", "compatible/")):
        parser.error("--model must start with anthropic/, openai/ or compatible/")
    with tempfile.TemporaryDirectory() as folder:
        outcome = measure(Path(folder), options.rows, options.share, options.seed, options.model)
    replies = outcome.kinds.total()
    spoiled = replies - outcome.kinds[None]
    print(f"{spoiled:,} of {replies:,} replies spoiled ({spoiled / replies:.0%}):")
    for kind in SPOILINGS:
        print(f"{outcome.kinds[kind]:8,}  {kind}")
    print(f"{options.rows:,} rows, exit {outcome.exit_code}, {time.monotonic() - started:.0f} s:")
    for verdict in ("right", "named as failed", "wrong", "unfinished"):
        print(f"{outcome.rows[verdict]:8,}  {verdict}")
    for reason, count in outcome.reasons.most_common():
        print(f"{count:8,}  failed with: {reason}")
    return int(not outcome.kept_its_promise)


if __name__ == "__main__":
    sys.exit(main())
