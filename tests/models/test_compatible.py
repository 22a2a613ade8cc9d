import threading

import pytest

from orchestrator.models.conversation import Checkpoint, Tool, ToolResult, Turn
from orchestrator.models.provider import Abilities, Fault, FaultKind, Usage
from tests.support.server import Calls, Garbage, Miscounted
from tests.support.server_model import compatible_provider

NAME = "compatible/small"
SCHEMA = {"type": "object", "properties": {"label": {"type": "string", "pattern": "b"}}}
ANSWER = {"label": "bug"}
READ = Tool("read", "Reads a file.", {"type": "object"})
LLAMA = {"default_generation_settings": {"n_ctx": 4096}, "total_slots": 2, "chat_template": "{{ messages }}"}


def ask(text="the batch", tool=READ):
    return Checkpoint("Be exact.", (Turn("user", "The task."),), (tool,), SCHEMA).fork().add(Turn("user", text))


@pytest.mark.parametrize(
    ("props", "expected"),
    [
        (None, Abilities(may_cut_prompts=True)),
        ({"something": "else"}, Abilities(may_cut_prompts=True)),
        (LLAMA, Abilities(tools=False, window=4096, slots=2, thinks=False)),
        (LLAMA | {"chat_template": "{{ tools }}<think>"}, Abilities(window=4096, slots=2)),
        (LLAMA | {"chat_template_caps": {"supports_tools": True}}, Abilities(window=4096, slots=2, thinks=False)),
        ({"default_generation_settings": [], "total_slots": "many"}, Abilities()),
    ],
)
def test_props_say_what_the_server_can_do(connect, props, expected):
    client = connect(NAME, ANSWER, props=props)
    assert client.abilities == expected
    client.send(ask())
    assert client.server.requests[0].tools == ["read"] * expected.tools


def test_a_truncated_prompt_is_an_overflow(connect):
    client = connect(NAME, Miscounted(ANSWER, 2048))
    with pytest.raises(Fault, match="OLLAMA_CONTEXT_LENGTH") as caught:
        client.send(ask("many plain words here " * 1000))
    assert (caught.value.kind, caught.value.usage.prompt) == (FaultKind.OVERFLOW, 2048)


@pytest.mark.parametrize(
    ("text", "tokens", "env"),
    [
        ("a b " * 5000, 5000, {}),
        (" " * 20_000 + "=" * 20_000, 500, {}),
        ("internationalization " * 1000, 1100, {}),
        ("word " * 5000, 10, {}),
        ("word " * 5000, 500, {"COMPATIBLE_CHECK_COUNTS": "0"}),
    ],
    ids=["quarter of the bytes", "long runs", "long words", "placeholder", "switched off"],
)
def test_a_low_count_that_can_be_explained_passes(connect, text, tokens, env):
    client = connect(NAME, Miscounted(ANSWER, tokens), env=env)
    assert client.send(ask(text)).answer == ANSWER
    assert client.notices == []


def test_dropped_tools_are_reported_once(connect):
    client = connect(NAME, Miscounted(ANSWER, 250))
    for _ in range(2):
        assert client.send(ask("word " * 200, Tool("read", "reads a file " * 200, {}))).answer == ANSWER
    assert ["drop tools" in notice for notice in client.notices] == [True]


def test_tool_arguments_may_be_an_object_or_its_text(connect):
    calls = Calls(("read", {"path": "a"}), ("read", '{"path": "a"}'), ("read", ""), ("read", "{bad"), as_objects=True)
    reply = connect(NAME, calls).send(ask())
    assert [call.arguments for call in reply.turn.calls] == [{"path": "a"}, {"path": "a"}, {}, None]


def test_reasoning_is_resent_and_a_call_without_an_id_gets_one(connect):
    call = {"function": {"name": "read", "arguments": {}}, "extra_content": {"signature": "s"}}
    message = {"content": None, "reasoning_content": "Hmm.", "tool_calls": [call]}
    client = connect(NAME, Garbage({"choices": [{"message": message, "finish_reason": "stop"}]}), ANSWER)
    reply = client.send(ask())
    assert (reply.stop, reply.usage) == ("tools", None)
    client.send(ask().add(reply.turn, Turn("user", results=(ToolResult(reply.turn.calls[0].id, "text"),))))
    resent = client.server.requests[1].body["messages"][2]
    assert (resent["reasoning_content"], resent["tool_calls"][0]["extra_content"]) == ("Hmm.", {"signature": "s"})


def test_settings_meant_for_openai_do_not_reach_another_server(connect):
    env = {
        "OPENAI_ORG_ID": "private",
        "OPENAI_PROJECT_ID": "private",
        "OPENAI_ADMIN_KEY": "private",
        "OPENAI_CUSTOM_HEADERS": "X-Token: private\nAuthorization: Bearer private",
    }
    client = connect(NAME, ANSWER, env=env)
    client.send(ask())
    assert "private" not in str(client.server.requests[0].headers)


def test_the_openai_pair_serves_only_as_a_pair(connect):
    assert connect(NAME, ANSWER, env={"COMPATIBLE_BASE_URL": "", "COMPATIBLE_API_KEY": ""}).send(ask()).answer == ANSWER
    with pytest.raises(Fault, match="COMPATIBLE_API_KEY") as caught:
        connect(NAME, ANSWER, env={"COMPATIBLE_API_KEY": ""}).send(ask())
    assert (caught.value.kind, caught.value.usage) == (FaultKind.FATAL, Usage())


def test_a_silent_server_times_out(connect):
    released = threading.Event()
    client = connect(NAME, ANSWER, lambda _: released.wait(10) and ANSWER)

    async def send(timeout):
        address, key = (client.server.env[f"COMPATIBLE_{name}"] for name in ("BASE_URL", "API_KEY"))
        provider = compatible_provider(address, key, timeout=timeout)
        try:
            return await provider.send(ask(), 100)
        finally:
            await provider.close()

    client.run(send(10))
    with pytest.raises(Fault) as caught:
        client.run(send(0.1))
    released.set()
    assert caught.value.kind is FaultKind.PASSING
