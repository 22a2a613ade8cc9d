"""What is stored comes back as it was, and yet no key is stored."""

import os

import pytest

from orchestrator.core.keys import child_environment, mask, redact, unmask
from tests.engines.helpers import ANTHROPIC, BATCH
from tests.review.helpers import obedient, review
from tests.support.project import MODEL, each, is_planner, planning, replace_old
from tests.support.server import Calls

KEY = "sk-made-up-0123456789abcdef"


def writing(word):
    return f"def transform(item):\n    return item.text.replace('old', '{word}')\n"


def stored(project, home):
    files = [file for folder in (project.root / "runs", home) for file in folder.rglob("*") if file.is_file()]
    return [file for file in files if file.suffix != ".pyc" and KEY.encode() in file.read_bytes()]


def test_a_placeholder_is_ordinary_text(project):
    tool = project.outside / "lm-studio" / "bin" / "approve"
    tool.parent.mkdir(parents=True)
    tool.write_text('#!/bin/sh\ntest "$1" = "$SERVER"\n')
    tool.chmod(0o755)
    project.env |= {"COMPATIBLE_API_KEY": "lm-studio", "SERVER": "lm-studio"}
    project.env["PATH"] = f"{tool.parent}:{os.environ['PATH']}"
    project.fill(2)
    project.recipe(script=writing("lm-studio"), params={"word": ""}, check="approve ${word}")
    project.run("--limit", 1, "--set", "word=lm-studio")
    del project.env["COMPATIBLE_API_KEY"]
    project.cli("resume", "--yes")
    assert project.texts() == ["lm-studio 1\n", "lm-studio 2\n"]


def test_a_key_in_a_setting_is_not_stored_and_is_needed_to_go_on(project, fenced_off):
    log = project.outside / "log"
    project.env["OPENAI_API_KEY"] = KEY
    project.fill(2)
    project.recipe(script=writing("new"), params={"token": ""}, check=f"echo ${{token}} >> {log}")
    said = project.run("--limit", 1, "--set", f"token={KEY}").text
    project.env["OPENAI_API_KEY"] = f"{KEY}-rotated"
    assert "OPENAI_API_KEY" in project.cli("resume", "--yes", code=2).text
    assert project.counts() == {"done": 1, "pending": 1}
    project.env["OPENAI_API_KEY"] = KEY
    said += project.cli("resume", "--yes").text
    assert project.texts() == ["new 1\n", "new 2\n"] and set(log.read_text().split()) == {KEY}
    assert KEY not in said and stored(project, fenced_off) == []
    del project.env["OPENAI_API_KEY"]
    project.cli("undo", "--batch", 1)
    assert project.texts() == ["old 1\n", "new 2\n"]


def test_a_plan_a_note_and_a_procedure_that_hold_a_key_come_back_as_they_were(project, serve, fenced_off):
    server = serve(planning([{"strategy": "agent", "instructions": f"Mind {KEY}."}], each(replace_old)))
    project.env["HF_TOKEN"] = KEY
    project.fill(12)
    project.recipe(models={"worker": MODEL})
    project.run("--limit", 10)
    project.cli("notes", "--add", f"Keep {KEY}.")
    project.cli("resume", "--yes")
    assert f"Mind {KEY}." in server.requests[-1].text and f"Keep {KEY}." in server.requests[-1].text
    assert any(map(is_planner, server.requests))
    (procedure,) = fenced_off.glob("data/orchestrator/procedures/*.json")
    project.fill(1, "old again\n")
    project.recipe(models={"worker": MODEL}, procedure=procedure.stem, items={"files": "f001.txt"})
    project.run("--no-cache")
    assert f"Mind {KEY}." in server.requests[-1].text and project["f001.txt"] == "new again\n"
    assert [file for file in stored(project, fenced_off) if "cache" not in file.parts] == []
    del project.env["HF_TOKEN"]
    assert "HF_TOKEN" in project.run(code=2).text


def test_a_parked_fork_and_its_reply_come_back_as_they_were(project, serve):
    def respond(seen):
        if not seen.tool_results:
            return Calls(("search", {"text": KEY}))
        return each(lambda _: {"edits": [{"old": "old", "new": KEY}]})(seen)

    server = serve(respond)
    project.env["HF_TOKEN"] = KEY
    project.fill(1)
    project.agent_recipe(models={"worker": ANTHROPIC, "planner": ANTHROPIC})
    project.run(*BATCH)
    assert server.requests[-1].batched and KEY.encode() in server.requests[-1].raw
    assert project.texts() == [f"{KEY} 1\n"]


def test_a_comment_comes_back_as_it_was(project, serve):
    serve(obedient)
    project.env["HF_TOKEN"] = KEY
    project.fill(1)
    project.agent_recipe()
    project.run()
    review(project, "r", f"Write {KEY}", "n", "y")
    assert project.texts() == [f"{KEY} 1\n"]


def test_a_file_is_not_written_back_as_a_tool_redacted_it(project, serve):
    def respond(seen):
        if not seen.tool_results:
            return Calls(("read_file", {"path": "app.conf"}))
        return each(lambda _: {"files": [{"path": "app.conf", "text": f"{seen.tool_results[0]}more\n"}]})(seen)

    serve(respond)
    project.env["HF_TOKEN"] = KEY
    project.fill(1)
    project["app.conf"] = f"token {KEY}\n"
    project.agent_recipe(writable=["app.conf"], batch={"attempts": 1})
    assert "stands for a key" in project.run(code=1).text
    assert project["app.conf"] == f"token {KEY}\n"


@pytest.mark.parametrize("word", ["none", "lm-studio", "not-needed", "PLACEHOLDER", "sk-no-key-required"])
def test_placeholders_are_not_hidden(word, monkeypatch):
    monkeypatch.setenv("COMPATIBLE_API_KEY", word)
    assert redact(word) == mask(word) == word


@pytest.mark.parametrize("key", [KEY, "hunter2024", "correct-horse-battery"])
def test_keys_are_hidden_but_path_stays(key, monkeypatch):
    for name, value in {"COMPATIBLE_API_KEY": key, "HF_TOKEN": f"{key}2", "PATH": f"/{key}", "COPY": key}.items():
        monkeypatch.setenv(name, value)
    text = f"{key} {key}2 [key]"
    assert redact(text) == "[key] [key] [key]" and key not in mask(text) and unmask(mask(text)) == text
    assert [
        name for name, value in child_environment().items() if key in value and name.startswith(("PATH", "COP"))
    ] == ["PATH"]
