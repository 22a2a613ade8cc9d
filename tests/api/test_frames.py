import datetime
from decimal import Decimal

import pytest

from orchestrator import Checkpoint, InputError
from tests.support.project import LABELS, MODEL, each, items_in, parity


class Table:
    """Like any frame, it gives its columns when it is iterated."""

    def __init__(self, columns, *rows):
        self.columns, self.rows = columns, [dict(zip(columns, row, strict=True)) for row in rows]

    def __iter__(self):
        return iter(self.columns)


class PandasLike(Table):
    def to_dict(self, orient="dict"):
        assert orient == "records"
        return self.rows


class PolarsLike(Table):
    def to_dicts(self):
        return self.rows


@pytest.mark.parametrize("kind", [PandasLike, PolarsLike])
def test_the_rows_of_a_frame_are_the_items(serve, kind):
    server = serve(each(parity))
    frame = kind(["n", "x"], [1, float("nan")], [2, datetime.date(2026, 1, 31)], [3, Decimal("1.10")])
    run = Checkpoint().map("Say if n is even.", frame, LABELS, model=MODEL)
    assert [result.value["label"] for result in run.results()] == ["odd", "even", "odd"]
    assert [item.row["x"] for seen in server.requests for item in items_in(seen)] == [None, "2026-01-31", "1.10"]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (Table(["n"], [1]), "gives its columns and not its rows"),
        (PandasLike(["n", "n"], [1, 2]), "several columns called 'n'"),
        (PolarsLike(["n"]), "items is empty"),
        ({"n": [1, 2]}, "items is one dict"),
        ("12", "items is one str"),
        (bytearray(b"12"), "items is one bytearray"),
        (12, "items is one int"),
    ],
)
def test_what_would_not_give_rows_is_refused(serve, items, message):
    server = serve(each(parity))
    with pytest.raises(InputError, match=message):
        Checkpoint().map("Say if n is even.", items, LABELS, model=MODEL)
    assert server.requests == []
