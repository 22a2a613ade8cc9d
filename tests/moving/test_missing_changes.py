"""After a stash, a reset or a change of branch, no command reports work that is not there."""

import pytest

import orchestrator
from tests.moving.helpers import ONE_BY_ONE, half_done, marks
from tests.review.helpers import obedient, review
from tests.safety.helpers import MIXED, counts
from tests.support.project import APPEND, each, parity


def on_another_branch(project, git):
    git.save()
    git("switch", "--quiet", "--create", "job")
    project.run()
    project.cli("commit")
    git("switch", "--quiet", "main")


def test_nothing_is_recorded_on_a_branch_that_lacks_the_change(project, git):
    project.fill(3)
    project.recipe(script=MIXED, writable=["moved/**", "new/**"], batch=ONE_BY_ONE)
    on_another_branch(project, git)
    project["f001.txt"] = "mine\nold 1\nmine too\n"
    before = project.tree()
    commands = [*(["undo", "--batch", n] for n in (1, 2, 3)), ["undo", "--item", 1], ["rewind", "--to", 0], ["commit"]]
    for command in commands:
        assert "is not here" in project.cli(*command, code=1).err
    assert (project.tree(), counts(project), git.subjects()) == (before, {"done": 3}, ["mine"])
    assert project.status()["missing"] == ["f001.txt", "f002.txt", "f003.txt", "moved/f002.md", "new/deep/made.md"]
    assert "lacks the change" in project.cli("commit", "--branch", "rescued").err
    git("switch", "--quiet", "--force", "job")
    assert project.status()["problems"] == []
    project.cli("rewind", "--to", 0)
    assert git("diff", "main", "--", "f001.txt") == ""


def test_an_undo_is_not_committed_where_the_files_still_have_the_change(project, git):
    git.start()
    project.cli("commit")
    project.cli("undo", "--batch", 1)
    git("stash")
    assert "the undo is not here: f001.txt" in project.cli("commit", code=1).err
    assert (len(git.subjects()), git.changes()) == (3, [])


def test_a_review_neither_undoes_nor_pays_for_a_redo_there(project, git, serve):
    server = serve(obedient)
    project.fill(1)
    project.agent_recipe()
    on_another_branch(project, git)
    said = review(project, "u", "r", "Write newer", "q", code=1).text
    assert "missing from f001.txt" in said and said.count("is not here") == 2
    assert (len(server.requests), counts(project)) == (1, {"done": 1})


def test_a_stash_is_named_everywhere_and_both_ways_on_work(project, git):
    project.fill(4)
    git.save()
    half_done(project)
    git("stash")
    resumed = project.cli("resume", "--yes", code=1)
    assert resumed.err.index("missing from f001.txt, f002.txt") < resumed.err.index("Batch 3")
    run = orchestrator.open_run(runs_dir=project.root / "runs")
    for text in (resumed.out, project.cli("status").out, project.cli("diff").err, run.summary()):
        assert "missing from f001.txt, f002.txt" in text and "rewind --to 0 --force" in text
    assert project.status()["missing"] == run.status().missing == ["f001.txt", "f002.txt"]
    with pytest.raises(orchestrator.Conflict, match="not here"):
        run.undo(1)
    git("stash", "apply")
    project.cli("resume", "--yes")
    git("checkout", "f002.txt")
    project.cli("rewind", "--to", 1, "--force")
    project.cli("resume", "--yes")
    assert marks(project) == [1, 1, 1, 1]


def test_a_change_that_comes_back_after_it_was_given_up_is_named(project, git):
    project.fill(4)
    git.save()
    half_done(project)
    git("stash")
    project.cli("rewind", "--to", 0, "--force")
    git("stash", "pop")
    assert "may be made twice: f001.txt, f002.txt" in project.cli("resume", "--yes").err


def test_the_rest_of_a_batch_is_undone_when_one_file_was_put_back_by_hand(project):
    project.fill(2, "top\nold {n}\nend\n")
    project.recipe(script='def transform(item):\n    return item.text.replace("end\\n", "")\n')
    project.run()
    project["f001.txt"] = "mine\ntop\nold 1\nend\n"
    assert "not in them: f001.txt" in project.cli("undo", "--batch", 1).err
    assert project.texts() == ["mine\ntop\nold 1\nend\n", "top\nold 2\nend\n"]


def test_an_edit_is_an_alarm_only_if_it_takes_the_change_out(project):
    keeping = ["mine\na = new(1)\nb\nmark\n", "a = new(2, 3)\nb\nmark  # why\n", "a = new(1)\r\nb\r\nmark\r\n"]
    keeping += ["a = newer(1)\nb\nmark\n", "b\nmark\n"]
    losing = ["a = old(1)\nb\n", "mine\na = old(1)\nb\nmine\n", "a = old(2)\nb\n", "a = old(1)\r\nb\r\n"]
    project.fill(len(keeping + losing), "a = old(1)\nb\n")
    project["renamed.txt"], project["deleted.txt"] = "old name\n", "old, deleted\n"
    project.recipe(script='def transform(item):\n    return item.text.replace("old", "new") + "mark\\n"\n')
    project.run()
    for number, text in enumerate(keeping + losing, 1):
        project[f"f{number:03}.txt"] = text
    (project.root / "renamed.txt").rename(project.root / "by the user.md")
    (project.root / "deleted.txt").unlink()
    assert project.status()["missing"] == ["deleted.txt", "f006.txt", "f007.txt", "f008.txt", "f009.txt"]


def test_a_shared_file_is_held_against_every_batch_that_wrote_it(project):
    project.fill(4)
    project["index.md"] = "# Index\n"
    script = 'def transform(item):\n    return Change(files={"index.md": open("index.md").read() + item.text})\n'
    project.recipe(script=script, writable=["index.md"], batch=ONE_BY_ONE)
    project.run("--limit", 3)
    project.cli("undo", "--batch", 2)
    assert project.status()["missing"] == []
    project["index.md"] = "# Index\n"
    assert "missing from index.md" in project.cli("resume", "--yes", code=1).out
    assert project["index.md"] == "# Index\nold 4\n"


def test_an_output_file_that_is_gone_or_old_is_named_and_written_again(project, serve):
    server = serve(each(parity))
    project.fill_rows(4)
    project.rows_recipe()
    project.run("--limit", 2)
    old = project["out.jsonl"]
    project.run()
    whole, asked = project["out.jsonl"], len(server.requests)
    project["out.jsonl"] = whole.replace("odd", "mine", 1)
    assert project.status()["problems"] == []
    project["out.jsonl"] = old
    assert "missing from out.jsonl" in project.cli("resume", "--yes", code=1).out
    (project.root / "out.jsonl").unlink()
    assert project.status()["missing"] == ["out.jsonl"]
    assert "not here" in project.cli("undo", "--batch", 1, code=1).err
    project.cli("resume", "--yes")
    assert (project["out.jsonl"], len(server.requests)) == (whole, asked)


def test_a_new_run_says_first_that_the_earlier_changes_are_in_place(project):
    project.fill(2)
    project.recipe(script=APPEND, check="true")
    assert "earlier run" not in project.run().err
    first = project.cli("run", project.recipe_file, code=2).err.splitlines()[0]
    assert project.status()["run"] in first and "already in place: f001.txt, f002.txt" in first
    project.fill(2)
    assert "earlier run" not in project.run().err


@pytest.mark.parametrize("change", ['text="new", files={item.path + ".md": "x"}', 'rename_to=item.path + ".md"'])
def test_new_files_that_outlive_a_stash_do_not_use_up_the_undo(project, git, change):
    project.fill(2)
    git.save()
    before = project.tree()
    project.recipe(script=f"def transform(item):\n    return Change({change})\n", writable=["*.md"])
    project.run()
    git("stash")
    assert "is not here" in project.cli("undo", "--batch", 1, code=1).err
    git("stash", "pop")
    project.cli("undo", "--batch", 1)
    assert project.tree() == before


def test_a_context_file_that_has_changed_is_named(project, serve):
    server = serve(each(parity))
    project.fill_rows(3)
    project["guide.md"] = "first"
    project.rows_recipe(context=["guide.md"])
    project.run("--limit", 1)
    project["guide.md"] = "second"
    assert "guide.md changed" in project.cli("resume", "--limit", 1).err
    project.cli("resume", "--recipe", project.recipe_file, "--yes")
    assert ["second" in seen.text for seen in server.requests] == [False, False, True]
