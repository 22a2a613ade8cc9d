import csv
import io
import json
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orchestrator
from orchestrator.sinks.output.formats.base import OutputTable, Unwritable
from orchestrator.sinks.output.formats.parquet import Parquet
from orchestrator.sinks.output.formats.workbook import MOST_ROWS, SheetCell, Xlsx
from tests.support.project import Project

SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "string"}, "score": {"type": "number"}},
    "required": ["label", "score"],
}
SCRIPT = 'def transform(item):\n    return {"label": "=" + str(item.row["n"]), "score": int(item.row["n"]) / 3}\n'
TEXTS = [
    "=1+1",
    "007",
    "1e5",
    "#N/A",
    "1" * 30,
    "TRUE",
    " a ",
    "a\r\nb\0\x1b\uffff",
    "_x000D_",
    "_x000D\r",
    "😀" * 16383,
]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.fill_rows(4)
    return project


def job(project, path, script=SCRIPT, rows="rows.csv", **output):
    project.recipe(items={"rows": rows}, output={"path": path, "schema": SCHEMA, **output}, script=script)


def written(form, file, values, **details):
    with file.open("wb") as out:
        form.write(out, OutputTable(["x"], lambda: ({"x": value} for value in values), **details))
    return file


def column(file, name):
    if file.suffix == ".parquet":
        return pq.read_table(file)[name].to_pylist()
    header, *rows = openpyxl.load_workbook(file)["results"].values
    return [row[header.index(name)] for row in rows]


def edit(file, **columns):
    """Saves the file as another program would, with these columns set or added, and the rows in reverse."""
    if file.suffix == ".parquet":
        table = pq.read_table(file).to_pydict() | columns
        pq.write_table(pa.table({name: values[::-1] for name, values in table.items()}), file)
        return
    table = {name: values for name, *values in zip(*openpyxl.load_workbook(file).active.values, strict=True)} | columns
    book = openpyxl.Workbook()
    book.active.title = "results"
    for row in [list(table), *[*zip(*table.values(), strict=True)][::-1]]:
        book.active.append(row)
    for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(file)


def test_text_stays_text_in_a_workbook(tmp_path):
    file = written(Xlsx(), tmp_path / "a.xlsx", TEXTS)
    assert {cell.data_type for cell in openpyxl.load_workbook(file).active["A"]} == {"s"}
    assert [row["x"] for row in Xlsx().rows(file)] == TEXTS
    assert {part.date_time for part in zipfile.ZipFile(file).infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_a_workbook_has_numbers_only_where_it_can_hold_them(tmp_path):
    values = [7, 0.1 + 0.2, True, 10**15 - 1, -(10**15), 2**53 + 1, {"a": ["é"]}]
    stored = [7, 0.1 + 0.2, True, 10**15 - 1, str(-(10**15)), str(2**53 + 1), '{"a": ["é"]}']
    assert column(written(Xlsx(), tmp_path / "a.xlsx", values), "x") == stored


def test_a_workbook_refuses_what_it_has_no_room_for():
    Xlsx().require_room(MOST_ROWS, {"x": "a" * 32767})
    for number, row in ((MOST_ROWS + 1, {}), (1, dict.fromkeys(map(str, range(16385)))), (1, {"x": "😀" * 16384})):
        with pytest.raises(Unwritable):
            Xlsx().require_room(number, row)


@pytest.mark.parametrize(
    ("values", "schema", "kind", "stored"),
    [
        ([1, None], {"type": "number"}, pa.float64(), [1.0, None]),
        ([None], {"type": ["array", "null"], "items": {"type": "integer"}}, pa.list_(pa.int64()), [None]),
        ([1] * 2000 + ["007", {"a": 1}], None, pa.string(), ["1"] * 2000 + ["007", '{"a": 1}']),
        ([2**53 + 1, 0.5], None, pa.string(), [str(2**53 + 1), "0.5"]),
        ([2**64], {"type": "integer"}, pa.string(), [str(2**64)]),
        ([True, 1], None, pa.string(), ["true", "1"]),
        ([{}], None, pa.string(), ["{}"]),
        ([{"a": 1}, {"a": "b"}, {}], None, pa.struct({"a": pa.string()}), [{"a": "1"}, {"a": "b"}, {"a": None}]),
        (["a\udcff"], None, pa.string(), ["a\\udcff"]),
    ],
)
def test_a_parquet_column_takes_a_type_that_holds_all_its_values(tmp_path, values, schema, kind, stored):
    file, again = (written(Parquet(), tmp_path / name, values, schemas={"x": schema}) for name in "ab")
    assert file.read_bytes() == again.read_bytes()
    found = pq.read_table(file)["x"]
    assert (found.type, found.to_pylist()) == (kind, stored)


def test_parquet_in_and_out_keeps_the_types_even_once_the_input_is_gone(project):
    table = pa.table({"n": pa.array([1, 2], pa.int8()), "at": pa.array([1, None], pa.timestamp("ns", "UTC"))})
    pq.write_table(table, project.root / "rows.parquet")
    job(project, "out.parquet", rows="rows.parquet")
    project.run()
    (project.root / "rows.parquet").unlink()
    (project.root / "out.parquet").unlink()
    project.cli("resume")
    found = pq.read_table(project.root / "out.parquet")
    assert found.select(["n", "at"]).equals(table)
    assert found["label"].to_pylist() == ["=1", "=2"]


def test_a_killed_run_resumes_to_the_same_bytes_and_leaves_nothing_to_change(project):
    job(project, name := "out.xlsx")
    project.run()
    whole = (file := project.root / name).read_bytes()
    file.unlink()
    project.run("--limit", "2")
    assert project.cli("resume", die_at=3, code=None).killed
    project.cli("resume")
    assert file.read_bytes() == whole
    project.run("--dry-run", "--exit-code")


@pytest.mark.parametrize("name", ["out.xlsx", "out.parquet"])
def test_corrections_and_a_column_of_notes_outlast_new_results(project, name):
    job(project, name, provenance=True)
    project.run("--limit", "2")
    edit(file := project.root / name, label=["=1", "007", None, None], note=[5, None, None, 6])
    saved = file.read_bytes()
    said = project.cli("resume").err
    assert f"Took your corrections from {name} (1)" in said
    assert column(file, "label") == ["=4", "=3", "007", "=1"]
    assert column(file, "score") == [4 / 3, 1, 2 / 3, 1 / 3]
    assert column(file, "note") == [6, None, None, 5]
    assert column(file, "_by") == ["script", "script", "user", "script"]
    assert saved in [each.read_bytes() for each in project.root.glob("runs/*/replaced-*")]


def test_a_workbook_with_more_than_cells_is_read_but_not_written_over(project):
    job(project, "out.xlsx")
    project.run("--limit", "3")
    book = openpyxl.load_workbook(file := project.root / "out.xlsx")
    book.active["C2"], book.active["C3"].number_format = 9, "0%"
    book.create_sheet("mine")["A1"] = "my sums"
    book.save(file)
    saved = file.read_bytes()
    said = project.cli("resume", code=1).text
    assert "Took your corrections from out.xlsx (1)" in said
    assert "has other sheets of yours" in said
    assert file.read_bytes() == saved
    file.unlink()
    project.cli("resume")
    assert column(file, "score") == [9, 2 / 3, 1, 4 / 3]


def test_a_note_under_no_name_is_kept_and_a_formula_without_a_value_empties_nothing(project):
    job(project, "out.xlsx")
    project.run("--limit", "3")
    book = openpyxl.load_workbook(file := project.root / "out.xlsx")
    book.active["F3"] = "look"
    book.save(file)
    project.cli("resume")
    assert column(file, "column_6") == [None, "look", None, None]
    book = openpyxl.load_workbook(file)
    book.active["B4"] = "=A4"
    book.save(file)
    assert "the formula in B4 has no saved value" in project.cli("resume").err


def test_an_older_workbook_is_no_correction(project):
    job(project, "out.xlsx")
    project.run("--limit", "2")
    old = (file := project.root / "out.xlsx").read_bytes()
    project.cli("resume")
    file.write_bytes(old)
    assert "is older than what run" in project.cli("resume", code=1).err


def test_an_input_that_a_workbook_cannot_hold_is_refused_before_any_work(project):
    project["rows.csv"] = f"n,text\n1,{'a' * 32768}\n"
    job(project, "out.xlsx")
    assert "'text' in row 1 has 32,768" in project.run(code=2).err
    assert list(project.tree()) == ["rows.csv"]


def test_a_result_that_a_workbook_cannot_hold_is_kept_whole(project):
    script = 'def transform(item):\n    return {"label": "a" * 40000, "score": 1}\n'
    job(project, "out.xlsx", script)
    assert "out.xlsx was not written" in project.run(code=1).text
    (whole,) = (file.read_text() for file in project.root.glob("runs/*/latest-out.jsonl"))
    assert [len(json.loads(line)["label"]) for line in whole.splitlines()] == [40000] * 4
    job(project, "out.jsonl", script)
    project.cli("resume", "--recipe", project.recipe_file)
    assert project["out.jsonl"] == whole


def hide_pyarrow():
    sys.modules["pyarrow"] = None


@pytest.mark.parametrize(("rows", "path"), [("rows.csv", "out.parquet"), ("rows.parquet", "out.csv")])
def test_a_missing_extra_is_named_before_any_work(project, rows, path):
    project["rows.parquet"] = "PAR1"
    job(project, path, rows=rows)
    assert "pip install '.[tables]'" in project.run(code=2, prepare=hide_pyarrow).err
    assert not (project.root / "runs").exists()


def test_csv_for_programs_has_no_guard_and_no_mark_and_takes_corrections_as_typed(project):
    project["rows.csv"] = "n,text\n1,@né\n2,-\n"
    job(project, "out.csv", formula_guard=False)
    project.run("--limit", "1")
    project["out.csv"] = (project.root / "out.csv").read_bytes().replace(b"=1", b"'=x")
    assert "Took your corrections" in project.cli("resume").err
    rows = [row[:3] for row in csv.reader(io.StringIO(project["out.csv"]))]
    assert rows == [["n", "text", "label"], ["1", "@né", "'=x"], ["2", "-", "=2"]]
    job(project, "out.xlsx", formula_guard=False)
    assert "only CSV has that guard" in project.run(code=2).err


def test_an_older_parquet_file_in_the_place_of_the_output_is_a_problem(project):
    job(project, name := "out.parquet")
    run = orchestrator.run(project.recipe_file, root=project.root, runs_dir=project.root / "runs", limit=2)
    older = (project.root / name).read_bytes()
    run.resume()
    project[name] = older
    assert run.status().missing == [name]


def test_text_that_a_program_has_made_a_number_is_no_correction():
    found = [7, "7", 8, None]
    assert [Xlsx().is_edit(SheetCell("007"), SheetCell(each), holds_text=True) for each in found] == [
        False,
        True,
        True,
        True,
    ]


def test_a_kill_while_a_workbook_is_written_would_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    seen = []

    def rows():
        yield {"x": 1}
        seen.extend(tmp_path.iterdir())

    Xlsx().write(out := io.BytesIO(), OutputTable(["x"], rows))
    assert seen == [] and list(openpyxl.load_workbook(out).active.values) == [("x",), (1,)]


def test_a_groups_result_does_not_take_the_type_of_an_input_column_of_its_name(project):
    pq.write_table(
        pa.table({"kind": pa.array([1], pa.int8()), "day": pa.array([0], pa.date32())}), project.root / "in.parquet"
    )
    output = {"path": "out.parquet", "schema": {"type": "object", "properties": {"day": {"type": "string"}}}}
    script = 'def transform(item):\n    return {"day": item.rows[0]["day"]}'
    project.recipe(items={"rows": "in.parquet", "group_by": "kind"}, script=script, output=output)
    project.run()
    assert pq.read_table(project.root / "out.parquet").schema.types == [pa.int8(), pa.string()]
