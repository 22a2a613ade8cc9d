"""Every adapter, through its real SDK, against real llama.cpp."""

import asyncio
import json
from dataclasses import replace

import pytest

from orchestrator.models.catalog import make_provider
from orchestrator.models.conversation import Checkpoint, Tool, Turn
from orchestrator.models.local.server import LlamaServer
from orchestrator.models.provider import Fault, FaultKind, Keep
from tests.support.llama import small_model_file
from tests.support.server_model import compatible_provider

CITY = {"type": "object", "properties": {"city": {"enum": ["Rome", "Paris", "Oslo"]}}, "required": ["city"]}
TUTOR = Checkpoint("You answer questions about geography, briefly and correctly.")
FRANCE = "What is the capital of France?"
SEARCH = Tool("search", "Search an atlas.", {"type": "object", "properties": {"text": {"type": "string"}}})


@pytest.fixture(scope="module")
def server():
    with asyncio.Runner() as runner:
        server = runner.run(LlamaServer.start(small_model_file(), context_tokens=1))
        yield server
        runner.run(server.stop())


@pytest.fixture(params=["anthropic", "openai", "compatible"])
def protocol(request, server, monkeypatch):
    prefix = request.param.upper()
    monkeypatch.setenv(f"{prefix}_BASE_URL", server.url if request.param == "anthropic" else f"{server.url}/v1")
    monkeypatch.setenv(f"{prefix}_API_KEY", server.key)
    return request.param


def ask(protocol, checkpoint, *questions, max_output=24):
    async def talk():
        provider = make_provider(f"{protocol}/small", notice=print)
        try:
            await provider.open()
            return [await provider.send(checkpoint.fork().add(Turn("user", text)), max_output) for text in questions]
        finally:
            await provider.close()

    return asyncio.run(talk())


def test_the_converted_model_answers_sensibly_and_usage_is_counted(protocol):
    (reply,) = ask(protocol, TUTOR, FRANCE)
    assert "Paris" in reply.turn.text
    assert reply.stop == "end"
    assert 20 < reply.usage.prompt < 60
    assert 0 < reply.usage.output < 24


def test_a_structured_answer(protocol):
    # llama.cpp ignores the schema in Messages and Responses, so the prompt must do its work.
    (reply,) = ask(protocol, Checkpoint("Repeat the user's text.", schema=CITY), '{"city": "Paris"}')
    assert reply.answer == {"city": "Paris"}


def test_worked_examples_are_followed(protocol):
    examples = []
    for country, city in [("Italy", "Rome"), ("Norway", "Oslo")]:
        examples += [Turn("user", FRANCE.replace("France", country)), Turn("assistant", json.dumps({"city": city}))]
    (reply,) = ask(protocol, Checkpoint("Answer in JSON.", tuple(examples), schema=CITY), FRANCE)
    assert reply.answer == {"city": "Paris"}


@pytest.mark.parametrize("protocol", ["compatible"], indirect=True)
def test_chat_completions_enforces_the_schema(protocol):
    (reply,) = ask(protocol, replace(TUTOR, schema=CITY), "Write a poem.", max_output=60)
    assert reply.answer["city"] in CITY["properties"]["city"]["enum"]


def test_a_checkpoint_is_read_once(protocol):
    checkpoint = Checkpoint(f"{protocol} atlas. " + "Rivers run to the sea. " * 25)
    first, second = ask(protocol, checkpoint, FRANCE, "Name a river.", max_output=2)
    assert first.usage.input > 150 > 20 > first.usage.cache_read
    assert second.usage.cache_read > 150 > 20 > second.usage.input


def test_an_answer_that_is_cut_off_is_no_answer(protocol):
    (reply,) = ask(protocol, replace(TUTOR, schema=CITY), FRANCE, max_output=2)
    assert (reply.answer, reply.usage.output) == (None, 2)
    # llama.cpp's Responses calls every reply completed.
    assert reply.stop == "cut_off" or protocol == "openai"


def test_a_prompt_beyond_the_window_is_an_overflow(protocol, server):
    with pytest.raises(Fault) as caught:
        ask(protocol, TUTOR, "river " * server.abilities.window)
    assert caught.value.kind == FaultKind.OVERFLOW


def test_tools_that_the_template_drops_do_no_harm(protocol, server):
    (bare,) = ask(protocol, TUTOR, FRANCE)
    (reply,) = ask(protocol, replace(TUTOR, tools=(SEARCH,)), FRANCE)
    assert not server.abilities.tools
    assert reply.usage.prompt == bare.usage.prompt
    assert reply.turn.calls == () and "Paris" in reply.turn.text


def test_the_key_is_required(protocol, monkeypatch):
    monkeypatch.setenv(f"{protocol.upper()}_API_KEY", "not-the-right-key")
    with pytest.raises(Fault) as caught:
        ask(protocol, TUTOR, FRANCE)
    assert caught.value.kind == FaultKind.FATAL


def test_a_server_with_no_slot_save_path_does_without_quietly(server, fenced_off):
    async def talk():
        provider = compatible_provider(f"{server.url}/v1", server.key, notice=pytest.fail)
        try:
            await provider.open()
            return await provider.send(TUTOR.fork().add(Turn("user", FRANCE)), 1, Keep.USUAL)
        finally:
            await provider.close()

    assert asyncio.run(talk()).usage.output == 1
    assert not list(fenced_off.rglob("states"))
