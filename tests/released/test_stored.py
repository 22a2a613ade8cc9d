"""What a release really stored opens whole, and goes on. `generate.py` says how each scenario came about."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial

import pytest

from orchestrator import Checkpoint, open_run
from orchestrator.ledger.database import FORMAT_VERSION
from tests.released.stored import die_before_commit, git, labelled, obliging, unpack
from tests.safety.helpers import contents, counts, sql
from tests.support.project import APPEND, MODEL, Project, asked_ids, each, is_planner, parity
from tests.support.server import KEYS
from tests.support.server_batches_records import Entry, File, Submission

ORIGINALS = {f"f00{n}.txt": b"first\nold %d\nlast\n" % n for n in range(1, 10)}
ORIGINALS |= {"f001.txt": "old é\r\nlast\r\n".encode(), "f005.txt": b"old, with no line end"}


def printed(project, command):
    return project.cli(*command.split()).raw.decode(errors="surrogateescape")


def trimmed(now, then):
    """`now` without the keys that have been added since, at any depth."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: trimmed(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(trimmed, now, then))
    return now


def assert_prints_as_then(project, record, *commands):
    for command in commands:
        now, then = printed(project, command), record[command]
        if command.endswith("--json"):
            then = json.loads(then)
            now = trimmed(json.loads(now), then)
        assert now == then, command


def numbers(first, last):
    return [str(n) for n in range(first, last + 1)]


def format_of(project):
    return sql(project, "PRAGMA user_version")[0][0]


def schema_of(project):
    return sorted(sql(project, "SELECT name, sql FROM sqlite_master"))


def rows_of(project):
    with closing(sqlite3.connect(project.ledger_file())) as ledger:
        return {line for line in ledger.iterdump() if line.startswith('INSERT INTO "')}


def test_the_status_of_every_run_keeps_each_released_key_and_value(release, tmp_path):
    names = sorted({file.parents[3].name for file in release.glob("*/work/runs/*/ledger.sqlite")})
    assert names
    for name in names:
        project = Project(tmp_path / name)
        assert_prints_as_then(project, unpack(release, name, project), "status --json")


def test_a_finished_run_reads_as_it_did_and_reading_changes_no_byte(project, stored):
    record = stored("finished_files")
    ledger, tree = project.ledger_file().read_bytes(), project.tree()
    assert_prints_as_then(project, record, *(command for command in record if command != "asked"))
    assert "Saw f003.txt" in printed(project, "notes --search f003")
    project.cli("report", "--output", project.outside / "report.html")
    page = (project.outside / "report.html").read_text()
    assert all(text in page for text in ("moved/f002.md", "new/made.md", "It is in Latin.", "Keep it short"))
    assert project.ledger_file().read_bytes() == ledger and project.tree() == tree
    assert not list(project.ledger_file().parent.glob("ledger.sqlite-*"))


def test_a_finished_run_is_undone_and_rewound_to_the_original_bytes(project, stored, in_place):
    stored("finished_files", in_place)
    project.cli("undo", "--batch", 2)
    assert project["f003.txt"] == "first\nold 3\nlast\n" and not (project.root / "new").exists()
    assert project["moved/f002.md"] == "first\nnew 2\nlast\n" and format_of(project) == FORMAT_VERSION
    project.cli("rewind", "--to", 0)
    assert contents(project) == ORIGINALS and project.tree()["f006.txt"][1] == 0o755


def test_a_finished_run_is_committed_batch_by_batch(project, stored):
    stored("finished_files")
    project.cli("commit")
    subjects = git(project, "log", "--reverse", "--format=%s").splitlines()
    assert subjects == ["Start", *(f"Replace old with new (batch {n})" for n in (1, 2, 3))]
    assert git(project, "status", "--porcelain") == ""


def test_retry_does_only_the_failed_and_undone_items(project, stored, serve):
    stored("finished_files")
    server = serve(obliging)
    project.cli("resume", "--retry")
    assert sorted(asked_ids(server)) == numbers(7, 9) and counts(project) == {"done": 8, "unchanged": 1}


@pytest.mark.parametrize(("commit", "is_migrated"), [(1, False), (2, True)])
def test_the_first_commit_migrates_so_a_kill_leaves_the_old_format_or_the_new(project, stored, commit, is_migrated):
    record = stored("finished_files")
    old, old_rows = (format_of(project), schema_of(project)), rows_of(project)
    assert project.cli("undo", "--batch", 3, prepare=partial(die_before_commit, commit), code=None).killed
    assert_prints_as_then(project, record, "status --json", "diff")
    left = format_of(project), schema_of(project)
    assert rows_of(project) >= old_rows
    project.cli("undo", "--batch", 3)
    assert project["f005.txt"] == "old, with no line end" and format_of(project) == FORMAT_VERSION
    assert left == ((FORMAT_VERSION, schema_of(project)) if is_migrated else old)


def test_a_migrated_ledger_has_the_tables_of_a_new_one(project, stored):
    stored("finished_files")
    project.cli("undo", "--batch", 1)
    migrated, old = schema_of(project), project.ledger_file()
    project.recipe(script=APPEND)
    project.run()
    # A run's name starts with its date, and this clock may be behind that of the fixtures.
    old.unlink()
    assert schema_of(project) == migrated


@pytest.mark.parametrize(("command", "in_place"), [("resume", True), ("resume", False), ("run", False)])
def test_a_paused_run_goes_on_with_its_plan_and_notes_and_pays_for_no_item_twice(
    project, stored, serve, in_place, command
):
    record = stored("paused_agent", in_place)
    server = serve(obliging)
    project.cli(command, *([project.recipe_file, "--yes"] if command == "run" else []))
    assert project.texts() == [f"new {n}\n" for n in range(1, 13)] and len(list(project.root.glob("runs/*"))) == 1
    assert record["asked"] + asked_ids(server) == numbers(1, 12) and not any(map(is_planner, server.requests))
    for text in ("Do it.", "Be exact.", "Mind the case", "word = new", "Keep it short"):
        assert all(text in seen.text for seen in server.requests), text


def test_commit_adds_only_what_the_release_has_not_committed(project, stored, serve):
    stored("paused_agent")
    serve(obliging)
    project.cli("resume")
    project.cli("commit")
    subjects = git(project, "log", "--reverse", "--format=%s").splitlines()
    assert subjects == ["Start", *(f"Replace old with new (batch {n})" for n in range(1, 7))]
    assert git(project, "status", "--porcelain") == ""


def test_notes_are_added_and_removed_beside_the_stored_ones(project, stored, serve):
    stored("paused_agent")
    server = serve(obliging)
    (lesson,) = (note for note in json.loads(printed(project, "notes --json")) if note["text"] == "Mind the case")
    project.cli("notes", "--remove", lesson["number"])
    project.cli("notes", "--add", "Added later")
    assert format_of(project) == FORMAT_VERSION
    project.cli("resume", "--limit", 1)
    (seen,) = server.requests
    assert "Added later" in seen.text and "word = new" in seen.text and "Mind the case" not in seen.text


def test_a_script_that_was_stored_without_its_key_gets_it_back_from_the_recipe(project, stored):
    stored("paused_with_a_key")
    project.env["COMPATIBLE_API_KEY"] = KEYS["chat"]
    assert "--recipe" in project.cli("resume", code=2).err
    project.cli("resume", "--recipe", project.recipe_file, "--yes")
    assert project.texts() == [f"new {n}\n" for n in range(1, 5)]
    assert KEYS["chat"] not in repr(sql(project, "SELECT value FROM meta UNION SELECT body FROM plans"))


def test_a_run_killed_between_two_files_applies_each_item_once(project, stored, serve, in_place):
    record = stored("killed_writing", in_place)
    server = serve(each(lambda item: {"edits": [{"old": "old", "new": "old mark"}]}))
    assert "rolled back" in project.cli("resume").err
    assert contents(project) == {f"f00{n}.txt": b"old mark %d\n" % n for n in range(1, 9)}
    assert record["asked"] + asked_ids(server) == numbers(1, 8)


def test_a_run_killed_under_verify_applies_each_item_once(project, stored, in_place):
    stored("killed_verifying", in_place)
    assert "rolled back" in project.cli("resume").err
    assert contents(project) == {f"f00{n}.txt": b"old %d\nmark\n" % n for n in range(1, 9)}


def test_a_killed_run_is_rewound_with_its_half_written_batch(project, stored):
    stored("killed_writing")
    project.cli("rewind", "--to", 0)
    assert contents(project) == {f"f00{n}.txt": b"old %d\n" % n for n in range(1, 9)}


def test_corrections_to_a_csv_from_before_and_after_the_upgrade_both_survive(project, stored, serve, in_place):
    record = stored("paused_csv", in_place)
    server = serve(obliging)
    project["out.csv"] = (project.root / "out.csv").read_bytes().replace(b"\n5,odd", b"\n5,later")
    project.cli("resume")
    labels = {row["n"]: row["label"] for row in labelled(12)} | {"2": "mine", "5": "later"}
    assert project["out.csv"].splitlines() == ["n,label", *map(",".join, labels.items())]
    assert record["asked"] + asked_ids(server) == numbers(1, 12)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_submission_that_was_out_is_collected_and_not_sent_again(project, stored, serve, provider):
    sent = stored(f"submitted_{provider}")["submission"]
    server = serve(obliging)
    key = {"authorization": f"Bearer {KEYS[sent['protocol']]}", "anthropic-version": "2023-06-01"}
    entries = [Entry(*entry) for entry in sent["entries"]]
    submission = Submission(**sent | {"entries": entries}, headers=key | {"content-type": "application/json"})
    # The provider still has it, under the id that the release was given.
    server.batches._known[submission.id] = submission
    if name := submission.input_file_id:
        server.batches.files[name] = File(name, "input.jsonl", "batch", b"")
    server.batches.finish()
    project.env["ORCHESTRATOR_PATIENCE"] = "0.2"
    project.cli("resume")
    assert project.results() == labelled(40) and Counter(asked_ids(server)) == Counter(numbers(1, 40))
    status = project.status()
    assert (status["state"], status["submissions"], status["usage"]["unconfirmed_tokens"]) == ("finished", [], 0)


def test_a_saved_checkpoint_loads_and_its_paused_map_goes_on(project, stored, serve, monkeypatch, in_place):
    record = stored("checkpoint", in_place)
    server = serve(each(parity))
    monkeypatch.chdir(project.root)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    checkpoint, paused = Checkpoint.load("saved.json"), open_run()
    assert checkpoint == Checkpoint(record["messages"], system=record["system"])
    run = checkpoint.map(**record["map"])
    assert run == paused and [result.value["label"] for result in run.results()] == ["odd", "even"] * 3 + ["odd"]
    assert record["asked"] + sorted(asked_ids(server)) == numbers(1, 7)
    other = checkpoint.map(**record["map"] | {"items": [{"n": 10}]})
    assert [result.value for result in other.results()] == [{"label": "even"}]
    assert all(seen.system.startswith("You count.") and "Zéro counts" in seen.text for seen in server.requests)


def test_procedures_are_listed_and_shown_as_they_were(project, stored, fenced_off):
    record = stored("procedures")
    files = {file: file.read_bytes() for file in fenced_off.rglob("procedures/*.json")}
    assert_prints_as_then(project, record, *(command for command in record if command != "asked"))
    listing = printed(project, "procedures")
    assert len(files) == 2 and all(file.stem in listing and file.read_bytes() == files[file] for file in files)


def procedure_with(record, strategy):
    return next(each["name"] for each in json.loads(record["procedures --json"]) if each["strategy"] == strategy)


def test_a_procedures_script_is_used_by_name(project, stored):
    record = stored("procedures")
    project.fill(4)
    project.recipe(task="Do that thing.", procedure=procedure_with(record, "script"))
    project.run()
    assert project.texts() == [f"old {n}\nmark\n" for n in range(1, 5)]


@pytest.mark.parametrize("named", [True, False])
def test_a_procedures_instructions_and_notes_are_used_by_name_or_for_the_same_task(project, stored, serve, named):
    record = stored("procedures")
    server = serve(obliging)
    project.fill(4)
    project.recipe(models={"worker": MODEL}, procedure=procedure_with(record, "agent") if named else None)
    project.run()
    assert project.texts() == [f"new {n}\n" for n in range(1, 5)] and not any(map(is_planner, server.requests))
    assert all(text in server.requests[0].text for text in ("Swap the word.", "Mind the case", "word = new"))
