"""What a model is shown of a frame, and the frame that comes back."""

import datetime as dt
import enum
import os
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import BaseModel, SecretStr

from orchestrator import Checkpoint, InputError
from tests.support.project import LABELS, MODEL, each, items_in, parity

NOON = dt.datetime(2026, 1, 31, 12, tzinfo=dt.UTC)


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Visit:
    day: dt.date
    colour: Colour


class Account(BaseModel):
    opened: dt.date
    password: SecretStr


class Table:
    """A frame of another library. It gives its columns when it is iterated."""

    columns = ("n",)

    def __iter__(self):
        return iter(self.columns)


def labelled(items, schema=LABELS, **options):
    return Checkpoint().map("Say if n is even.", items, schema, model=MODEL, **options)


@pytest.fixture
def shown(serve):
    """Maps the items, and gives the run and the rows that the model saw."""
    server = serve(each(lambda item: {"result": {"label": "odd"}}))
    return lambda items: (labelled(items), [item.row for seen in server.requests for item in items_in(seen)])


def test_the_values_of_a_pandas_frame_are_shown_as_they_are_and_come_back_untouched(shown):
    columns = {
        "when": (pd.to_datetime([NOON, None]).tz_convert("Europe/Paris"), "2026-01-31T13:00:00+01:00", None),
        "price": (np.array([19.99, np.nan], dtype="float32"), 19.99, None),
        "ratio": ([np.inf, -np.inf], "Infinity", "-Infinity"),
        "id": (pd.array([2**60 + 1, pd.NA], dtype="Int64"), 2**60 + 1, None),
        "flag": (pd.array([True, None], dtype="boolean"), True, None),
        "kind": (pd.Categorical(["a", None]), "a", None),
        "exact": ([Decimal("1.10"), Decimal("NaN")], "1.10", None),
        "late": (pd.to_timedelta(["-1h", None]), "-0 days 01:00:00", None),
        "month": (pd.PeriodIndex(["2026-01", None], freq="M"), "2026-01", None),
        "band": (pd.cut([1, np.nan], [0, 2.5]), "(0.0, 2.5]", None),
        "nested": ([{"at": np.datetime64("NaT", "s")}, np.array([[0.1, np.nan]], "f4")], {"at": None}, [[0.1, None]]),
    }
    frame = pd.DataFrame({name: values for name, (values, *_) in columns.items()}, index=[7, 7])
    run, rows = shown(frame)
    assert rows == [{name: seen[row] for name, (_, *seen) in columns.items()} for row in (0, 1)]
    assert list(run.frame()) == [*columns, "label", "_error"]
    pd.testing.assert_frame_equal(run.frame()[list(columns)], frame)


def test_the_values_of_a_polars_frame_are_shown_as_they_are_and_come_back_untouched(shown):
    columns = {
        "when": (pl.Series([NOON, None]), "2026-01-31T12:00:00+00:00", None),
        "price": (pl.Series([19.99, float("nan")], dtype=pl.Float32), 19.99, None),
        "kind": (pl.Series(["a", None], dtype=pl.Categorical), "a", None),
        "exact": (pl.Series([Decimal("0.00000010"), None]), "0.00000010", None),
        "late": (pl.Series([dt.timedelta(hours=-1), None]), "-1:00:00", None),
        "nested": (pl.Series([{"days": [NOON.date()]}, None]), {"days": ["2026-01-31"]}, None),
    }
    frame = pl.DataFrame({name: values for name, (values, *_) in columns.items()})
    run, rows = shown(frame.lazy())
    assert rows == [{name: seen[row] for name, (_, *seen) in columns.items()} for row in (0, 1)]
    assert run.frame().drop("label", "_error").equals(frame) and run.frame()["label"].to_list() == ["odd", "odd"]


@pytest.mark.parametrize(
    ("items", "row", "names"),
    [
        (pd.DataFrame([[1, 2]]), {"0": 1, "1": 2}, [0, 1, "label", "_error"]),
        (pd.DataFrame({"n": [1]}, index=["Oslo"]), {"index": "Oslo", "n": 1}, ["n", "label", "_error"]),
        (pd.DataFrame({"n": [1]}).set_index("n", drop=False), {"n": 1}, ["n", "label", "_error"]),
        (pd.DataFrame({"n": [1]}, index=pd.Index([5], name="n")), {"n_2": 5, "n": 1}, ["n", "label", "_error"]),
        (
            pd.DataFrame({"label": ["a"], "n": [1]}).groupby("label").agg({"n": ["sum"]}),
            {"label": "a", "n.sum": 1},
            [("n", "sum"), ("label_result", ""), ("_error", "")],
        ),
        (pd.Series(["a"], index=[9]), {"value": "a"}, ["value", "label", "_error"]),
        (pl.Series("label", ["a"]), {"value": "a"}, ["label", "label_result", "_error"]),
    ],
)
def test_columns_and_indexes_of_any_shape(shown, items, row, names):
    run, rows = shown(items)
    assert (rows, list(run.frame().columns)) == ([row], names)
    assert list(getattr(run.frame(), "index", [])) == list(getattr(items, "index", []))


def test_a_narrow_float_in_arrow_gains_no_digits(shown):
    table = pa.table({"price": pa.array([19.99, None], pa.float32())})
    assert shown(table)[1] == [{"price": 19.99}, {"price": None}]
    assert shown(table.to_pandas(types_mapper=pd.ArrowDtype))[1] == [{"price": 19.99}, {"price": None}]


def test_a_list_may_hold_the_same_values_and_instances(shown):
    day = NOON.date()
    instances = [Visit(day, Colour.RED), Account(opened=day, password="x"), pd.Series({"n": 1})]
    run, rows = shown([{np.int64(1): {"b", "a"}}, *instances, pd.NaT])
    assert rows == [
        {"1": ["a", "b"]},
        {"day": "2026-01-31", "colour": "red"},
        {"opened": "2026-01-31", "password": "**********"},
        {"n": 1},
        {"value": None},
    ]
    assert run.instances() == [{"label": "odd"}] * 5
    with pytest.raises(InputError, match="not a data frame"):
        run.frame()


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_rows_without_a_result_say_why_and_no_column_is_overwritten(serve, kind):
    serve(each(lambda item: {"problem": "unclear"} if item.row["n"] == 2 else {"result": {"n": 2**60 + 1}}))
    frame = kind({"n": [1, 2, 3], "_error": ["", None, None]})
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "note": {"type": "string"}}}
    result = labelled(frame, schema, limit=2).frame()
    assert type(result) is type(frame)
    assert list(pa.table(result).to_pydict().items()) == [
        ("n", [1, 2, 3]),
        ("_error_input", ["", None, None]),
        ("n_result", [2**60 + 1, None, None]),
        ("note", [None] * 3),
        ("_error", [None, "the model could not do it: unclear", "pending: the run has not finished this item"]),
    ]


def test_a_row_that_failed_in_one_map_is_no_data_for_the_next(serve):
    server = serve(each(parity))
    first = labelled(pd.DataFrame({"n": [1, 2]}), limit=1).frame()
    done, failed = labelled(first).results()
    assert (done.state, failed.state) == ("done", "failed") and "map its frame again" in failed.error
    assert len([item for seen in server.requests for item in items_in(seen)]) == 2
    # In a list, that key is the caller's own data.
    assert labelled(first.to_dict("records")).instances() == [{"label": "odd"}, {"label": "even"}]


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.table])
def test_a_typed_column_loses_no_value(serve, kind):
    answers = {"number": [1, 2.5], "record": [{"a": 1}, {"b": ["x"]}], "mixed": [1, "1"], "truth": [True, 1]}
    serve(each(lambda item: {"result": {name: values[item.row["n"]] for name, values in answers.items()}}))
    result = pa.table(labelled(kind({"n": [0, 1]}), {"type": "object"}).frame()).to_pydict()
    assert [result[name] for name in answers] == [
        [1, 2.5],
        [{"a": 1, "b": None}, {"a": None, "b": ["x"]}],
        ["1", '"1"'],
        ["true", "1"],
    ]


def test_results_stay_beside_their_rows_when_the_caller_changes_the_frame(serve):
    serve(each(parity))
    frame = pd.DataFrame({"n": [2, 1, 2]})
    run = labelled(frame)
    frame.loc[0, "n"] = 5
    assert run.frame()[["n", "label"]].values.tolist() == [[2, "even"], [1, "odd"], [2, "even"]]
    assert list(frame) == ["n"]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (Table(), "gives its columns and not its rows"),
        (pd.DataFrame([[1, 2]], columns=["n", "n"]), "several columns called 'n'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "several columns called '1'"),
        (pl.DataFrame({"n": [1], "photo": [b"\xff"]}), r"items\[0\]\['photo'\] is not plain data"),
        (pd.DataFrame({"n": []}), "items is empty"),
        (pl.DataFrame(), "items is empty"),
        (Account(opened=NOON.date(), password="x"), "items is one Account"),
        ({"n": [1, 2]}, "items is one dict"),
        ("12", "items is one str"),
        (bytearray(b"12"), "items is one bytearray"),
        (12, "items is one int"),
    ],
)
def test_what_would_not_give_rows_is_refused(items, message):
    with pytest.raises(InputError, match=message):
        labelled(items)
    assert os.listdir() == []
