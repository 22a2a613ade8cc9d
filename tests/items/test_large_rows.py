import io
import json
import tracemalloc
import zipfile

import openpyxl
import pytest

from orchestrator.core.errors import InputError
from orchestrator.recipe.schema import Items
from orchestrator.sources.tables import delimited, json_rows, rows_file, workbook, workbook_sizes
from orchestrator.sources.tables.reader import read_rows

LIMIT = 2**16
HUGE = "x" * 200 * LIMIT


@pytest.fixture
def read(tmp_path, write, monkeypatch):
    """Reads under a lower limit, so that a row far above it is still quick to write."""
    for module in (delimited, json_rows, rows_file, workbook, workbook_sizes):
        monkeypatch.setattr(module, "LARGEST_ROW", LIMIT)

    def start(name, content, **options):
        write({name: content})
        return read_rows(tmp_path / name, name, Items(**options), lambda _: None)

    return start


def book_with(text, shared):
    """Spreadsheets keep a cell's text in a list of shared strings; other programs may put it in the cell."""
    book, saved, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (["a"], ["small"], [12345]):
        book.active.append(row)
    book.save(saved)
    cell = 't="s"><v>2</v>' if shared else f't="inlineStr"><is><t>{text}</t></is>'
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in set(old.namelist()) - {"xl/sharedStrings.xml"}:
            new.writestr(name, old.read(name).replace(b't="n"><v>12345</v>', cell.encode()))
        strings = "".join(f"<si><t>{each}</t></si>" for each in ("a", "small", text if shared else ""))
        new.writestr("xl/sharedStrings.xml", f"<sst>{strings}</sst>")
    return changed.getvalue()


FILES = {
    "a.jsonl": lambda: f'{{"a": 1}}\n\n{{"a": "{HUGE}"}}\n',
    "list.json": lambda: f'[\n{{"a": 1}},\n{{"a": "{HUGE}"}}]',
    "wrapped.json": lambda: f'{{"data": [\n{{"a": 1}},\n{{"a": "{HUGE}"}}]}}',
    "a.csv": lambda: f"a,b\n1,2\n3,{HUGE}\n",
    "lines.csv": lambda: 'a,b\n1,2\n3,"' + HUGE.replace("x" * 99, "x" * 98 + "\n") + '"\n',
    "cells.tsv": lambda: "a\tb\n1\t2\n" + "\t" * len(HUGE),
    "shared.xlsx": lambda: book_with(HUGE, shared=True),
    "inline.xlsx": lambda: book_with(HUGE, shared=False),
}


@pytest.mark.parametrize("name", FILES)
def test_a_row_over_the_limit_is_refused_by_line_without_being_read_whole(read, name):
    rows = read(name, FILES[name]())
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"{name}:3: this row is over the limit of 65,536 characters"):
            list(rows)
        assert tracemalloc.get_traced_memory()[1] < len(HUGE) / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("sheet", [None, "Data"])
def test_the_object_around_the_rows_may_be_larger_than_a_row(read, sheet):
    rows = [{"n": n, "text": "x" * 1000} for n in range(300)]
    text = json.dumps({"meta": {"a": [1]}, "tags": ["a"], "data": rows, "next": None}, indent=1)
    assert [row.values for row in read("a.json", text.encode("utf-16"), sheet=sheet)] == rows


def test_the_command_states_the_limit(project):
    project["rows.jsonl"] = f'{{"n": 1}}\n{{"n": "{"x" * 2**24}"}}\n'
    project.rows_recipe(items={"rows": "rows.jsonl"})
    said = " ".join(project.cli("validate", project.recipe_file, code=2).text.split())
    assert "rows.jsonl:2: this row is over the limit of 16,777,216 characters" in said
