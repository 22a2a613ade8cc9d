"""Refresh, undo, rewind, commit and notes in a run of several steps."""

import yaml

from tests.refresh.helpers import paid_for, refresh
from tests.safety.helpers import contents
from tests.support.project import APPEND, LABELS, MODEL, REPLACE, each, items_in, parity

RENAME = 'def transform(item):\n    return Change(text=item.text + "one\\n", rename_to=item.path[:-3] + "md")\n'
SECOND = 'def transform(item):\n    return item.text + "two\\n"\n'
ONE_BY_ONE = {"size": 1, "concurrency": 1}


def write_recipe(project, *steps, **defaults):
    project.recipe_file.write_text(yaml.safe_dump({"steps": list(steps), "batch": ONE_BY_ONE, **defaults}))


def rename_then_edit(project):
    first = {"name": "move", "task": "Move it.", "items": {"files": "*.txt"}, "script": RENAME, "writable": ["*.md"]}
    write_recipe(project, first, {"name": "mark", "task": "Mark it.", "items": {"files": "*.md"}, "script": SECOND})
    project.run()


def test_a_new_file_goes_through_every_step_and_the_others_through_none(project):
    project.fill(2)
    rename_then_edit(project)
    done = contents(project)
    assert refresh(project).err.count("0 new, 0 reopened, 0 retired, 2 as before") == 2
    project["f003.txt"] = "old 3\n"
    project["f001.md"] += "mine\n"
    refresh(project, "--limit", 1)
    project.cli("resume", "--yes")
    assert contents(project) == done | {"f001.md": b"old 1\none\ntwo\nmine\ntwo\n", "f003.md": b"old 3\none\ntwo\n"}
    assert [step["items"]["done"] for step in project.status()["steps"]] == [3, 3]


def test_undoing_an_earlier_steps_edit_does_not_repeat_a_later_one(project):
    project.fill(1)
    steps = {"name": "swap", "script": REPLACE}, {"name": "mark", "script": SECOND}
    write_recipe(project, *steps, task="Edit it.", items={"files": "*.txt"})
    project.run()
    project.cli("undo", "--item", "swap:f001.txt")
    refresh(project)
    assert project.texts() == ["old 1\ntwo\n"]
    project.cli("resume", "--retry", "--yes")
    assert project.texts() == ["new 1\ntwo\n"]


def test_undo_rewind_and_commit_across_steps(project, git):
    project.fill(2)
    git.save()
    rename_then_edit(project)
    done = contents(project)
    assert "move:1 or mark:1" in project.cli("undo", "--item", 1, code=2).err
    project.cli("undo", "--item", "mark:1")
    project.cli("undo", "--item", "f002.txt")
    assert contents(project) == {"f001.md": b"old 1\none\n", "f002.txt": b"old 2\n"}
    project.cli("rewind", "--to", 1)
    project.cli("resume", "--yes")
    assert contents(project) == done
    project.cli("commit", "--squash", "--branch", "one")
    project.cli("commit")
    assert git.subjects("one")[1:] == ["Steps move, mark"]
    assert [subject[:7] for subject in git.subjects()[1:]] == ["Move it", "Move it", "Mark it", "Mark it"]
    assert git.changes() == []


def test_a_step_over_an_earlier_output_follows_it_and_keeps_its_own_decisions(project, serve, git):
    def respond(seen):
        language = "French" if "label" in items_in(seen)[0].row else "German"
        return {**each(parity)(seen), "notes": [{"key": "language", "text": language}]}

    server = serve(respond)
    project.fill_rows(2)
    git.save()
    steps = [
        {"name": name, "items": {"rows": rows}, "output": {"path": f"{name}/out.csv", "schema": LABELS}}
        for name, rows in (("de", "rows.csv"), ("fr", "de/out.csv"))
    ]
    write_recipe(project, *steps, task="Say if n is even.", instructions="Do it.", models={"worker": MODEL})
    project.run("--no-cache")
    assert len(paid_for(server)) == 4
    project.cli("commit")
    project["rows.csv"] = "n\n3\n2\n"
    git.save()
    project.cli("notes", "--add", "Be brief")
    refresh(project)
    told = [("Be brief" in seen.text, "German" in seen.text) for seen in server.requests]
    assert told == [(True, True), (True, False)]
    assert project["fr/out.csv"] == "n,label,label_result\n3,odd,odd\n2,even,even\n"
    project.cli("commit")
    assert git.changes() == [] and len(git.subjects()) == 6


def test_a_later_step_is_done_again_when_an_earlier_one_writes_over_its_change(project):
    project["src/a"] = "a\n"
    write = {"script": 'def transform(item):\n    return "A\\n"\n', "items": {"files": "src/*", "target": "out/{name}"}}
    project.recipe(steps=[{"name": "write", **write}, {"name": "mark", "script": APPEND, "items": {"files": "out/*"}}])
    project.run()
    project["src/a"] += "b\n"
    assert "Edited since" not in refresh(project).err
    assert project["out/a"] == "A\nmark\n"
    project["src/a"] += "c\n"
    project["out/a"] += "mine\n"
    assert "Edited since the run wrote them" in refresh(project).err


def test_a_change_that_a_later_step_removes_is_not_missing(project):
    project.fill(1, "a  b\n\n\nend\n")
    add = {"name": "add", "script": APPEND, "verify_at_end": "sed -i 's/  / /' f001.txt"}
    remove = {"name": "remove", "script": 'def transform(item):\n    return item.text.replace("mark\\n", "")\n'}
    project.recipe(steps=[add, remove])
    project.run()
    assert (project["f001.txt"], project.status()["missing"]) == ("a b\n\n\nend\n", [])
