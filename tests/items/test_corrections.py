"""The user edits the output file while the run is paused."""

import csv
import io
import json

import pytest

from tests.support.project import LABELS

PARITY = "def transform(item):\n    return {'label': 'odd' if int(item.row['n']) % 2 else 'even'}\n"


def start(project, path="out.csv", **output):
    project.fill_rows(6)
    project.recipe(items={"rows": "rows.csv"}, script=PARITY, output={"path": path, "schema": LABELS, **output})
    project.run("--limit", "3")


def rows_of(project):
    return list(csv.DictReader(io.StringIO(project["out.csv"].removeprefix("\ufeff"))))


def save(project, rows):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]), quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    project["out.csv"] = stream.getvalue()


def test_a_corrected_row_survives_though_the_error_column_goes(project):
    start(project)
    project["out.csv"] = (project.root / "out.csv").read_bytes().replace(b"2,even", b"2,mine")
    project.cli("resume")
    assert project["out.csv"] == "n,label\n1,odd\n2,mine\n3,odd\n4,even\n5,odd\n6,even\n"


def test_rows_may_be_sorted_added_deleted_and_given_a_column_in_a_spreadsheet(project):
    start(project, provenance=True)
    rows = [{**row, "note": f"seen,\n{row['n']}"} for row in reversed(rows_of(project)) if row["n"] != "1"]
    rows[-1]["label"] = "mine"
    save(project, [*rows, {"n": "99", "label": "added"}])
    project.cli("resume", "--limit", "1")
    project.cli("resume")
    assert [list(row.values()) for row in rows_of(project)] == [
        ["6", "even", "script", "seen,\n6"],
        ["5", "odd", "script", "seen,\n5"],
        ["4", "even", "script", "seen,\n4"],
        ["3", "odd", "script", "seen,\n3"],
        ["2", "mine", "user", "seen,\n2"],
        ["99", "added", "", ""],
    ]


@pytest.mark.parametrize(("old", "new"), [(b"5,,", b"5,neither,"), (b"5,,", b"50,,")])
def test_an_edit_that_collides_with_a_new_result_leaves_the_file_alone(project, old, new):
    start(project)
    project["out.csv"] = edited = (project.root / "out.csv").read_bytes().replace(old, new)
    assert "left alone" in project.cli("resume", code=1).text
    assert (project.root / "out.csv").read_bytes() == edited


def test_json_lines_are_merged_by_field(project):
    start(project, "out.jsonl", provenance=True)
    rows = project.results()
    rows[0]["label"], rows[4]["note"] = "mine", [1]
    project["out.jsonl"] = "".join(json.dumps(row) + "\n" for row in rows)
    project.cli("resume")
    assert project.results()[0] == {"n": "1", "label": "mine", "_by": "user"}
    assert project.results()[4] == {"n": "5", "label": "odd", "_by": "script", "note": [1]}


def test_by_is_added_only_when_asked_for_and_keeps_clear_of_an_input_of_that_name(project):
    project["rows.csv"] = "n,_by\n1,earlier\n"
    for provenance, expected in ((False, {"_by": "earlier"}), (True, {"_by_input": "earlier", "_by": "script"})):
        output = {"path": "out.jsonl", "schema": LABELS, "provenance": provenance}
        project.recipe(items={"rows": "rows.csv"}, script=PARITY, output=output)
        project.run()
        assert project.results() == [{"n": "1", "label": "odd", **expected}]
