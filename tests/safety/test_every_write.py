"""SIGKILL before every durable write. Afterwards each item is applied exactly once, and nothing else is left."""

from collections import Counter
from functools import partial

import pytest

from tests.safety.helpers import MIXED, contents, counts, die_before_batch, every_kill, sql
from tests.support.project import APPEND, MODEL, each, is_planner, items_in, planning

START = {f"f00{n}.txt": b"old %d\n" % n for n in (1, 2, 3)}
DONE = {
    "f001.txt": b"old 1\nmark\n",
    "moved": None,
    "moved/f002.md": b"old 2\nmark\n",
    "new": None,
    "new/deep": None,
    "new/deep/made.md": b"old 3\nmark\n",
}
# The writes before this one make the run's folder and ledger. They are the same in every job, and tested once.
SET_UP = 6
RESULTS = 'def transform(item):\n    return {"label": "odd" if int(item.row["n"]) % 2 else "even"}\n'


def mixed_job(project, size, files=3, **keys):
    project.fill(files)
    project.recipe(script=MIXED, writable=["moved/**", "new/**"], batch={"size": size, "concurrency": 1}, **keys)


def rows_job(project, size=1):
    project.fill_rows(2)
    project.rows_recipe(script=RESULTS, instructions=None, batch={"size": size, "concurrency": 1})


def test_a_script_run(project, fenced_off):
    mixed_job(project, size=3, files=4, verify="! grep -q mark f004.txt")
    for point in every_kill(project, fenced_off, "run", project.recipe_file, "--yes"):
        project.run(code=1)
        assert contents(project) == {**DONE, "f004.txt": b"old 4\n"}, point
        assert counts(project) == {"done": 3, "failed": 1}, point
        assert len(list(project.root.glob("runs/*"))) == 1, point
    assert point > 25


def test_a_sub_agent_run_pays_again_only_for_the_request_in_flight(project, serve, fenced_off):
    project.fill(2)
    project.recipe(models={"planner": MODEL, "worker": MODEL}, batch={"size": 1, "concurrency": 1})
    append = each(lambda item: {"edits": [{"old": "old", "new": "old mark"}]})
    server = serve(planning([{"strategy": "agent", "instructions": "Add the mark."}], append))
    paid_twice = []
    for point in every_kill(project, fenced_off, "run", project.recipe_file, "--yes", first=SET_UP):
        sent = len(server.requests)
        project.run()
        assert contents(project) == {"f001.txt": b"old mark 1\n", "f002.txt": b"old mark 2\n"}, point
        asked = ["plan" if is_planner(seen) else items_in(seen)[0].path for seen in server.requests]
        assert set(asked) == {"plan", "f001.txt", "f002.txt"}
        again = list(Counter(asked) - Counter(set(asked)))
        assert again in ([], asked[sent - 1 : sent]) and len(asked) <= 4, point
        # The ledger knows of every request that the server saw.
        assert sql(project, "SELECT count(*) FROM requests")[0][0] >= len(asked), point
        paid_twice += again
        server.requests.clear()
    # Between the server's reply and its record there is one commit for the planner, and three at most for a worker.
    assert Counter(paid_twice) <= Counter({"plan": 1, "f001.txt": 3, "f002.txt": 2})
    assert point > 20


def test_a_job_with_an_output_file(project, fenced_off):
    rows_job(project, size=2)
    project["out.jsonl"] = "earlier results\n"
    whole = b'{"n": "1", "label": "odd"}\n{"n": "2", "label": "even"}\n'
    for point in every_kill(project, fenced_off, "run", project.recipe_file, "--yes", first=SET_UP):
        assert contents(project)["out.jsonl"] in (b"earlier results\n", whole), point
        project.run()
        assert contents(project) == {"rows.csv": b"n\n1\n2\n", "out.jsonl": whole}, point
        assert "earlier results\n" in [file.read_text() for file in project.root.glob("runs/*/replaced-*")], point
    assert point > 15


@pytest.mark.parametrize(
    ("command", "size", "state"), [(("undo", "--batch", 1), 3, "undone"), (("rewind", "--to", 0), 2, "pending")]
)
def test_taking_back_is_all_or_nothing(project, fenced_off, command, size, state):
    mixed_job(project, size)
    project.run()
    for point in every_kill(project, fenced_off, *command):
        # This changes nothing but what recovery does.
        project.cli("undo", "--batch", 9, code=2)
        assert (contents(project), counts(project)) in [(DONE, {"done": 3}), (START, {state: 3})], point
    assert (contents(project), counts(project)) == (START, {state: 3})
    assert point > 10


def test_the_output_file_follows_a_killed_rewind_and_keeps_the_users_line(project, fenced_off):
    rows_job(project)
    project.run()
    project["out.jsonl"] = "mine\n" + project["out.jsonl"]
    for point in every_kill(project, fenced_off, "rewind", "--to", 1):
        project.cli("undo", "--batch", 9, code=2)
        mine, first, second = project["out.jsonl"].splitlines()
        assert (mine, "odd" in first, set(project.tree())) == ("mine", True, {"rows.csv", "out.jsonl"}), point
        assert ("even" in second) == (counts(project) == {"done": 2}), point
        assert sql(project, "SELECT value FROM meta WHERE key = 'output_problem'") == [("null",)], point
    assert point > 8


def test_recovery_itself(project, fenced_off):
    mixed_job(project, size=3)
    assert project.run(prepare=partial(die_before_batch, 1), code=None).killed
    assert contents(project) == DONE
    project["f001.txt"] = "mine\nold 1\nmark\n"
    for point in every_kill(project, fenced_off, "rewind", "--to", 0):
        project.cli("rewind", "--to", 0)
        assert (contents(project), counts(project)) == ({**START, "f001.txt": b"mine\nold 1\n"}, {"pending": 3}), point
    project.cli("resume", "--yes")
    assert contents(project) == {**DONE, "f001.txt": b"mine\nold 1\nmark\n"}
    assert point > 10


@pytest.mark.parametrize("runs_dir", [".", "..", "../elsewhere"])
def test_a_new_run_first_recovers_a_killed_one_from_any_runs_folder(project, runs_dir):
    project.fill(1)
    project.recipe(script=APPEND)
    assert project.run("--runs-dir", runs_dir, prepare=partial(die_before_batch, 1), code=None).killed
    assert "rolled back" in project.run().err
    assert project.texts() == ["old 1\nmark\n"]


def test_a_killed_run_whose_output_path_is_in_other_use_does_not_block_the_next(project):
    rows_job(project)
    assert project.run(prepare=partial(die_before_batch, 1), code=None).killed
    project["out.jsonl/f001.txt"] = "old\n"
    project.recipe(script=APPEND)
    project.run("--fresh")
    assert project["out.jsonl/f001.txt"] == "old\nmark\n"
