"""Image files as items, asked about directly and at the batch APIs."""

import base64
import sqlite3
from contextlib import closing

import pytest

from tests.engines.helpers import ANTHROPIC, BATCH, OPENAI
from tests.support.pictures import COLOUR, COLOURS, name_colours, png
from tests.support.project import MODEL, asked_ids
from tests.support.server import ModelServer


def set_up(project, model, images, texts=1):
    for number, colour in enumerate(images):
        project[f"in/{number:02}.png"] = png(colour)
    for number in range(texts):
        project[f"in/text{number}.txt"] = f"Text {number}."
    output, models = {"path": "out.jsonl", "schema": COLOUR}, {"worker": model, "planner": model}
    project.agent_recipe(task="Name its colour.", items={"files": "in/*"}, output=output, models=models)


def colours(project):
    return [row.get("colour") for row in project.results()]


@pytest.mark.parametrize(("model", "flags"), [(MODEL, ()), (OPENAI, BATCH)])
def test_each_item_gets_its_own_picture_and_the_ledger_has_each_once(project, serve, model, flags):
    set_up(project, model, [*COLOURS, "red", "red"])
    server = serve(name_colours)
    if flags:
        project.run(*flags, "--detach", code=None)
        project.cli("resume")
    else:
        project.run()
    assert colours(project) == [*COLOURS, "red", "red", "none"] and len(asked_ids(server)) == 7
    assert any(seen.batched and seen.pictures for seen in server.requests) == bool(flags)
    with closing(sqlite3.connect(project.ledger_file())) as ledger:
        dump = "".join(ledger.iterdump())
    red = server.requests[0].pictures[0].data
    assert dump.count(red.hex().upper()) == 1 and base64.b64encode(red).decode() not in dump
    assert "image/png 560x560" in project.cli("log", "--item", "in/00.png").out


@pytest.mark.parametrize(
    ("model", "blind", "flags", "count"), [(MODEL, "refuses", (), 25), (ANTHROPIC, "drops", BATCH, 2)]
)
def test_a_blind_model_fails_only_the_pictures_until_it_is_mended(project, model, blind, flags, count):
    set_up(project, model, ["blue"] * count, texts=3)
    with ModelServer(name_colours) as server:
        project.env |= server.env
        server.blind = blind
        assert f"{model} cannot see pictures" in project.run(*flags, code=1).text
        assert project.counts() == {"done": 3, "failed": count}
        server.blind = None
        project.cli("resume", "--retry")
    assert colours(project) == ["blue"] * count + ["none"] * 3


def test_a_submission_that_was_answered_blind_is_not_taken_under_another_model(project, serve):
    set_up(project, ANTHROPIC, ["blue"], texts=0)

    def see_from_now_on(seen):
        server.blind = None
        return name_colours(seen)

    server = serve(see_from_now_on)
    server.blind = "drops"
    project.run(*BATCH, "--detach", code=None)
    project.cli("resume", "--model", "anthropic/claude-opus-5-5")
    assert colours(project) == ["blue"] and [len(seen.pictures) for seen in server.requests] == [0, 1]
