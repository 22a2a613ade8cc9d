"""Answers that are well formed, and would do harm if they landed."""

import json
import re

import pytest

from orchestrator.checks.syntax import broken_syntax
from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.core.stray_characters import refuse_stray_characters
from tests.support.project import MODEL, each, is_planner, items_in, planning, replace_old

NOTEBOOK = '{"cells": [{"source": ["old\\n"]}], "nbformat": 4}\n'


def reasons(project):
    return {failure["item"]: failure["reason"] for failure in project.status()["failures"]}


def becomes(new):
    return {"edits": [{"old": "old", "new": new}]}


def test_a_draft_in_reasoning_does_not_land(project, serve):
    def respond(seen):
        draft, final = (json.dumps(each(lambda _, new=new: becomes(new))(seen)) for new in ("draft", "</think>"))
        return f"Perhaps {draft}\n</think>\n{final if len(server.requests) > 1 else 'Done.'}"

    server = serve(respond)
    project.fill(1)
    project.agent_recipe()
    project.run()
    assert (project.texts(), len(server.requests)) == (["</think> 1\n"], 2)


def test_control_characters_that_a_file_lacked_are_refused_with_a_hint(project, serve):
    bad = {
        "feed.txt": (becomes("$\frac{1}{2}$"), r"\\frac{1}{2}"),
        "nul.txt": (becomes("a\0"), r"\\u0000"),
        "tab.txt": (becomes("\text{a}"), r"\\text{a}"),
        "whole.txt": ({"files": [{"path": "whole.txt", "text": "\begin{a}"}]}, r"\\begin{a}"),
        "other.txt": ({"files": [{"path": "made.md", "text": "x \right)"}]}, r"\\right)"),
        "named.txt": ({"rename_to": "a\file.txt"}, r"\\file.txt"),
        "quoted.txt": ({"edits": [{"old": "\frac", "new": "x"}]}, r"\\frac"),
    }
    for name in bad:
        project[name] = "old \\frac\n"
    project["tabs.txt"], project["pages.txt"] = "old\n", "old\n\f\n"
    good = {"tabs.txt": becomes("\text := 1\n\top\tau"), "pages.txt": becomes("a\n\f\nb")}
    server = serve(each(lambda item: good.get(item.path) or bad[item.path][0]))
    project.agent_recipe(writable=["made.md"], batch={"attempts": 2, "size": 9})
    project.run(code=1)
    found = reasons(project)
    for name, (_, hint) in bad.items():
        assert hint in found[name] and any(found[name] in seen.text for seen in server.requests)
        assert project[name] == "old \\frac\n"
    assert (project["tabs.txt"], project["pages.txt"]) == ("\text := 1\n\top\tau\n", "a\n\f\nb\n\f\n")


def test_a_result_with_a_lost_backslash_is_asked_for_again(project, serve):
    def respond(seen):
        formula = "\\beta" if "double it" in seen.text else "\beta"
        return each(lambda item: {"result": {"found": [formula, item.row["n"]]}})(seen)

    serve(respond)
    project["rows.csv"] = "n\n1\x1b\n"
    project.rows_recipe(output={"path": "out.jsonl", "schema": {"type": "object"}})
    project.run()
    assert project.results()[0]["found"] == ["\\beta", "1\x1b"]


def test_a_target_is_held_to_the_same_rules(project, serve):
    project["a.ipynb"] = project["b.ipynb"] = project["c.ipynb"] = NOTEBOOK
    words = {"a.ipynb": "\frac", "b.ipynb": 'say "new"', "c.ipynb": "new"}
    serve(each(lambda item: becomes(words[item.path])))
    project.agent_recipe(items={"files": "*.ipynb", "target": "de/{path}"}, batch={"attempts": 1})
    project.run(code=1)
    control, syntax = reasons(project).values()
    assert "U+000C" in control and "not valid JSON" in syntax
    assert [file.name for file in (project.root / "de").iterdir()] == ["c.ipynb"]


def test_only_the_users_own_script_may_write_control_characters(project, serve):
    script = 'def transform(item):\n    return item.text.replace("old", "\\frac")\n'
    plans = [{"strategy": "script", "script": each} for each in (script.replace("old", "\bold"), script)]
    server = serve(planning([*plans, {"strategy": "agent", "instructions": "Do it."}], each(replace_old)))
    project.fill(12)
    project.recipe(models={"worker": MODEL})
    project.run()
    told = [seen.last_user for seen in server.requests if is_planner(seen)]
    assert r"\\bold" in told[1] and r"\\frac" in told[2]
    assert project["f001.txt"] == "new 1\n"
    project.fill(1)
    project.recipe(script=script)
    project.run()
    assert project["f001.txt"] == "\frac 1\n"


@pytest.mark.parametrize("text", ["a \times b", "$a \to b$", "$a \neq b$", "\newcommand{a}", "\frac", "a\x7f", "a\rb"])
def test_a_lost_backslash_is_told_even_in_a_file_with_tabs_and_form_feeds(text):
    with pytest.raises(ItemError, match="double it"):
        refuse_stray_characters(text, "\t\f \\times \\frac\n")


@pytest.mark.parametrize("text", ["a\r\nb", "\text{", "\ttext\ttimes", "$5\tau\t$6", "x=$1\nu=$2", "\textra", "a\neq"])
def test_ordinary_tabs_and_line_ends_pass(text):
    assert refuse_stray_characters(text, "  ext{") is None


def test_an_edit_that_breaks_a_notebook_is_asked_for_again(project, serve):
    def respond(seen):
        new = 'say \\"new\\"' if "not valid JSON" in seen.text else 'say "new"'
        return {"items": [{"id": item.id, **becomes(new)} for item in items_in(seen)]}

    serve(respond)
    project["a.ipynb"] = NOTEBOOK
    project.agent_recipe(items={"files": "*.ipynb"})
    project.run()
    assert json.loads(project["a.ipynb"])["cells"] == [{"source": ['say "new"\n']}]


@pytest.mark.parametrize(
    ("path", "good", "bad", "said"),
    [
        ("a.jsonl", '{"a": 1}\n\n2\n', '{"a": 1}\n{"a"\n', "JSON Lines.*line 2"),
        ("a.GeoJSON", "{}", "{", "JSON"),
        ("a.svg", '<?xml version="1.0" encoding="Shift_JIS"?><a>é</a>', "<a>b & c</a>", "XML"),
        ("a.xml", "<a>é</a>\n<b/>", "<a>é</a>\n<b>", "XML.*line 2"),
        ("b.xml", "<a/>", "<a/> and so on", "XML"),
        ("lib/Cargo.lock", "a = 1", "a = ", "TOML"),
        ("setup.cfg", "[a]\nb = 100%\n", "[a]\nb = 1\nb = 2\n", "INI"),
    ],
)
def test_other_formats_that_parsed_must_still_parse(path, good, bad, said):
    def change(before, after):
        return [FileChange(path, Content(before.encode(), 0o644), Content(after.encode(), 0o644))]

    assert re.search(f"not valid {said}", broken_syntax(change(good, bad)))
    assert broken_syntax(change(good, f"{good}\n")) is None
    assert broken_syntax(change(bad, f"{bad}\n")) is None
