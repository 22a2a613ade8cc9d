"""What a run leaves in the user's library, and how a later one takes it up."""

import json

import pytest

from tests.support.project import MODEL, REPLACE, each, is_planner, planning, replace_old

TASK = "Replace old with new in the text files."
SCRIPTED = {"strategy": "script", "script": REPLACE, "instructions": "Swap the word."}


@pytest.fixture
def job(project):
    def again(text="old {n}\n", **keys):
        project.fill(8, text)
        project.recipe(**{"task": TASK, "models": {"worker": MODEL}, **keys})

    again()
    return again


def library(project):
    return json.loads(project.cli("procedures", "--json").out)


def planner_tokens(project):
    return project.status()["usage"]["planner_tokens"]


def test_a_like_job_starts_from_the_procedure_and_needs_no_planner(project, serve, job):
    serve(planning([SCRIPTED], each(replace_old)))
    project.run()
    assert planner_tokens(project) > 0
    job("an old {n}\n", task="In these other text files, replace old with new.")
    assert "Starting from procedure" in project.run().err
    assert planner_tokens(project) == 0 and project.texts()[0] == "an new 1\n"


def test_a_procedure_that_only_looks_fit_fails_its_trial_and_is_offered_to_the_planner(project, serve, job):
    serve(planning([SCRIPTED], each(replace_old)))
    project.run()
    job(task=TASK.replace("new", "fresh"))
    worker = each(lambda item: {"edits": [{"old": "old", "new": "fresh"}]})
    server = serve(planning([{**SCRIPTED, "script": REPLACE.replace("new", "fresh")}], worker))
    project.run()
    assert project.texts()[0] == "fresh 1\n"
    (asked,) = filter(is_planner, server.requests)
    assert "<procedure" in asked.last_user and "Swap the word." in asked.last_user
    assert not any("Swap the word." in seen.text for seen in server.requests[:1])
    job(task="Count the vowels.")
    server.requests.clear()
    project.cli("plan", project.recipe_file)
    assert not any("<procedure" in seen.text for seen in server.requests)


def test_lessons_and_decisions_carry_over_to_the_same_task(project, serve, job):
    notes = [{"text": "Mind the case"}, {"key": "word", "text": "new"}]
    plan = {"strategy": "agent", "instructions": "Swap the word."}
    serve(planning([plan], lambda seen: {**each(replace_old)(seen), "notes": notes}))
    project.run()
    job("an old {n}\n")
    server = serve(each(replace_old))
    project.run()
    assert not any(map(is_planner, server.requests))
    assert all(text in server.requests[0].text for text in ("Swap the word.", "Mind the case", "word = new"))


def test_a_recipe_names_one_and_the_command_shows_and_removes_it(project, job):
    job(script=REPLACE, models={})
    project.run()
    (name,) = (procedure["name"] for procedure in library(project))
    assert "def transform" in project.cli("procedures", "show", name).out
    job("an old {n}\n", task="Do that thing.", procedure=name, models={})
    project.run()
    assert project.texts()[0] == "an new 1\n"
    job(procedure=name[:-1])
    assert f"Did you mean {name}" in project.run(code=2).err
    project.cli("procedures", "remove", name)
    assert name not in project.cli("procedures").out


def test_only_a_run_that_ends_well_and_stays_so_leaves_one(project, job):
    job(script=REPLACE, check="! grep -q 3 {path}")
    project.run(code=1)
    job(script=REPLACE)
    project.run("--dry-run")
    assert library(project) == []
    project.run()
    assert len(library(project)) == 1
    project.cli("undo", "--batch", "1")
    assert library(project) == []


def test_a_newer_or_damaged_procedure_is_refused_clearly_and_not_replaced(project, job, fenced_off):
    job(script=REPLACE)
    project.run()
    (file,) = fenced_off.rglob("procedures/*.json")
    newer = file.read_text().replace('"version": 2', '"version": 3')
    file.write_text(newer)
    assert "Upgrade" in project.cli("procedures", "show", file.stem, code=2).err
    job(script=REPLACE)
    project.run()
    assert file.read_text() == newer
    file.write_text("{")
    assert "damaged" in project.cli("procedures").err


def test_an_edited_context_file_is_planned_afresh_and_the_users_notes_stay_with_their_run(project, serve, job):
    plan = {"strategy": "agent", "instructions": "Swap the word."}
    serve(planning([plan], lambda seen: {**each(replace_old)(seen), "notes": [{"key": "word", "text": "STALE"}]}))
    project["glossary.md"] = "one\n"
    job(context=["glossary.md"])
    project.run("--limit", "1")
    project.cli("notes", "--add", "only today")
    project.cli("resume")
    assert library(project)[0]["lessons"] == []
    project["glossary.md"] = "two\n"
    job(context=["glossary.md"])
    server = serve(planning([plan], each(replace_old)))
    project.run()
    assert is_planner(server.requests[0]) and not any("STALE" in seen.text for seen in server.requests)
