"""A streamed reply must come to the same as a whole one, and one that breaks off must not pass for whole."""

import json

import pytest

from orchestrator.models.conversation import Checkpoint, Tool, ToolResult, Turn
from orchestrator.models.provider import Fault, FaultKind
from orchestrator.models.streaming import StreamPolicy
from tests.support.server import BreaksOff, Calls, CutOff, Error, Garbage, Refusal

MODELS = ["anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/small"]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
READ = Tool("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
ASKED = Checkpoint("Be exact.", (Turn("user", "The task."),), (READ,), SCHEMA).fork().add(Turn("user", "the batch"))
ANSWER = {"text": "é😀\u2028\r\ndata: [DONE]\n\n" * 20}
CALLS = Calls(("read", {"path": "a"}), ("read", {"path": "b"}))


def gist(reply):
    return reply.stop, reply.answer, reply.turn.text, [call.arguments for call in reply.turn.calls], reply.usage.total


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("answer", [ANSWER, CALLS, CutOff('{"text": "so far'), Refusal()])
def test_a_stream_comes_to_the_same_as_a_whole_reply(connect, model, answer):
    client = connect(model, answer)
    whole, streamed = client.send(ASKED), client.send(ASKED, stream=True)
    assert [bool(seen.body.get("stream")) for seen in client.server.requests] == [False, True]
    assert gist(streamed) == gist(whole)


@pytest.mark.parametrize("model", MODELS)
def test_streamed_calls_go_back_with_their_thinking(connect, model):
    client = connect(model, CALLS, ANSWER)
    turn = client.send(ASKED, stream=True).turn
    results = tuple(ToolResult(call.id, "text") for call in turn.calls)
    assert client.send(ASKED.add(turn, Turn("user", results=results)), stream=True).answer == ANSWER
    assert not client.server.refused


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("error", [None, Error("overloaded"), Error("server")])
def test_a_stream_that_breaks_off_is_no_reply_and_may_have_been_billed(connect, model, error):
    with pytest.raises(Fault) as caught:
        connect(model, BreaksOff(ANSWER, error)).send(ASKED, stream=True)
    assert (caught.value.kind, caught.value.usage) == (FaultKind.PASSING, None)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("body", ["<html>Welcome</html>", "", {}, {"choices": "none"}])
def test_something_else_in_place_of_a_stream_is_a_passing_fault(connect, model, body):
    with pytest.raises(Fault) as caught:
        connect(model, Garbage(body)).send(ASKED, stream=True)
    assert caught.value.kind is FaultKind.PASSING


def test_a_whole_reply_in_place_of_a_stream_is_taken(connect):
    whole = {"choices": [{"message": {"content": json.dumps(ANSWER)}, "finish_reason": "stop"}]}
    assert connect(MODELS[2], Garbage(whole)).send(ASKED, stream=True).answer == ANSWER


def test_only_short_answers_of_a_quick_model_go_unstreamed():
    policy = StreamPolicy()
    assert policy.streams(is_short=True)
    policy.see(seconds=1, tokens=100)
    assert (policy.streams(is_short=True), policy.streams(is_short=False)) == (False, True)
    for seconds, tokens in ((60, 100), (1, 10_000), (1, None)):
        policy.see(seconds, tokens)
        policy.see(seconds=1, tokens=100)
        assert policy.streams(is_short=True)
