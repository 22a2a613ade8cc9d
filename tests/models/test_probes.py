"""A refusal's cause is found by trying, so every server here refuses in words that say nothing."""

import asyncio
import itertools
import threading

import pytest

from orchestrator.billing.meter import RequestSpec
from orchestrator.core.errors import Paused
from orchestrator.models.conversation import Checkpoint, Tool, Turn
from orchestrator.models.provider import Fault, FaultKind
from tests.support.real_servers import lm_studio, refused, refusing, with_output_limit
from tests.support.server import Error, ModelServer
from tests.support.server_model import served_model, wave

CLAUDE, GPT, OTHER = "anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/small"
SCHEMA = {"type": "object", "properties": {"label": {"type": "string", "pattern": "b"}}, "required": ["label"]}
READ = Tool("read", "Reads a file.", {"type": "object", "properties": {}})
CHECKPOINT = Checkpoint("Be exact.", (Turn("user", "The task."),), (READ,), SCHEMA)
ANSWER = {"label": "bug"}
NO = "Computer says no"


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_PATIENCE", "0.5")


def talk(name, respond, use, **settings):
    """Returns what `use` made of the model, the server, and the notices."""
    notices = []

    async def main():
        async with served_model(name, server, notices.append, **settings) as model:
            return await use(model)

    with ModelServer(respond) as server:
        result = asyncio.run(main())
    assert set(server.refused) <= {"temperature is taken only at effort none"}
    return result, server, notices


def answering(_):
    return ANSWER


def ask(model, text, checkpoint=CHECKPOINT):
    return model.ask(checkpoint.fork().add(Turn("user", text)), RequestSpec("worker", 100))


@pytest.mark.parametrize(
    ("name", "refuses", "status", "kept", "told"),
    [
        (OTHER, lambda it: it.tools, 400, {"response_format", "temperature"}, "refuses tools"),
        (OTHER, lambda it: it.tools, 500, {"response_format"}, "refuses tools"),
        (OTHER, lambda it: it.schema, 422, {"tools"}, "goes in the prompt"),
        (OTHER, lambda it: it.schema and it.tools, 400, {"tools"}, "goes in the prompt"),
        (OTHER, lambda it: it.schema or it.tools, 400, {"reasoning_effort"}, "refuses tools"),
        (OTHER, lambda it: b'"pattern":' in it.raw, 500, {"tools", "response_format"}, "a simpler one"),
        (OTHER, lambda it: "max_tokens" in it.body, 400, {"tools", "response_format", "max_completion_tokens"}, ""),
        (OTHER, lambda it: "stream_options" in it.body, 400, {"tools", "response_format"}, "sent whole"),
        (GPT, lambda it: "temperature" in it.body, 400, {"tools", "text", "reasoning"}, "refuses a temperature"),
        (GPT, lambda it: it.effort == "max", 400, {"tools", "reasoning"}, "so high is used"),
        (CLAUDE, lambda it: it.effort, 400, {"tools", "output_config"}, "its own default is used"),
        (CLAUDE, lambda it: b"cache_control" in it.raw, 400, {"tools", "output_config"}, "refuses cache marks"),
    ],
)
def test_what_a_server_refuses_is_left_out_from_then_on_and_no_more(name, refuses, status, kept, told):
    async def twice(model):
        return [(await ask(model, text)).answer for text in ("first", "second")]

    answers, server, notices = talk(name, refusing(refuses, NO, answering, status), twice, effort="max", temperature=0)
    assert answers == [ANSWER] * 2
    last = server.requests[-1]
    assert [seen.last_user for seen in server.requests].count("second") == 1
    assert kept <= set(last.body) and (last.schema or '"label"' in last.system)
    assert told in " ".join(notices)
    assert sum(seen.usage.total for seen in server.requests) < 3_000


def test_requests_that_are_refused_together_share_one_search():
    all_sent = threading.Barrier(3, timeout=10)

    def respond(seen):
        if seen.tools and "<item" in seen.text:
            all_sent.wait()
        return refused(NO) if seen.tools else ANSWER

    replies, server, notices = talk(OTHER, respond, lambda model: wave(model, CHECKPOINT, 3))
    assert [reply.answer for reply in replies] == [ANSWER] * 3
    assert len(notices) == 1 and len(server.requests) <= 20


@pytest.mark.parametrize("failing", [{0}, {0, 1}, {0, 2}, {0, 3}, {0, 1, 2, 3}])
@pytest.mark.parametrize("failure", [Error("server", message="Failed to parse tool call"), refused("tools: try again")])
def test_a_few_stray_failures_blame_nothing_and_teach_nothing(failing, failure):
    numbers = itertools.count()

    async def once(model):
        return (await ask(model, "some words " * 300)).answer, model.profile.now

    (answer, known), _, notices = talk(OTHER, lambda _: failure if next(numbers) in failing else ANSWER, once)
    assert answer == ANSWER and (known.refused, known.window, known.max_output) == ((), None, None)
    assert not [notice for notice in notices if "Trying again" not in notice]


def test_a_server_that_wants_a_large_cap_is_not_taken_for_one_that_refuses_all():
    respond = refusing(lambda it: it.max_output <= 1024 or "poison" in it.text, NO, answering)
    with pytest.raises(Fault, match=NO):
        talk(OTHER, respond, lambda model: ask(model, "poison"))


@pytest.mark.parametrize("name", [CLAUDE, GPT, OTHER])
@pytest.mark.parametrize(
    ("most", "words", "learnt"),
    [(8000, "{asked} is above {most}", 8000), (3000, NO, 2048), (5000, "Not in version 2024-10-21", 4096)],
)
def test_an_output_cap_is_found_whether_or_not_it_is_named(name, most, words, learnt):
    reply, server, notices = talk(name, with_output_limit(most, answering, words), lambda model: ask(model, "first"))
    assert reply.answer == ANSWER and server.requests[-1].max_output == learnt
    assert "window" not in " ".join(notices)


@pytest.mark.parametrize("name", [CLAUDE, GPT, OTHER])
def test_a_prompt_that_is_too_long_gives_the_window(name):
    async def too_long(model):
        with pytest.raises(Fault) as caught:
            await ask(model, "word " * 8000)
        return caught.value.kind, model.limits.window

    (kind, window), _, _ = talk(name, lm_studio(4000, answering, NO), too_long)
    assert kind is FaultKind.OVERFLOW and 2000 < window <= 4300


@pytest.mark.parametrize("size", [1, 4000])
def test_a_request_is_blamed_only_after_one_like_it_has_been_answered(size):
    async def poisoned(model):
        with pytest.raises(Fault, match=NO) as caught:
            await ask(model, "poison " * size)
        return caught.value.kind, model.profile.now

    (kind, known), server, notices = talk(OTHER, refusing(lambda it: "poison" in it.text, NO, answering), poisoned)
    assert kind is FaultKind.REJECTED and (known.refused, known.window, known.max_output) == ((), None, None)
    assert any(seen.usage.total and seen.tools and "The task." in seen.text for seen in server.requests)
    assert not notices


@pytest.mark.parametrize(
    ("respond", "advice"),
    [
        (refusing(lambda it: "poison" in it.text, NO, answering), "Reword them"),
        (lm_studio(150, answering, NO), "too long for it"),
        (lambda _: refused(NO), "not the recipe"),
    ],
)
def test_a_refusal_that_no_item_has_caused_pauses(respond, advice):
    checkpoint = Checkpoint("Be exact.", (Turn("user", "The poison task. " * 100),), (), SCHEMA)
    with pytest.raises(Paused, match=f"{NO}.*{advice}"):
        talk(OTHER, respond, lambda model: ask(model, "first", checkpoint))
