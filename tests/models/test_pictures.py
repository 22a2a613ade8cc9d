"""Pictures on the wire and in the budget, and finding out whether a model sees them."""

import asyncio
from dataclasses import replace

import pytest

from orchestrator.billing.meter import RequestSpec
from orchestrator.core.errors import ItemError, Paused
from orchestrator.models.conversation import Checkpoint, Turn
from orchestrator.models.protocols.chat import ChatCodec
from orchestrator.models.provider import Fault, FaultKind, Features
from tests.support.pictures import picture, png
from tests.support.server import Error, Garbage, Miscounted, ModelServer
from tests.support.server_model import served_model

CLAUDE, GPT, OTHER = MODELS = ("anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/test")
TASK = Checkpoint("Look closely. " * 400, (Turn("user", "Name the colours."),))
RED, BLUE = replace(picture("red"), caption="first"), replace(picture("blue", 840), caption="second")


def asking(*pictures, checkpoint=TASK):
    return checkpoint.fork().add(Turn("user", "The items.", pictures=pictures))


def ask_in_turn(name, server, *conversations, notice=print, **options):
    """Gives each reply's text or the fault, and the model."""

    async def ask():
        endings = []
        async with served_model(name, server, notice, **options) as model:
            for conversation in conversations:
                try:
                    endings.append((await model.ask(conversation, RequestSpec("worker", 100, [1]))).turn.text)
                except Fault as fault:
                    endings.append(fault)
        return endings, model

    return asyncio.run(ask())


@pytest.mark.parametrize("name", MODELS)
def test_pictures_follow_their_captions_and_the_checkpoint_stays_cached(name):
    with ModelServer(lambda _: "Fine.") as server:
        endings, model = ask_in_turn(name, server, asking(RED, BLUE), asking(BLUE))
    first, second = server.requests
    assert (endings, server.refused, first.last_user) == (["Fine."] * 2, [], "The items.")
    assert [(each.caption, each.data) for each in first.pictures] == [("first", RED.read()), ("second", BLUE.read())]
    assert second.usage.cache_read > 1000 or name == OTHER
    assert len(server.sight_tests) == (name == OTHER)
    assert first.usage.prompt < model.limits.prompt_bound(asking(RED, BLUE)) < 4 * first.usage.prompt


def test_for_a_server_that_cuts_prompts_the_task_and_the_first_caption_are_one_part():
    [_, message] = ChatCodec("small", Features(cuts_at=4096)).request(asking(RED), 10)["messages"]
    assert [part.get("text") for part in message["content"]] == ["Name the colours.\n\nfirst", None, "The items."]


@pytest.mark.parametrize("blind", ["refuses", "drops"])
@pytest.mark.parametrize("name", MODELS)
def test_a_blind_model_is_found_out_once_and_still_gets_text(name, blind):
    with ModelServer(lambda _: "Made up.") as server:
        server.blind = blind
        (first, second, text), model = ask_in_turn(name, server, asking(BLUE), asking(RED), asking())
    assert f"{name} cannot see pictures" in str(first) and "--model NAME" in str(first) and str(second) == str(first)
    assert (text, model.profile.now.refused, model.profile.now.window) == ("Made up.", (), None)
    assert not any("first" in seen.text for seen in server.requests) and len(server.refused) <= 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (OTHER, {"props": {"default_generation_settings": {"n_ctx": 8192}, "modalities": {"vision": False}}}),
        ("ollama/test", {"routes": {"/api/ps": lambda _: {"models": []}, "/api/show": lambda _: {"capabilities": []}}}),
    ],
)
def test_a_server_that_says_it_has_no_vision_is_sent_nothing(name, options):
    with ModelServer(None, **options) as server:
        [fault], _ = ask_in_turn(name, server, asking(RED))
    assert "no vision" in str(fault) and server.requests + server.sight_tests == []


@pytest.mark.parametrize(
    ("answer", "sees"),
    [
        ("I am not sure. Red?", True),
        ("NONE", False),
        (Miscounted("Green, yellow and blue.", 1), True),
        (Miscounted("Red, green and blue.", 1), False),
    ],
)
def test_either_the_answer_or_the_count_shows_that_it_sees(answer, sees):
    with ModelServer(lambda _: "Fine.") as server:
        server.take_sight_test = lambda _: answer
        [ending], _ = ask_in_turn(OTHER, server, asking(RED))
    assert (ending == "Fine.") == sees == bool(server.requests)


def test_a_refused_option_is_not_taken_for_blindness():
    with ModelServer(lambda _: "Fine.") as server:
        answer = server.take_sight_test
        server.take_sight_test = server.respond = lambda seen: Error("rejected") if seen.effort else answer(seen)
        [ending], model = ask_in_turn(OTHER, server, asking(RED), effort="low")
    assert ending.startswith("red") and model.profile.now.refused == ["effort low"]


@pytest.mark.parametrize("name", MODELS)
def test_one_bad_picture_is_not_taken_for_blindness(name):
    def unreadable():
        raise ItemError("page 3 is damaged")

    cut_short, lost = RED.holding(png("red")[:100]), replace(RED, digest="other", read=unreadable)
    with ModelServer(lambda _: "Fine.") as server:
        (refused, unread, good), model = ask_in_turn(name, server, asking(cut_short), asking(lost), asking(BLUE))
    assert "could not process the image" in str(refused) and "cannot see" not in str(refused)
    assert (str(unread), good, model.profile.now.refused) == ("page 3 is damaged", "Fine.", ())


@pytest.mark.parametrize("refusal", [Error("rejected"), Garbage("Request Entity Too Large", 413)])
def test_too_many_pictures_for_a_server_are_an_overflow_so_that_the_item_is_cut(refusal):
    with ModelServer(lambda seen: refusal if len(seen.pictures) > 1 else "Fine.") as server:
        (both, one), model = ask_in_turn(CLAUDE, server, asking(RED, BLUE), asking(RED))
    assert (both.kind, one, model.profile.now.window) == (FaultKind.OVERFLOW, "Fine.", None)


def test_pictures_in_the_checkpoint_of_a_blind_model_pause_the_run():
    with ModelServer(None) as server, pytest.raises(Paused, match=r"cannot see pictures.*The checkpoint holds some"):
        server.blind = "drops"
        ask_in_turn(OTHER, server, asking(checkpoint=replace(asking(RED).base, turns=asking(RED).turns)))


def test_a_model_that_counts_pictures_dearly_raises_their_worst_case_only():
    with ModelServer(lambda seen: Miscounted("Fine.", 1500 + 20_000 * len(seen.pictures))) as server:
        _, model = ask_in_turn(GPT, server, asking(RED))
    assert model.limits.prompt_bound(asking(RED, BLUE, RED)) > 61_500
    assert model.limits.prompt_bound(asking()) < 7_000
