"""How much of the source one item passes through: the files whose functions run from its batch's start to its landing.

It uses only the public interface, so it can measure any commit: python -m benchmarks.one_item
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import orchestrator
from tests.support.project import MODEL, REPLACE, each, replace_old
from tests.support.server import ModelServer

PACKAGE = str(Path(orchestrator.__file__).parent) + os.sep
WORKERS = {"script": {"script": REPLACE}, "sub-agent": {"instructions": "Do it.", "models": {"worker": MODEL}}}


def files_of_second_item(keys):
    """The first batch pays for what is done once, such as opening the model."""
    files = set()

    def note_call(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(PACKAGE):
            files.add(frame.f_code.co_filename.removeprefix(PACKAGE))

    def switch(event):
        if event.kind == "batch":
            sys.setprofile(note_call if event.batch == 1 else None)

    with tempfile.TemporaryDirectory() as folder:
        for name in "ab":
            Path(folder, f"{name}.txt").write_text("old\n")
        recipe = {"task": "Replace.", "items": {"files": "*.txt"}, "batch": {"size": 1, "concurrency": 1}, **keys}
        run = orchestrator.run(recipe, root=folder, runs_dir=f"{folder}/runs", use_cache=False, on_event=switch)
        assert run.status().items.done == 2
    return {name for name in files if not name.startswith("api/")}


def main():
    sources = list(Path(PACKAGE).rglob("*.py"))
    lines = [line for file in sources for line in file.read_text().splitlines()]
    print(f"Source: {len(sources)} files, {len(lines):,} lines")
    with ModelServer(each(replace_old)) as server, tempfile.TemporaryDirectory() as home:
        os.environ |= server.env | {f"XDG_{kind}_HOME": home for kind in ("CACHE", "STATE", "DATA")}
        for worker, keys in WORKERS.items():
            files = files_of_second_item(keys)
            packages = Counter(name.partition("/")[0] for name in files)
            print(f"By {worker}: {len(files)} files ({', '.join(f'{n} {name}' for name, n in packages.most_common())})")
            if "--list" in sys.argv:
                print(" ", *sorted(files))


if __name__ == "__main__":
    main()
