"""What holds for all three protocols, through the real SDKs."""

import asyncio
import threading
from dataclasses import replace

import pytest

from orchestrator.models.conversation import Checkpoint, Native, Tool, ToolCall, ToolResult, Turn
from orchestrator.models.provider import Fault, FaultKind, Usage
from orchestrator.models.retries import Pacer
from tests.support.server import Calls, CutOff, Drop, Error, Garbage, Refusal

ANTHROPIC, OPENAI, COMPATIBLE = "anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/small"
every_protocol = pytest.mark.parametrize("name", [ANTHROPIC, OPENAI, COMPATIBLE])
hosted = pytest.mark.parametrize("name", [ANTHROPIC, OPENAI])

ITEM = {"id": {"type": "string"}, "problem": {"type": "string"}, "result": {"type": "object"}}
ITEMS = {"type": "array", "items": {"type": "object", "properties": ITEM, "required": ["id"]}}
SCHEMA = {"type": "object", "properties": {"items": ITEMS}, "required": ["items"]}
ANSWER = {"items": [{"id": "1", "result": {"any": [1, None]}}, {"id": "2", "problem": "no"}]}
READ = Tool("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
BASE = Checkpoint("Be exact.", (Turn("user", "The task. " * 500),), (READ,), SCHEMA)


def ask(text="the batch", base=BASE):
    return base.fork().add(Turn("user", text))


def fault_of(client, conversation=None):
    with pytest.raises(Fault) as caught:
        client.send(conversation or ask())
    return caught.value


@every_protocol
def test_an_answer_comes_back_in_the_original_terms_with_its_usage(connect, name):
    client = connect(name, ANSWER)
    reply = client.send(ask())
    (seen,) = client.server.requests
    assert (reply.stop, reply.answer, reply.usage) == ("end", ANSWER, seen.usage)
    assert (seen.system, seen.last_user, seen.tools, seen.max_output) == ("Be exact.", "the batch", ["read"], 1000)
    assert seen.model == name.partition("/")[2]


@every_protocol
def test_a_tool_round_survives_storage(connect, name):
    client = connect(name, Calls(("read", {"path": "a"}), ("read", {"path": "b"})), ANSWER)
    first = client.send(ask())
    assert first.stop == "tools"
    assert [call.arguments for call in first.turn.calls] == [{"path": "a"}, {"path": "b"}]
    results = tuple(ToolResult(call.id, f"text of {call.arguments['path']}") for call in first.turn.calls)
    second = client.send(
        ask().add(Turn.from_data(first.turn.to_data(), {}.get), Turn("user", "Go on.", results=results))
    )
    assert second.answer == ANSWER
    assert client.server.requests[1].tool_results == ["text of a", "text of b"]


@every_protocol
def test_turns_from_another_protocol_are_sent_as_plain_ones(connect, name):
    foreign = Turn("assistant", "Looking.", (ToolCall("c1", "read", None),), native=Native("other", ({"x": 1},)))
    client = connect(name, ANSWER)
    assert client.send(ask().add(foreign, Turn("user", results=(ToolResult("c1", "", True),)))).answer == ANSWER


@every_protocol
def test_an_unanswered_call_is_rejected(connect, name):
    client = connect(name, Calls(("read", {})))
    assert fault_of(client, ask().add(client.send(ask()).turn, Turn("user", "Well?"))).kind is FaultKind.REJECTED
    assert client.server.refused == ["a tool call was not answered"]


@hosted
def test_thinking_is_bound_to_what_came_before_it(connect, name):
    client = connect(name, Calls(("read", {})), ANSWER)
    turn = client.send(ask()).turn
    result = Turn("user", results=(ToolResult(turn.calls[0].id, "text"),))
    assert fault_of(client, ask("another batch").add(turn, result)).kind is FaultKind.REJECTED
    assert fault_of(client, ask().add(replace(turn, native=None), result)).kind is FaultKind.REJECTED


@every_protocol
@pytest.mark.parametrize("ending", ["user", "system", "assistant", "result"])
def test_batches_share_the_cached_checkpoint_however_it_ends(connect, name, ending):
    call = Turn("assistant", calls=(ToolCall("c1", "read", {}),))
    turns = {
        "system": (),
        "user": (Turn("user", "task"),),
        "assistant": (Turn("user", "task"), Turn("assistant", "example")),
        "result": (Turn("user", "task"), call, Turn("user", results=(ToolResult("c1", "text"),))),
    }
    base = Checkpoint("Be exact. " * 500, turns[ending], (READ,), SCHEMA)
    client = connect(name, ANSWER)
    cold, warm = (client.send(ask(text, base)).usage for text in ("first batch", "second batch"))
    first, second = client.server.requests
    assert first.checkpoint == second.checkpoint
    assert b"first batch" not in first.checkpoint
    assert (cold.cache_read, warm.cache_write) == (0, 0)
    assert cold.cache_write == (0 if name == COMPATIBLE else warm.cache_read)
    assert warm.cache_read > 0.97 * warm.prompt


@hosted
def test_a_checkpoint_may_end_with_the_models_own_turn(connect, name):
    client = connect(name, ANSWER)
    turn = client.send(ask()).turn
    stored = str(turn.to_data())
    earlier = ask().add(turn)
    base = replace(earlier.base, turns=earlier.base.turns + earlier.turns)
    assert [client.send(ask(text, base)).usage.cache_read > 0 for text in "ab"] == [False, True]
    assert str(turn.to_data()) == stored


@hosted
def test_short_expired_and_concurrent_cold_checkpoints_miss(connect, name):
    both_sent = threading.Barrier(2, timeout=10)

    def held(_):
        both_sent.wait()
        return ANSWER

    async def together():
        return await asyncio.gather(*(client.provider.send(ask(text), 100) for text in "ab"))

    client = connect(name, held, held, ANSWER)
    assert [reply.usage.cache_read for reply in client.run(together())] == [0, 0]
    assert client.send(ask()).usage.cache_read > 0
    client.server.cache.skip(3600)
    assert client.send(ask()).usage.cache_read == 0
    short = [client.send(ask(base=Checkpoint("Short."))).usage for _ in range(2)]
    assert [usage.prompt - usage.input for usage in short] == [0, 0]


def test_an_older_openai_model_gets_no_cache_marks(connect):
    client = connect("openai/gpt-5.4-mini", ANSWER)
    assert client.send(ask()).answer == ANSWER
    assert b"prompt_cache_breakpoint" not in client.server.requests[0].raw


@every_protocol
def test_a_reply_that_broke_off_gives_neither_answer_nor_calls(connect, name):
    client = connect(name, CutOff(ANSWER), CutOff(Calls(("read", {}))), CutOff(), Refusal(), "Only prose.")
    for stop in ("cut_off", "cut_off", "cut_off", "refusal", "end"):
        reply = client.send(ask())
        assert (reply.stop, reply.answer, reply.turn.calls) == (stop, None, ())
        assert reply.usage.output > 0


@every_protocol
def test_errors_are_sorted_and_sent_once(connect, name):
    expected = {
        "rate_limit": FaultKind.RATE_LIMIT,
        "overloaded": FaultKind.PASSING,
        "server": FaultKind.PASSING,
        "overflow": FaultKind.OVERFLOW,
        "rejected": FaultKind.REJECTED,
        **dict.fromkeys(["quota", "spend_limit", "key", "model"], FaultKind.FATAL),
    }
    client = connect(name, *(Error(kind, retry_after=2) for kind in expected))
    faults = {kind: fault_of(client) for kind in expected}
    assert {kind: fault.kind for kind, fault in faults.items()} == expected
    assert len(client.server.requests) == len(expected)
    assert {fault.usage for fault in faults.values()} == {Usage()}
    assert faults["rate_limit"].retry_after == 2
    assert f"{name.partition('/')[0].upper()}_API_KEY" in str(faults["key"])


@every_protocol
def test_garbled_replies_pass_at_an_unknown_cost(connect, name):
    wrong_types = {
        "content": [1],
        "stop_reason": "end_turn",
        "output": "text",
        "choices": [{"message": []}],
        "usage": 3,
    }
    bodies = ["<html>", "", "null", "[]", b"\xff\xfe\x00", '{"id":', "[" * 5000, {}, wrong_types, {"error": "busy"}]
    spoiled = [*map(Garbage, bodies), Garbage("<html>Bad gateway", 502), Drop(), Drop(midway=True)]
    client = connect(name, *spoiled, ANSWER)
    for _ in spoiled:
        fault = fault_of(client)
        assert (fault.kind, fault.usage) == (FaultKind.PASSING, None)
    assert client.send(ask()).answer == ANSWER


@every_protocol
def test_an_empty_reply_is_billed(connect, name):
    client = connect(name, "")
    fault = fault_of(client)
    assert (fault.kind, fault.usage) == (FaultKind.PASSING, client.server.requests[0].usage)


def test_a_reply_that_failed_its_schema_is_billed_and_discarded(connect):
    body = {"content": [{"type": "text", "text": '{"items": []}'}], "stop_reason": "schema_enforcement_failed"}
    fault = fault_of(connect(ANTHROPIC, Garbage(body | {"usage": {"input_tokens": 7, "output_tokens": 3}})))
    assert (fault.kind, fault.usage) == (FaultKind.PASSING, Usage(input=7, output=3))


def test_a_failed_response_is_billed(connect):
    error = {"code": "server_error", "message": "It broke."}
    body = {"status": "failed", "error": error, "output": [], "usage": {"input_tokens": 7, "output_tokens": 3}}
    fault = fault_of(connect(OPENAI, Garbage(body)))
    assert (fault.kind, fault.usage) == (FaultKind.PASSING, Usage(input=7, output=3))


def test_commentary_is_not_the_answer(connect):
    def message(phase, text):
        return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}

    output = [message("commentary", '{"items": 1}'), message("final_answer", '{"items": []}')]
    reply = connect(OPENAI, Garbage({"status": "completed", "output": output})).send(ask())
    assert (reply.turn.text, reply.usage) == ('{"items": []}', None)


@every_protocol
def test_lone_surrogates_go_neither_out_nor_in(connect, name):
    client = connect(name, "half \ud83d", {"items": [{"id": "\ud83d"}]})
    assert client.send(ask("pair \ud83d\ude00 half \udce9")).turn.text == "half \ufffd"
    assert client.server.requests[0].last_user == "pair \U0001f600 half \ufffd"
    assert client.send(ask()).answer is None


@every_protocol
def test_a_key_that_the_server_echoes_is_hidden(connect, name):
    client = connect(name, lambda seen: Error("key", message=f"Bad: {seen.headers['authorization']}\x1b[2J"))
    message = str(fault_of(client))
    assert "[key]" in message
    assert "test-" not in message
    assert "\x1b" not in message


@every_protocol
def test_a_server_that_is_gone_bills_nothing(connect, name):
    client = connect(name, ANSWER)
    client.server.__exit__()
    fault = fault_of(client)
    assert (fault.kind, fault.usage) == (FaultKind.PASSING, Usage())
    assert "_BASE_URL" in str(fault)


def test_an_output_cap_above_the_sdks_streaming_guard_is_sent(connect):
    client = connect(ANTHROPIC, ANSWER)
    assert client.run(client.provider.send(ask(), 64_000)).answer == ANSWER


@every_protocol
def test_the_pacer_carries_a_request_through_a_bad_spell(connect, monkeypatch, name):
    monkeypatch.setenv("ORCHESTRATOR_PATIENCE", "0.5")
    client = connect(name, Error("rate_limit", retry_after=0.01), Error("overloaded"), Drop(), Garbage(), ANSWER)
    assert client.run(Pacer(2, print).call(lambda: client.provider.send(ask(), 100))).answer == ANSWER
    assert len({seen.raw for seen in client.server.requests}) == 1
