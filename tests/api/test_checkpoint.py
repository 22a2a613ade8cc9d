import json
import os
from types import SimpleNamespace

import pytest

from orchestrator import Checkpoint, InputError, OrchestratorError, open_run
from tests.support.project import LABELS, MODEL, asked_ids, each, items_in, parity
from tests.support.server import Calls, CutOff, Error, Refusal

TASK, ROWS = "Say if n is even.", [{"n": n} for n in range(1, 8)]
TALK = [{"role": "user", "content": "Zero counts as even."}, {"role": "assistant", "content": "Understood."}]


@pytest.mark.parametrize("model", [MODEL, "anthropic/claude-haiku-5-5", "openai/gpt-6-luna"])
def test_batches_start_from_the_conversation_and_only_the_summary_is_carried_on(serve, model):
    server = serve(lambda seen: each(parity)(seen) if items_in(seen) else "Four are odd.")
    checkpoint = Checkpoint(TALK, system="You count.")
    run = checkpoint.map(TASK, iter(ROWS), LABELS, model=model, batch_size=3)
    assert [result.value["label"] for result in run.results()] == ["odd", "even"] * 3 + ["odd"]
    assert len(server.requests) == 3 and len({seen.checkpoint for seen in server.requests}) == 1
    for seen in server.requests:
        assert seen.system.startswith("You count.")
        assert seen.text.index("Zero counts") < seen.text.index("Understood.") < seen.text.index(TASK)

    assert run.summary().endswith('Items: 7 (7 done).\nlabel: "odd" 4, "even" 3')
    assert checkpoint.add(run.summary()).add("How many are odd?").reply(model=model) == "Four are odd."
    last = server.requests[-1]
    assert last.text == "\n".join(["You count.", *(m["content"] for m in TALK), run.summary(), "How many are odd?"])
    assert (last.tools, last.schema, checkpoint.messages) == ([], None, TALK)
    assert Checkpoint().add("Alone?").reply(model=model) == "Four are odd."


def test_the_same_map_goes_on_and_pays_for_nothing_twice(serve):
    server, checkpoint = serve(each(parity)), Checkpoint(TALK)
    options = {"model": MODEL, "use_cache": False}
    first = checkpoint.map(TASK, ROWS, LABELS, limit=2, **options)
    checkpoint.save("saved.json")
    for _ in range(2):
        assert Checkpoint.load("saved.json").map(TASK, ROWS, LABELS, **options) == first == open_run()
    assert asked_ids(server) == list("1234567")
    assert checkpoint.add("Think again.").map(TASK, ROWS, LABELS, **options) != first
    assert checkpoint.map(TASK, ROWS, LABELS, fresh=True, **options) != first
    assert asked_ids(server) == list("1234567") * 3
    assert sorted(os.listdir()) == ["runs", "saved.json"]


def test_the_summary_keeps_its_words_since_later_maps_are_known_by_them(serve):
    serve(each(lambda item: {"result": {"score": 3, "tags": ["a", "b"]}}))
    fields = {"score": {"type": "integer"}, "tags": {"type": "array", "items": {"enum": ["a", "b"]}}}
    run = Checkpoint().map(TASK, ["x"], {"type": "object", "properties": fields}, model=MODEL)
    assert run.summary().splitlines()[2:] == ["score: 3 1", 'tags: ["a", "b"] 1']


def test_any_json_value_is_an_item_and_the_summary_stays_short(serve):
    serve(each(lambda item: {"result": {"echo": json.dumps(item.row["value"])}}))
    items = ["${x}\n\u2028é", "", None, {}, [1], "same", "same", *range(100)]
    schema = {"type": "object", "properties": {"echo": {"type": "string"}}}
    run = Checkpoint().map("Echo ${x}.", items, schema, model=MODEL, batch_size=200)
    assert [json.loads(result.value["echo"]) for result in run.results()] == items
    assert run.summary() == "This task was run in batches: Echo ${x}.\nItems: 107 (107 done)."


def test_the_sub_agent_cannot_look_at_the_callers_files(project, serve):
    project["private.txt"] = "needle"
    server = serve(lambda seen: each(parity)(seen) if seen.tool_results else Calls(("search", {"pattern": "need."})))
    Checkpoint().map(f"{TASK} Search if in doubt.", ROWS[:1], LABELS, model=MODEL)
    assert "search" in server.requests[0].tools and "needle" not in server.requests[-1].text


@pytest.mark.parametrize(
    ("items", "schema", "message"),
    [
        ([], LABELS, "items is empty"),
        ("text", LABELS, "Give a list"),
        ([1, object()], LABELS, r"items\[1\] is not plain data"),
        (ROWS, {"type": "string"}, "must describe an object"),
    ],
)
def test_a_bad_map_leaves_nothing(items, schema, message):
    with pytest.raises(InputError, match=message):
        Checkpoint().map(TASK, items, schema, model=MODEL)
    assert os.listdir() == []


def test_messages_are_read_as_the_sdks_write_them_and_copied():
    blocks = [SimpleNamespace(type="thinking", thinking=""), SimpleNamespace(type="text", text="Understood.")]
    given = [{"role": "system", "content": "Two."}, dict(TALK[0]), {"role": "assistant", "content": blocks}]
    checkpoint = Checkpoint(given, system="One.")
    given[1]["content"] = checkpoint.messages[0]["content"] = "changed"
    assert {checkpoint} == {Checkpoint(TALK, system="One.\n\nTwo.")}


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("hello", "not a dict"),
        ({"role": "robot", "content": "x"}, "role 'robot'"),
        ({"role": "user", "content": " "}, "no text"),
        ({"role": "system", "content": "x"}, "after the start"),
        ({"role": "user", "content": [{"type": "input_audio"}]}, "type 'input_audio'"),
    ],
)
def test_what_a_checkpoint_cannot_hold_is_refused(message, reason):
    with pytest.raises(InputError, match=rf"messages\[2\].*{reason}"):
        Checkpoint([*TALK, message])


def test_saving_and_loading(project, monkeypatch):
    checkpoint = Checkpoint(TALK, system="Grüße \ud800").add("sk-a-long-key")
    checkpoint.save("saved.json")
    assert Checkpoint.load("saved.json") == checkpoint
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-long-key")
    checkpoint.save("saved.json")
    assert "sk-a-long-key" not in project["saved.json"]
    data = json.loads(project["saved.json"])
    for text, message in (
        (json.dumps({"format": data["format"], "version": 3}), "newer orchestrator.*format 3.*Upgrade"),
        (json.dumps({**data, "messages": [1]}), "damaged"),
        (project["saved.json"][:40], "not a checkpoint"),
        ("[]", "not a checkpoint"),
    ):
        project["bad.json"] = text
        with pytest.raises(InputError, match=message):
            Checkpoint.load("bad.json")
    for attempt in (Checkpoint.load, checkpoint.save):
        with pytest.raises(InputError, match="No such file"):
            attempt("missing/saved.json")


def test_a_reply_is_whole_or_an_error(serve):
    answers = [Error("overloaded"), "Yes.", CutOff("Ye"), Refusal(), Error("rejected"), Error("rejected")]
    serve(lambda seen: answers.pop(0) if seen.last_user == "Sure?" else "OK.")
    question, model = Checkpoint(TALK).add("Sure?"), "anthropic/claude-haiku-5-5"
    assert question.reply(model=model) == "Yes."
    for message in ("Raise max_tokens", "refused", "gave no reply"):
        with pytest.raises(OrchestratorError, match=message):
            question.reply(model=model)
    with pytest.raises(InputError, match="nothing to reply to"):
        Checkpoint(TALK).reply(model=model)
