import csv
import datetime
import io
import json

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.core.errors import InputError
from orchestrator.recipe.schema import Items
from orchestrator.sources.rows import shown_row
from orchestrator.sources.tables.reader import read_rows

CLEAN = 'id,text,price\n007,Café,"1,5"\n8,"a ""b""",2026-01-02\n'
ROWS = [{"id": "007", "text": "Café", "price": "1,5"}, {"id": "8", "text": 'a "b"', "price": "2026-01-02"}]
SEMICOLONS = 'id;text;price\n007;Café;1,5\n8;"a ""b""";2026-01-02\n'


@pytest.fixture
def notices():
    return []


@pytest.fixture
def read(tmp_path, write, notices):
    def read_file(content, name="a.csv", **options):
        write({name: content})
        return [row.values for row in read_rows(tmp_path / name, name, Items(**options), notices.append)]

    return read_file


FORMS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "pipes": SEMICOLONS.replace(";", "|"),
    "sep line": "\ufeffsep=^\r\n" + SEMICOLONS.replace(";", "^"),
    "title": "Price list\n" + CLEAN,
    "padded title": "Price list,,\n,,\n" + CLEAN,
    "title with a comma": "Prices, March\n" + SEMICOLONS,
    "title block": "Prices\nExported,today\n\n" + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "spaces": 'id, text, price\n007, Café, "1,5"\n8, "a ""b""", 2026-01-02\n',
    "space after a quote": CLEAN.replace('5"', '5" '),
}


@pytest.mark.parametrize("form", FORMS)
def test_everyday_forms_give_what_the_clean_file_gives(read, form):
    assert read(FORMS[form]) == ROWS


def test_guesses_are_announced(read, notices):
    read(("Prices\n" + CLEAN).encode("cp1252"))
    assert "Windows-1252" in notices[0] and "line 2" in notices[1]


def test_keys_settle_what_is_ambiguous(read):
    assert read("a,b;c\n1,2;3\n", delimiter=";") == [{"a,b": "1,2", "c": "3"}]
    assert read("a\nДж\n".encode("cp1251"), encoding="cp1251") == [{"a": "Дж"}]
    assert read("made,today\nText,n\nhi,1\n", columns=["text"]) == [{"Text": "hi", "n": "1"}]


def test_one_column(read):
    assert read('text\nyes; no\n"a, b"\n\nc | d\n') == [{"text": "yes; no"}, {"text": "a, b"}, {"text": "c | d"}]


@pytest.mark.parametrize("title", ["", "March report\n\n", "# Exported today\n# By hand\n"])
def test_one_column_with_a_title_and_loose_commas(read, title):
    assert read(title + "text\nhi, you\nb\x00\nc\n") == [{"text": "hi, you"}, {"text": "b\0"}, {"text": "c"}]


def test_a_total_is_kept_and_pointed_out(read, notices):
    assert len(read("a,b\nx,1\nTotal,1\n")) == 2
    assert "a.csv:3" in notices[0]


def test_short_rows_and_odd_headers(read, notices):
    assert read(" a ,a,,a_2\n1,2,3,4,,\n5\n") == [
        {"a": "1", "a_3": "2", "column_3": "3", "a_2": "4"},
        {"a": "5", "a_3": "", "column_3": "", "a_2": ""},
    ]
    assert len(notices) == 2


def test_lines_inside_cells_do_not_vote_for_another_separator(read):
    assert read('a,b\n1,"\nx;y\nx;y\nx;y\nx;y"\n') == [{"a": "1", "b": "\nx;y" * 4}]


def test_a_spreadsheets_tsv_keeps_its_quoted_cells(read):
    assert read('a\tb\n"x\ty"\t"two\nlines"\n', "a.tsv") == [{"a": "x\ty", "b": "two\nlines"}]


def test_a_huge_cell(read):
    assert read("a,b\n1," + "x" * 500_000) == [{"a": "1", "b": "x" * 500_000}]


@pytest.mark.parametrize(
    "texts", [['"open', "b", "c"], ['"open', "b", 'shut"'], ['"Hi" she said', '"all"'], ['5" disk', '"all"']]
)
def test_stray_quotes_in_tsv_are_text(read, texts):
    rows = read("label\ttext\n" + "".join(f"ham\t{text}\n" for text in texts), "a.tsv")
    assert [row["text"] for row in rows] == texts


CELLS = st.text('ab ,;|"\né', max_size=6).map(lambda text: text + "x")


@pytest.mark.parametrize("delimiter", ",;\t")
@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(rows=st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=4))
def test_what_a_spreadsheet_writes_reads_back(read, delimiter, rows):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("p", "q", "r"), *rows])
    assert [tuple(row.values()) for row in read(text.getvalue())] == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2\n3,4,5\n", r"a.csv:3: this row has 3 cells"),
        ("a.csv", "text\nhello, world\nfoo, bar\n", r"a.csv:2: .*items.delimiter"),
        ("a.csv", "price\n1,5\n2,5\n", r"a.csv:2: .*items.delimiter"),
        ("a.csv", 'a,b\n1,"open\n2,x\n', "a.csv:2: .*double quote"),
        ("a.csv", "a,b;c\n1,2;3\n", "items.delimiter"),
        ("a.csv", "a\né\n".encode() + b"\xe9\n", "a.csv:3: .*items.encoding"),
        ("a.csv", "a,b\n".encode("utf-16-le"), "items.encoding"),
        ("a.csv", b"PK\x03\x04", "workbook"),
        ("a.xlsx", "a,b\n", "not a readable xlsx"),
        ("a.jsonl", '{"a": 1}\n\n{"a": }\n', "a.jsonl:3: not valid JSON"),
        ("a.jsonl", '{"a": 1}\n{"a": 2\n', "a.jsonl:2: not valid JSON"),
        ("a.jsonl", '{"a": 1, "a": 2}\n', "twice"),
        ("a.jsonl", "[1, 2]\n[3, 4]\n", "one object per line"),
        ("a.json", '[{"a": 1},\n{"a": 2}', "ends before"),
        ("a.json", '[{"a": 1},', "not valid JSON"),
        ("a.json", '[{"a": ' + "[" * 5000 + "]" * 5000 + "}]", "nested too deeply"),
        ("a.jsonl", '{"a": ' + "[" * 600 + "]" * 600 + "}", "nested too deeply"),
        ("a.json", '{"x": [{"a": 1}], "y": [{"a": 2}]}', "items.sheet"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_refusals(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        list(read_rows(tmp_path / "a.csv", "a.csv", Items(), print))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_json_as_a_list_or_as_lines(read, name):
    rows = [{"n": n, "text": "é😀" * (n % 40), "more": {"ok": [True, None, 1.5]}} for n in range(1000)]
    assert read(json.dumps(rows, indent=1).encode("utf-16"), name) == rows
    assert read("\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)), name) == rows


def test_other_json_shapes(read):
    assert read('{"count": 1, "data": [{"a": 1}]}', "a.json") == [{"a": 1}]
    assert read('{"x": [{"a": 1}], "y": [{"a": 2}]}', "a.json", sheet="Y") == [{"a": 2}]
    assert read('["x", 2]', "a.json") == [{"value": "x"}, {"value": 2}]
    assert read('{"a": NaN, "b": "\\ud83d", "c": 0.12345678901234567890123}', "a.jsonl") == [
        {"a": None, "b": "\ufffd", "c": "0.12345678901234567890123"}
    ]


def workbook(formats=None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def test_a_workbook_gives_what_the_csv_gives(read):
    rows = [["Prices"], [], [None, "id", "text", "price"], [None, 7, "Café", "1,5"], []]
    rows.append([None, 8.0, 'a "b"', datetime.date(2026, 1, 2)])
    assert read(workbook({"B4": "000"}, data=rows), "a.xlsx") == ROWS


def test_workbook_cells_as_text(read):
    cells = [0.1 + 0.2, 0.07, 1.5, 1.239, True, datetime.datetime(2026, 1, 2, 3, 4), None]
    (row,) = read(workbook({"B2": "0%", "C2": "0.00", "D2": "0.00"}, data=[list("abcdefg"), cells]), "a.xlsx")
    assert list(row.values()) == ["0.3", "7%", "1.50", "1.239", "TRUE", "2026-01-02 03:04:00", ""]


def test_sheets_and_formulas(read):
    book = workbook(One=[["a"], ["=1+1"]], Two=[["a"], [2]])
    assert read(book, "a.xlsx", sheet="two") == [{"a": "2"}]
    assert read(workbook(README=[["Hello"]], Two=[["a"], [2]]), "a.xlsx") == [{"a": "2"}]
    for sheet, message in [(None, "One, Two.*items.sheet"), ("Tow", "no sheet"), ("One", "A2 has no saved value")]:
        with pytest.raises(InputError, match=message):
            read(book, "a.xlsx", sheet=sheet)


def test_shown_row():
    row = {"Text": "a", "text ": "b", "ID": 1}
    assert shown_row(row, None) == row
    assert list(shown_row(row, ["id", "Text", "absent"]).items()) == [("id", 1), ("Text", "a")]
