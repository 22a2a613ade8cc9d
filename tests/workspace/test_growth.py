"""Large files and files that many items change. Their time and memory are in benchmarks/large_files.py."""

import json
import random
import signal
import subprocess

import pytest

from orchestrator.core.hunks import WINDOW, hunks, size
from orchestrator.ledger.blobs import apply_delta, make_delta
from tests.safety.helpers import sql
from tests.support.project import Project, wait_for

TO_SHARED = """def transform(item):
    lines = open("index.md").readlines()
    lines.insert({place}, "%s %s\\n" % (item.path, "." * 190))
    return Change(files={{"index.md": "".join(lines)}})
"""
RENAME = "def transform(item):\n    return item.text.replace('\"colour\"', '\"shade\"')\n"


def share(project, items, place="len(lines)"):
    project.fill(items)
    project["index.md"] = "".join(f"entry {n}\n" for n in range(5000))
    project.recipe(script=TO_SHARED.format(place=place), writable=["index.md"], batch={"size": 1, "concurrency": 1})
    project.run()


@pytest.mark.parametrize("place", ["len(lines)", "int(item.id) * 1237 % len(lines)"])
def test_the_ledger_grows_with_the_changes_to_a_shared_file_and_gives_every_version_back(tmp_path, place):
    few, many = Project(tmp_path / "few"), Project(tmp_path / "many")
    share(few, 3, place)
    share(many, 20, place)
    assert many.ledger_file().stat().st_size - few.ledger_file().stat().st_size < len(few["index.md"])
    assert "+f015.txt" in many.cli("diff", "--batch", 15).out
    many.cli("rewind", "--to", 3)
    assert many["index.md"] == few["index.md"]


def test_a_damaged_delta_changes_no_file(project):
    share(project, 6)
    before = project.tree()
    sql(project, "UPDATE contents SET data = 'junk', base = hash WHERE version = 4")
    assert "damaged or missing" in project.cli("rewind", "--to", 0, code=2).err
    assert project.tree() == before


def test_a_delta_gives_the_bytes_back():
    rng = random.Random(1)
    for _ in range(500):
        old, new = (bytes(rng.choices(b"ab\n\r\0", k=rng.randrange(40))) for _ in range(2))
        assert apply_delta(old, make_delta(old, new)) == new
    line = b"x" * 10_000
    assert len(make_delta(line + line, line + b"y" + line)) < 50


@pytest.mark.parametrize("kinds", [3, 50, 10**9])
def test_hunks_stay_small_and_right_across_windows(kinds):
    rng = random.Random(kinds)
    old = [rng.randrange(kinds) for _ in range(5 * WINDOW)]
    new = list(old)
    for _ in range(100):
        place = rng.randrange(len(new))
        new[place : place + rng.randrange(3)] = [rng.randrange(kinds) for _ in range(rng.randrange(3))]
    rebuilt, found = list(old), hunks(old, new)
    for hunk in reversed(found):
        rebuilt[hunk.start : hunk.end] = new[hunk.new_start : hunk.new_end]
    assert rebuilt == new and size(found) <= 400


def pretty_json(project, records):
    rows = [{"id": n, "colour": f"c{n % 7}", "stock": n % 3} for n in range(records)]
    project["data.json"] = json.dumps(rows, indent=2) + "\n"
    project.recipe(items={"files": "data.json"}, script=RENAME)


def test_a_key_renamed_throughout_a_large_file_is_one_line_for_each_record(project):
    pretty_json(project, 15_000)
    before = project["data.json"]
    project.run()
    patch = project.cli("diff").raw
    assert patch.count(b"\n+ ") == patch.count(b"\n- ") == 15_000
    subprocess.run(["git", "apply", "--reverse"], input=patch, cwd=project.root, check=True)
    assert project["data.json"] == before


def test_a_signal_stops_a_run_while_a_diff_is_being_worked_out(project):
    pretty_json(project, 10)
    started = project.start_run(prepare=endless_diffs)
    wait_for((project.root / "diffing").exists)
    started.signal(signal.SIGTERM)
    assert started.wait().code == 130 and "shade" not in project["data.json"]


def endless_diffs():
    from orchestrator.core import hunks as diff

    def spin(*_):
        open("diffing", "w").close()
        while True:
            pass

    diff._in_place = spin
