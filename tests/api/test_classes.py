"""A class as the schema of a map, and a map's concurrency."""

import datetime as dt
import enum
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import polars as pl
import pytest
from pydantic import AliasPath, BaseModel, ConfigDict, Field, RootModel, computed_field, field_validator

from orchestrator import Checkpoint, InputError, open_run
from tests.support.project import LABELS, MODEL, asked_ids, each, parity


class Kind(enum.Enum):
    BUG = "bug"
    QUESTION = "question"


class Card(BaseModel):
    method: Literal["card"]
    amount: Decimal


class Cash(BaseModel):
    method: Literal["cash"]


class Ticket(BaseModel):
    model_config = ConfigDict(strict=True)

    kind: Kind = Field(alias="Kind")
    due: dt.date = Field(ge=dt.date(2020, 1, 1))
    paid: Annotated[Card | Cash, Field(discriminator="method")]
    owner: str | None = Field(default="nobody", validation_alias=AliasPath("people", 0))
    parts: list["Ticket"] = []


def numbers_but(unlucky, error=ValueError):
    """Classes that differ only in their validators, and so have the same JSON Schema."""

    class Number(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def _lucky(cls, n):
            if n == unlucky:
                raise error("that one is unlucky")
            return n

    return Number


def mapped(items, schema, **options):
    return Checkpoint().map("Do it.", items, schema, **{"model": MODEL, **options})


def echo_until_told(seen):
    return each(lambda item: {"result": {"n": item.row["value"] + 100 * ("unlucky" in seen.text)}})(seen)


def test_answers_come_back_as_instances_and_as_typed_columns(serve):
    part = {"Kind": "question", "due": "2026-02-01", "paid": {"method": "cash"}, "owner": "Ann"}
    answer = {"Kind": "Bug", "due": "2026-01-31", "paid": {"method": "card", "amount": "1.10"}, "parts": [part]}
    serve(each(lambda item: {"result": answer}))
    run = mapped(pl.DataFrame({"text": ["a"]}), Ticket)
    (ticket,) = run.instances()
    assert (ticket.kind, ticket.paid.amount, ticket.parts[0].owner) == (Kind.BUG, Decimal("1.10"), "Ann")
    frame = run.frame()
    assert frame.columns == ["text", "kind", "due", "paid", "owner", "parts", "_error"]
    assert frame.row(0)[1:5] == ("bug", dt.date(2026, 1, 31), {"method": "card", "amount": Decimal("1.10")}, "nobody")


@pytest.mark.parametrize("model", ["anthropic/claude-haiku-5-5", "openai/gpt-6-luna"])
def test_the_providers_take_the_schema_of_a_class(serve, model):
    server = serve(each(lambda item: {"problem": "unclear"}))
    assert "unclear" in mapped(["a"], Ticket, model=model).results()[0].error
    assert server.refused == [] and "Kind" in str(server.requests[0].schema)


def test_a_dataclass_is_a_schema_too(serve):
    @dataclass
    class Number:
        n: int

    serve(echo_until_told)
    assert mapped([1], Number).instances() == [Number(1)]


@pytest.mark.parametrize("error", [ValueError, KeyError])
def test_an_answer_that_a_validator_rejects_is_asked_for_again_with_the_reason(serve, error):
    server = serve(echo_until_told)
    assert [each.n for each in mapped([12, 13], numbers_but(13, error)).instances()] == [12, 113]
    assert asked_ids(server) == ["1", "2", "2"]


def test_an_answer_that_stays_wrong_is_a_failed_row_also_after_a_retry(serve):
    serve(each(lambda item: {"result": {"n": item.row["value"]}}))
    run = mapped([12, 13], numbers_but(13))
    run.resume(retry=True)
    assert run.instances()[1] is None and run.status().items.failed == 1
    assert run.results()[1].error.endswith("Number rejects the result: n: Value error, that one is unlucky")


@pytest.mark.parametrize("fresh", [False, True])
def test_after_a_validator_is_changed_only_the_answers_that_it_rejects_are_paid_for_again(serve, fresh):
    server = serve(echo_until_told)
    mapped([12, 13], numbers_but(0))
    assert [each.n for each in mapped([12, 13], numbers_but(13), fresh=fresh).instances()] == [12, 113]
    assert asked_ids(server).count("1") == 1


def test_an_answer_for_which_a_computed_field_raises_is_a_failed_row(serve):
    class Share(BaseModel):
        n: int

        @computed_field
        def share(self) -> float:
            return 1 / self.n

    serve(echo_until_told)
    frame = mapped(pl.Series([2, 0]), Share).frame()
    assert frame["share"].to_list() == [0.5, None] and "ZeroDivisionError" in frame["_error"][1]


def test_what_landed_without_the_class_does_not_pass_for_done(serve):
    serve(echo_until_told)
    run = mapped([12, 13], numbers_but(13), limit=1)
    open_run().resume()
    assert [result.state for result in run.results()] == ["done", "failed"] and run.instances()[1] is None
    run.resume()
    assert [each.n for each in run.instances()] == [12, 113]


class Hook(BaseModel):
    call: Callable[[], None]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (RootModel[list[str]], "does not describe an object"),
        (list[Cash], "does not describe an object"),
        (Kind, "Kind does not describe an object"),
        (Cash(method="cash"), "not a class"),
        (Hook, "Hook has no JSON Schema"),
        (threading.Thread, "Thread has no JSON Schema"),
    ],
)
def test_a_class_that_cannot_be_a_result_is_refused(schema, message):
    with pytest.raises(InputError, match=message):
        mapped([1], schema)
    assert os.listdir() == []


def test_concurrency_is_the_batches_in_flight_and_may_change_within_a_run(serve):
    rows, in_flight, most, company = [{"n": n} for n in range(9)], [], [], threading.Barrier(3, timeout=30)

    def respond(seen):
        in_flight.append(seen)
        most.append(len(in_flight))
        # A process sends its first request alone.
        if len(most) > 6:
            company.wait()
        in_flight.pop()
        return each(parity)(seen)

    server, options = serve(respond), {"batch_size": 1, "use_cache": False}
    first = mapped(rows, LABELS, concurrency=1, limit=5, **options)
    assert max(most) == 1
    assert mapped(rows, LABELS, concurrency=3, **options) == first
    assert max(most) == 3 and sorted(asked_ids(server)) == list("123456789")
    with pytest.raises(InputError, match="concurrency is 0"):
        mapped(rows, LABELS, concurrency=0)
