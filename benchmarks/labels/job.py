"""A job with a student, through the installed command, against a simulated provider that replays a teacher."""

import csv
import json
from dataclasses import dataclass

from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.speed import ours
from benchmarks.speed.cost import MODEL
from benchmarks.speed.place import Used, fresh_place
from benchmarks.speed.tickets import Spoiled
from orchestrator.models.prices import price_of
from orchestrator.recipe.schema import DEFAULT_ENCODER
from orchestrator.workers.student.encoder import Encoder
from tests.support.answers import as_asked
from tests.support.project import asked_ids
from tests.support.server import ModelServer

TASK = "Give the intent of this question from a bank's customer."
MOST_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Outcome:
    asked: int
    """Every row in every request: lessons, samples and the rows that the student was unsure of."""
    agreeing: int
    usd: float
    used: Used


def schema_of(labels):
    properties = {"label": {"type": "string", "enum": sorted(set(labels))}}
    return {"type": "object", "properties": properties, "required": ["label"], "additionalProperties": False}


def instructions_for(labels):
    return "Choose one of these intents.\n" + "\n".join(
        f"{name}: {name.replace('_', ' ')}" for name in sorted(set(labels))
    )


def bill(server):
    return sum(price_of(MODEL, {}).cost(seen.usage) for seen in server.requests)


def label(texts, teacher, **keys):
    """`keys` go into the recipe."""
    Encoder.load(DEFAULT_ENCODER, notice=print)  # The command has no network, so it must find this in the cache.
    with fresh_place() as place, ModelServer(as_asked(lambda item: {"label": teacher[int(item.id) - 1]})) as server:
        place.env |= server.env | {"HF_HUB_CACHE": HF_HUB_CACHE, "HF_HUB_OFFLINE": "1"}
        with (place.work / "rows.csv").open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([text] for text in ("text", *texts))
        ours.write_recipe(
            place.work,
            task=TASK,
            instructions=instructions_for(teacher),
            items={"rows": "rows.csv"},
            output={"path": "labels.jsonl", "schema": schema_of(teacher)},
            models={"worker": MODEL},
            **keys,
        )
        used = place.measure(ours.RUN, MOST_SECONDS)
        with (place.work / "labels.jsonl").open(encoding="utf-8") as stream:
            given = [json.loads(line)["label"] for line in stream]
    if len(given) != len(teacher):
        raise Spoiled(f"the output has {len(given):,} of {len(teacher):,} rows")
    agreeing = sum(ours == theirs for ours, theirs in zip(given, teacher, strict=True))
    return Outcome(len(asked_ids(server)), agreeing, bill(server), used)
