"""A value that the user fixes in the output file becomes the row's result."""

import json
from itertools import islice

import pytest

from orchestrator import open_run
from orchestrator.recipe.load import parse_steps
from orchestrator.sinks.output import file as output_file
from orchestrator.sinks.output.reformatting import is_reformatted
from orchestrator.sinks.output.result_reader import ResultReader
from tests.corrections.helpers import asked, by_user, edit, job, lines, script_job, words
from tests.review.helpers import review
from tests.safety.helpers import every_kill, sql
from tests.support.project import LABELS, each, parity

USERS = "SELECT item, result FROM outcomes JOIN batches ON number = batch WHERE worker = 'user'"


def test_done_failed_and_pending_rows_become_the_users_and_stay_so(project, serve):
    server = serve(each(lambda item: {"problem": "no"} if item.row["n"] == "3" else parity(item)))
    project.fill_rows(6)
    job(project, batch={"attempts": 1})
    project.run("--limit", 4, "--no-cache", code=1)
    for old, new in (("1,odd", "1, Even"), ("2,even", "2,neither"), ("3,,", "3,even,"), ("5,,", "5,even,")):
        edit(project, old, new)
    asked(server)
    said = words(project.cli("resume", "--retry"))
    assert asked(server) == ["6"] and "row 2: label: 'neither' is not one of" in said
    assert lines(project) == [
        "1,even,user",
        "2,neither,user",
        "3,even,user",
        "4,even,agent",
        "5,even,user",
        "6,even,agent",
    ]
    assert project.status()["workers"] == {"script": 0, "agent": 3, "user": 3}
    assert [each.value["label"] for each in open_run(runs_dir=project.root / "runs").results()] == ["even"] * 6

    edit(project, "2,neither", "2,odd")
    assert "corrections stay" in words(project.cli("rewind", "--to", 0))
    project.cli("undo", "--item", 5)
    project.cli("resume", "--retry")
    assert asked(server) == ["4", "5", "6"] and by_user(project) == ["1,even", "2,odd", "3,even"]


def test_a_later_step_follows_a_correction_to_a_finished_run(project):
    project.fill_rows(2)
    label = "def transform(item):\n    return {'label': 'odd'}\n"
    copy = "def transform(item):\n    return {'copy': item.row['label']}\n"
    first = {"items": {"rows": "rows.csv"}, "script": label, "output": {"path": "out.jsonl", "schema": LABELS}}
    output = {"path": "out.csv", "schema": {"type": "object"}, "provenance": True}
    second = {"items": {"rows": "out.jsonl"}, "script": copy, "output": output}
    steps = [{"name": "label", "task": "Label.", **first}, {"name": "copy", "task": "Copy.", **second}]
    project.recipe_file.write_text(json.dumps({"steps": steps}))
    project.run()
    edit(project, '"2", "label": "odd"', '"2", "label": "even"', "out.jsonl")
    project.cli("resume")
    assert lines(project) == ["1,odd,odd,script", "2,even,even,script"]
    edit(project, "1,odd,odd", "1,odd,mine")
    project.run()
    assert lines(project) == ["1,odd,mine,user", "2,even,even,script"]


def test_a_spreadsheet_makes_no_corrections_and_hides_none(project):
    project["rows.csv"] = "n,day,name\n007,2026-01-31,Zoë\n8,2026-02-01,李\n9,2026-02-02,x\n9,2026-02-02,x\n"
    script = "def transform(item):\n    return {'ok': True, 'share': 2 / 3, 'who': item.row['name']}\n"
    fields = {"ok": {"type": "boolean"}, "share": {"type": "number"}, "who": {"type": "string"}}
    script_job(project, script=script, schema={"type": "object", "properties": fields})
    project.run()
    saved = ["n;day;name;ok;share;who;_by", "9;02.02.26;x;TRUE;0,666666667;x;script", "8;01.02.26;?;TRUE;0,5;?;script"]
    saved += ["7;31.01.26;Zoë;FALSE;0,666666667;Zoë;script", "9;02.02.26;x;TRUE;0,666666667;x;script"]
    project["out.csv"] = "\r\n".join(saved).encode("cp1252")
    project.cli("resume")
    assert {item: json.loads(result) for item, result in sql(project, USERS)} == {
        1: {"ok": False, "share": 2 / 3, "who": "Zoë"},
        2: {"ok": True, "share": 0.5, "who": "李"},
    }
    assert lines(project)[1] == "8;2026-02-01;李;true;0.5;李;user"


def test_rows_that_can_no_longer_be_told_apart_are_not_guessed_at(project):
    project["rows.csv"] = "name\n李\n王\n张\n"
    script_job(project, script="def transform(item):\n    return {'label': 'odd'}\n")
    project.run()
    project["out.csv"] = "name,label,_by\n?,even,script\n?,odd,script\n?,odd,script\n"
    assert "not taken as corrections: line 2, 3, 4" in words(project.cli("resume"))
    assert sql(project, USERS) == []


@pytest.mark.parametrize(
    ("written", "found", "expected"),
    [
        ("007", "7", True),
        ("7", "007", False),
        ("1234567890123456", "1.23457E+15", True),
        ("12345678901", "12345678902", False),
        ("0.30000000000000004", "0.3", True),
        ("19.99", "20", False),
        ("2026-01-02", "1/2/2026", True),
        ("2026-01-02", "2026-02-01", False),
        ("Zoë", "ZoÃ«", True),
        ("Zoe", "Zoë", False),
        ("paris", "Paris", False),
        ("'=1+1", "=1+1", True),
        (True, 1, False),
    ],
)
def test_what_saving_can_make_of_a_cell(written, found, expected):
    assert is_reformatted(written, found) == expected


@pytest.mark.parametrize(
    ("field", "cell", "expected"),
    [
        ({"type": "string"}, "5", {"a": "5"}),
        ({"type": "string"}, "'=5", {"a": "=5"}),
        ({"enum": [5, "none"]}, "5", {"a": 5}),
        ({"type": "number"}, "1,500", {"a": "1,500"}),
        ({"type": "array"}, '["x"]', {"a": ["x"]}),
        ({"type": ["string", "null"]}, "", {"a": None}),
        ({"type": "number"}, "", {}),
    ],
)
def test_a_cell_is_read_as_the_schema_wants_it(field, cell, expected):
    output = {"path": "out.csv", "schema": {"type": "object", "properties": {"a": field}}}
    (recipe,) = parse_steps(json.dumps({"task": "Do.", "items": {"list": ["x"]}, "output": output}), "job.yaml", {})
    assert ResultReader(recipe).read({}, {"a": cell}, is_text=True) == expected


def merge_nothing():
    output_file.LARGEST_MERGE = 0


def test_a_file_too_large_to_merge_takes_corrections(project):
    project.fill_rows(3)
    script_job(project)
    project.run("--limit", 2)
    project["out.csv"] = project["out.csv"].replace("1,odd", '"1",even')
    project.cli("resume", prepare=merge_nothing)
    assert lines(project) == ["1,even,user", "2,even,script", "3,odd,script"]


def test_a_kill_neither_loses_nor_doubles_a_correction(project, fenced_off):
    project.fill_rows(2)
    script_job(project)
    project.run()
    edit(project, "1,odd", "1,even")
    # By the ninth write, the correction is in the ledger and in the run's copy of the file.
    for point in islice(every_kill(project, fenced_off, "undo", "--batch", 1), 9):
        project.cli("undo", "--batch", 1)
        assert sql(project, USERS) == [(1, '{"label": "even"}')], point
        assert lines(project) == ["1,even,user,", "2,,,undone"], point
    assert point == 9


def test_a_value_is_set_in_review(project):
    project.fill_rows(3)
    script_job(project)
    project.run()
    assert "one item at a time" in words(review(project, "s", "n", code=1))
    said = words(review(project, "s 1", "neither", "s 1", "1", "s 2", "odd", "q", code=1))
    assert "1=even 2=odd" in said and "'neither' is not one of" in said
    assert lines(project) == ["1,even,user", "2,odd,user", "3,odd,script"]


def test_text_that_looks_like_a_number_is_corrected_or_named(project):
    project.fill_rows(2)
    script = "def transform(item):\n    return {'version': '3.1' if item.id == '1' else '3.20'}\n"
    schema, paths = {"type": "object", "properties": {"version": {"type": "string"}}}, ("out.csv", "out.jsonl")
    steps = [{"name": path[4:], "output": {"path": path, "schema": schema}} for path in paths]
    project.recipe(items={"rows": "rows.csv"}, script=script, steps=steps)
    project.run()
    for path in paths:
        edit(project, "3.1", "3.10", path)
        edit(project, "3.20", "3.2", path)
    said = words(project.cli("resume"))
    assert "from out.csv (1)" in said and "no correction: line 3" in said and "from out.jsonl (2)" in said
    assert lines(project)[0] == "1,3.10" and [row["version"] for row in project.results()] == ["3.10", "3.2"]
