"""How long a large run's report takes to write, and to use in headless Chromium.

python -m benchmarks.report [--files N] [--rows N] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.large_files import Bench
from tests.report.browser import SETTLED, Browser, find_browser

REPEATS = 3
FILLER = "".join(f"value_{n} = compute(value_{n - 1}, limit={n})\n" for n in range(1, 20))
EDIT = 'def transform(item):\n    return item.text.replace(".warn(", ".warning(").replace("xrange", "range")\n'
LABEL = 'def transform(item):\n    return {"topic": f"topic {int(item.id) % 150}"}\n'
QUESTION = "how can I find out why my new card has not come and what it would cost to send one more"


def files(project, count):
    for n in range(count):
        lines = (f"log.warn(name_{n})", f"steps = xrange(size_{n})", f"log.warn(other_{n})")
        project[f"pkg{n % 50}/file{n}.py"] = "".join(f"{line}\n{FILLER}" for line in lines)
    project.recipe(items={"files": "pkg*/*.py"}, script=EDIT)
    return {"a pattern": "pattern=' + patterns.at(-1).id + '", "a search": "q=size_777"}


def rows(project, count):
    words = QUESTION.split()
    texts = (" ".join(words[(n * step) % len(words)] for step in range(1, 16)) for n in range(count))
    project["rows.csv"] = "text\n" + "".join(f"{text} case{n}\n" for n, text in enumerate(texts))
    schema = {"type": "object", "properties": {"topic": {"enum": [f"topic {n}" for n in range(150)]}}}
    project.recipe(items={"rows": "rows.csv"}, output={"path": "out.csv", "schema": schema}, script=LABEL)
    return {"a label": "result.topic=topic+7", "a search": "q=case777", "sorting by text": "sort=given.text"}


def timed(action, *arguments):
    start = time.monotonic()
    action(*arguments)
    return time.monotonic() - start


def measure(folder, fill, count, browser):
    bench, page = Bench(folder, str(Path(sys.executable).with_name("orchestrator"))), folder / "report.html"
    queries = fill(bench.project, count)
    assert bench.start([sys.executable, "-m", "orchestrator", "run", bench.project.recipe_file, "--yes"]).wait() == 0
    used = bench.measure("report", "--output", page)
    print(f"{count:,} {fill.__name__}: {used['cpu_s']} s of CPU, {used['peak_mb']} MB of memory")
    print(f"  the file has {page.stat().st_size / 1e6:.0f} MB")
    print(f"  opening it: {median(timed(browser.open, page) for _ in range(REPEATS)):.2f} s")
    for what, query in queries.items():
        times = []
        for _ in range(REPEATS):
            browser.open(page)
            times.append(timed(browser.value, f"location.hash = '#items?{query}'; {SETTLED}"))
            assert browser.texts("#view :is(.line, tbody tr)") and not browser.problems()
        print(f"  {what}: {median(times):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the runs and their reports.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-") as temporary:
        folder, browser = options.keep or Path(temporary), Browser(find_browser(), Path(temporary, "profile"))
        try:
            for fill, count in ((files, options.files), (rows, options.rows)):
                measure(folder.resolve() / fill.__name__, fill, count, browser)
        finally:
            browser.close()


if __name__ == "__main__":
    main()
