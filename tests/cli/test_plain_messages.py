"""What the commands say must not mislead someone who is new to them."""

import subprocess

import pytest

from orchestrator.git.command import Git, GitFailed
from tests.support.project import MODEL, REPLACE, deferring, each, parity, planning, replace_old


def test_a_script_that_defers_to_nobody_is_told_the_fix_and_the_fix_works(project, serve):
    serve(each(replace_old))
    project["a.txt"], project["b.txt"] = "old\n", "old hard\n"
    keys = {"script": deferring("hard"), "models": {"worker": MODEL}}
    project.recipe(**keys)
    assert "1 deferred item will fail" in project.cli("plan", project.recipe_file, "--yes", code=None).text
    assert "`strategy: hybrid`" in project.run(code=1).text.partition("Failed")[2]
    project.recipe(**keys, strategy="hybrid")
    project.cli("resume", "--retry", "--recipe", project.recipe_file, "--yes")
    assert project["b.txt"] == "new hard\n"


def test_the_trial_says_how_far_check_ran_and_an_undo_is_left_to_stand(project):
    project.fill(30)
    project.recipe(script=REPLACE, check="true")
    assert "0 failed; check ran on only" in project.cli("plan", project.recipe_file, "--yes").text
    project.run()
    for said in (project.cli("undo", "--item", "f001.txt"), project.cli("status", code=None)):
        assert "Undone items stay undone. If you do want" in said.text


def test_samples_leave_out_hidden_columns_and_an_eval_says_what_is_spent(project, serve):
    serve(planning([{"strategy": "agent", "instructions": "Do it."}], each(parity)))
    project["rows.csv"] = "n,truth,private\n1,odd,unseen\n2,even,unseen\n"
    items = {"rows": "rows.csv", "columns": ["n"]}
    project.rows_recipe(items=items, instructions=None, models={"planner": MODEL, "worker": MODEL})
    assert "already spent on planning" in project.cli("eval", project.recipe_file, "--gold", "truth", "--yes").text
    planned = project.cli("plan", project.recipe_file, "--yes", "--no-cache").text
    project.run()
    for said in (planned, project.cli("review", "--sample", "1", code=None).text):
        assert '{"n": ' in said and "unseen" not in said


def test_a_failure_of_git_claims_nothing_about_commits(project):
    subprocess.run(["git", "init", "--quiet", project.root], check=True)
    with pytest.raises(GitFailed, match="git ls-tree failed") as raised:
        Git(project.root).tree("nowhere")
    assert "committed" not in str(raised.value)
