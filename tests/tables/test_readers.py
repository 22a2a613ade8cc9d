import gzip
import json
import zipfile
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from orchestrator.core.errors import InputError
from orchestrator.recipe.schema import Items
from orchestrator.sinks.output.formats.base import OutputTable
from orchestrator.sinks.output.formats.parquet import Parquet
from orchestrator.sources.tables.parquet import types_to_text
from orchestrator.sources.tables.reader import read_rows

MOMENT = 1_769_853_600_123_456_789
BERLIN = pa.timestamp("ns", "Europe/Berlin")
# An Arrow type, a value of it, and how that is read.
VALUES = [
    (pa.date32(), date(2026, 1, 31), "2026-01-31"),
    (BERLIN, MOMENT, "2026-01-31T11:00:00.123456789+01:00"),
    (pa.timestamp("ms"), -1, "1969-12-31T23:59:59.999000"),
    (pa.timestamp("us", "+09:00"), datetime(9999, 12, 31, 23), "9999-12-31T23:00:00+00:00"),
    (pa.time64("ns"), 1, "00:00:00.000000001"),
    (pa.time32("ms"), time(9, 30), "09:30:00"),
    (pa.duration("ms"), -1500, "-PT1.500000S"),
    (pa.decimal128(38, 10), Decimal("0.0000000010"), "0.0000000010"),
    (pa.uint64(), 2**64 - 1, 2**64 - 1),
    (pa.float32(), 19.99, 19.99),
    (pa.float64(), float("-inf"), "-Infinity"),
    (pa.binary(), b"\xff\x00", "base64:/wA="),
    (pa.large_binary(), "né".encode(), "né"),
    (pa.binary(), b"base64:", "base64:YmFzZTY0Og=="),
    (pa.uuid(), UUID(int=7).bytes, str(UUID(int=7))),
    (pa.large_string(), "007", "007"),
    (pa.dictionary(pa.int32(), pa.string()), "bug", "bug"),
    (pa.list_(pa.struct({"at": BERLIN})), [{"at": 0}, None], [{"at": "1970-01-01T01:00:00+01:00"}, None]),
    (pa.large_list(pa.float64()), [0.5], [0.5]),
    (pa.map_(pa.string(), pa.date32()), [("due", date(2026, 1, 1))], {"due": "2026-01-01"}),
    (pa.map_(pa.string(), pa.int8()), [("a", 1), ("a", 2)], [["a", 1], ["a", 2]]),
    (pa.map_(pa.int8(), pa.duration("s")), [(1, 2)], [[1, "PT2S"]]),
    (pa.null(), None, None),
]


def read(file, notices=None, **options):
    notice = [].append if notices is None else notices.append
    return [row.values for row in read_rows(file, file.name, Items(**options), notice)]


@pytest.mark.parametrize(("kind", "value", "plain"), VALUES, ids=[str(each[0]) for each in VALUES])
def test_a_parquet_value_is_plain_data_and_is_written_back_with_its_type(tmp_path, kind, value, plain):
    source, copy = tmp_path / "in.parquet", tmp_path / "out.parquet"
    pq.write_table(pa.table({"x": pa.array([value, None], kind)}), source)
    rows = json.loads(json.dumps(read(source), allow_nan=False))
    assert rows == [{"x": plain}, {"x": None}]
    before = pq.read_table(source)
    with copy.open("wb") as out:
        Parquet().write(out, OutputTable(["x"], lambda: rows, input_types=types_to_text({"x": before["x"].type})))
    assert pq.read_table(copy).equals(before)


def test_nan_is_missing_and_a_repeated_name_keeps_its_column(tmp_path):
    file, notices = tmp_path / "a.parquet", []
    pq.write_table(pa.table([[float("nan")], ["b"]], names=["x", "x"]), file)
    assert read(file, notices) == [{"x": None, "x_2": "b"}]
    assert "'x_2'" in notices[0] and "NaN is read as a missing value" in notices[1]


@pytest.mark.parametrize(
    "nan",
    [
        pa.array([[{"a": float("nan")}]]),
        pa.array([[("a", float("nan"))]], pa.map_(pa.string(), pa.float32())),
        pa.array([[float("nan")]], pa.list_(pa.float64(), 1)),
    ],
)
def test_nan_inside_a_value_gets_its_notice_too(tmp_path, nan):
    file, notices = tmp_path / "a.parquet", []
    pq.write_table(pa.table({"x": nan, "only_null": [[1.5, None]]}), file)
    read(file, notices)
    assert notices == ["a.parquet: NaN is read as a missing value, and is null in the output: x."]


def test_a_named_pandas_index_is_a_column_even_where_only_its_range_is_stored(tmp_path):
    import pandas as pd

    file = tmp_path / "a.parquet"
    pd.DataFrame({"text": ["a", "b"]}, index=pd.RangeIndex(5, 7, name="ticket")).to_parquet(file)
    assert read(file) == [{"ticket": 5, "text": "a"}, {"ticket": 6, "text": "b"}]


def test_sparks_timestamps_do_not_wrap_around(tmp_path):
    file = tmp_path / "a.parquet"
    table = pa.table({"until": [datetime(9999, 12, 31)]})
    pq.write_table(table, file, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(file) == [{"until": "9999-12-31T00:00:00"}]


def test_a_workbooks_shared_text_keeps_what_only_looks_like_an_escape(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "text", 0
    book.save(plain := tmp_path / "plain.xlsx")
    space, kind = "http://schemas.openxmlformats.org/spreadsheetml/2006/main", openpyxl.xml.constants.SHARED_STRINGS
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(file := tmp_path / "a.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace('t="n"', 't="s"')
            new.writestr(name, text.replace("</Types>", f'<Override PartName="/s.xml" ContentType="{kind}"/></Types>'))
        new.writestr("s.xml", f'<sst xmlns="{space}"><si><t>_x005F_x000D_ _x000D_</t></si></sst>')
    assert read(file) == [{"text": "_x000D_ \r"}]


def test_a_damaged_parquet_file_is_an_error(tmp_path):
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": ["first", "second"]}), file, write_page_checksum=True, compression="none")
    whole = file.read_bytes()
    for data in (b"", b"a,b\n", whole[:-9], whole.replace(b"first", b"frist", 1)):
        file.write_bytes(data)
        with pytest.raises(InputError, match=r"a\.parquet: not a readable Parquet file"):
            read(file)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv.gz", "Export\n\nn;text\n1;né\n2;b\n".encode("cp1252")),
        ("a.TSV.GZ", "n\ttext\n1\tné\n2\tb\n".encode("utf-16")),
        ("a.jsonl.gz", '{"n": "1", "text": "né"}\n{"n": "2", "text": "b"}\n'.encode()),
        ("a.json.gz", '{"data": [{"n": "1", "text": "né"}, {"n": "2", "text": "b"}]}'.encode()),
        ("unmarked.csv", "n,text\n1,né\n2,b\n".encode()),
    ],
)
def test_a_gzipped_file_reads_as_it_would_unpacked_in_however_many_members(tmp_path, name, data):
    (file := tmp_path / name).write_bytes(gzip.compress(data[:9]) + gzip.compress(data[9:]))
    assert read(file) == [{"n": "1", "text": "né"}, {"n": "2", "text": "b"}]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz"])
def test_a_gzipped_file_that_is_cut_or_damaged_anywhere_never_gives_other_rows(tmp_path, name):
    file, whole = tmp_path / name, gzip.compress(b"1\n22\n333\n4444\n")
    cut = [whole[:size] for size in range(len(whole))]
    # The ten bytes of the header hold no data.
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(10, len(whole))]
    for data in (*cut, *flipped, whole + b"more"):
        file.write_bytes(data)
        with pytest.raises(InputError, match="gzip"):
            read(file)
