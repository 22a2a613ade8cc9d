"""Folders and globs wherever an item is named."""

from tests.review.helpers import review
from tests.support.project import REPLACE, each, parity, replace_old

FILES = ["[id].txt", "i.txt", "lib/a.txt", "src/a.txt", "src/b.txt", "src/deep/c.txt"]


def changed(project):
    return [name for name in FILES if project[name] == "new\n"]


def run_on_folders(project, **keys):
    for name in FILES:
        project[name] = "old\n"
    project.recipe(**{"script": REPLACE, **keys})
    project.run()


def test_diff_and_undo_take_folders_and_globs_and_undo_all_or_nothing(project):
    run_on_folders(project, batch={"size": 2})
    shown = project.cli("diff", "--stat", "--item", "src/*.txt", "--item", "[id].txt").out
    assert [name for name in FILES if f" {name} " in shown] == ["[id].txt", "src/a.txt", "src/b.txt"]
    assert "no item 'docs/'" in project.cli("undo", "--item", "src", "--item", "docs/", code=2).err
    assert "no item ''" in project.cli("undo", "--item", "", code=2).err
    assert "Nothing of src is" in project.cli("undo", "--batch", "1", "--item", "i.txt", "--item", "src", code=2).err
    project["src/b.txt"] = "mine\n"
    assert "src/b.txt" in project.cli("undo", "--item", "src", code=1).err
    project["src/b.txt"] = "new\n"
    assert changed(project) == FILES
    assert "src/a.txt, src/b.txt, src/deep/c.txt" in project.cli("undo", "--item", project.root / "src").out
    assert changed(project) == FILES[:3]


def test_a_glob_that_the_shell_has_expanded_is_not_taken_for_a_run(project):
    run_on_folders(project)
    (project.root / "src/job").mkdir()  # The run's name has "job" in it.
    assert "in quotes" in project.cli("undo", "--item", "src/deep", "src/job", code=2).err
    assert changed(project) == FILES
    project.cli("undo", "--item", "src/deep", project.ledger_file().parent)
    assert changed(project) == FILES[:-1]


def test_an_undo_names_the_group_that_went_too(project):
    run_on_folders(project, items={"files": "**/*.txt", "together": "folder"})
    assert "goes together with that: src/b.txt" in project.cli("undo", "--item", "**/a.txt").out
    assert changed(project) == ["[id].txt", "i.txt", "src/deep/c.txt"]


def test_the_keys_of_a_review_take_folders_and_globs(project):
    run_on_folders(project)
    shown = review(project, "n lib nowhere/", "y src/{a,b}.txt, [id].txt", "n ./lib/ **/c.*", "q").out
    assert "No such item" in shown and "3 items kept, 2 undone, 1 to review" in shown
    assert changed(project) == ["[id].txt", "i.txt", "src/a.txt", "src/b.txt"]


def test_the_id_of_an_item_in_another_batch_is_not_taken_for_a_folder(project):
    project["2/a.txt"] = project["b.txt"] = "old\n"
    project.recipe(script=REPLACE, batch={"size": 1})
    project.run()
    assert "No such item" in review(project, "n 2", "q").out and project.counts() == {"done": 2}


def test_an_item_is_found_by_the_files_that_it_made_and_in_every_step(project, serve):
    def move(item):
        return {"rename_to": f"moved/{item.path}", "files": [{"path": f"made/{item.id}.md", "text": "made\n"}]}

    serve(each(lambda item: replace_old(item) if "old" in item.text else move(item)))
    project.fill(2)
    steps = [{"name": name, "task": name, "items": {"files": "*.txt"}} for name in ("edit", "move")]
    project.agent_recipe(steps=steps, writable=["moved/**", "made/**"], batch={"size": 1})
    project.run()
    asked = project.cli("log", "--item", "move:made/2.*").out
    assert asked.count("== Request") == 1 and 'path="f002.txt"' in asked
    assert "Batch 3" not in project.cli("diff", "--stat", "--item", "edit:.").out
    project.cli("undo", "--item", "moved/f001.txt")
    assert project.texts() == ["old 1\n"] and project["made/2.md"] == "made\n"


def test_a_glob_finds_rows_by_id_and_leaves_corrections_alone(project, serve):
    serve(each(parity))
    project.fill_rows(12)
    project.rows_recipe()
    project.run()
    review(project, "s 11", "even", "q")
    assert "corrections stay: row 11" in project.cli("undo", "--item", "1?").err
    assert [row.get("label") for row in project.results()[8:]] == ["odd", None, "even", None]


def test_runs_shows_the_workspace_and_a_run_of_failures_is_not_called_finished(project):
    project.fill(2)
    project.recipe(script=REPLACE, check="false")
    project.run(code=1)
    [line] = project.cli("runs").out.splitlines()
    assert line.split()[1] == "failed" and line.endswith(f"in {project.root}")
    assert project.cli("status").out.splitlines()[0].endswith(": failed") and project.status()["state"] == "finished"
