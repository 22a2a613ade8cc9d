import csv
import io
import json

import pytest

from orchestrator.core.item import Item
from orchestrator.recipe.load import parse_steps
from orchestrator.sinks.output.formats.registry import format_of
from orchestrator.sinks.output.table import output_table
from orchestrator.sources.output_rows import OutputRow, output_row


def recipe(path="out.csv"):
    schema = "{type: object, properties: {label: {}, why: {}}}"
    return parse_steps(f"task: t\nitems: {{rows: a.csv}}\noutput: {{path: {path}, schema: {schema}}}", "job", {})[0]


def outcome(row, result=None, error=None):
    return OutputRow(Item(1, "1", row=row), result, error)


def written(outcomes, path="out.csv"):
    out = io.BytesIO()
    format_of(recipe(path)).write(out, output_table(recipe(path), lambda: iter(outcomes))[0])
    return out.getvalue()


def cells(outcomes):
    return list(csv.reader(io.StringIO(written(outcomes).decode("utf-8-sig"), newline="")))


def test_own_fields_then_the_results():
    file = OutputRow(Item(1, "1", path="a.py", values={"lang": "de"}), {"why": "w", "label": "l"}, None)
    assert list(output_row(recipe(), file).items()) == [("path", "a.py"), ("lang", "de"), ("label", "l"), ("why", "w")]
    assert output_row(recipe(), OutputRow(Item(1, "1", text="x"), None, "no")) == {"item": "x", "_error": "no"}


def test_the_error_column_exists_only_when_needed():
    done = outcome({"id": "007"}, {"label": True, "extra": ["a"]})
    assert written([done]) == b'id,label,why,extra\r\n007,true,,"[""a""]"\r\n'
    rows = cells([done, outcome({"id": "8"}, error="refused"), outcome({"id": "9"})])
    assert [row[-1] for row in rows] == ["_error", "", "refused", "not done yet"]


def test_a_result_never_overwrites_an_input_column():
    row = {"label": "old", "label_result": "older", "_error": "earlier"}
    assert output_row(recipe(), outcome(row, {"label": "new"})) == {
        "label": "old",
        "label_result": "older",
        "_error_input": "earlier",
        "label_result_2": "new",
    }


def test_json_lines_name_a_result_the_same_in_every_row():
    data = written([outcome({"a": "=é\u2028"}, {"label": 1}), outcome({"label": 0}, {"label": 2})], "out.jsonl")
    assert [json.loads(line) for line in data.decode().splitlines()] == [
        {"a": "=é\u2028", "label_result": 1},
        {"label": 0, "label_result": 2},
    ]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "\r=A1", "- item"])
def test_no_cell_runs_as_a_formula(text):
    assert cells([outcome({text: text}, {"label": text})]) == [[f"'{text}", "label", "why"], [f"'{text}"] * 2 + [""]]


@pytest.mark.parametrize("value", ["-5", "+1.5", "-1,5", "-2e-3", "-5%", "-", -5, 'a,"b"\r\nc', "a=b"])
def test_other_cells_stay_as_typed(value):
    assert cells([outcome({"a": value}, {})])[1][0] == str(value)


def test_text_beyond_ascii_is_marked_for_spreadsheets():
    assert written([outcome({"a": "x"}, {"label": ["é"]})]).startswith(b"\xef\xbb\xbfa,")
