"""`resume --refresh` after the files have moved on."""

from tests.refresh.helpers import paid_for, refresh
from tests.safety.helpers import MIXED, contents, counts, every_kill
from tests.support.project import APPEND, REPLACE, each, replace_old

MATCHING = {"files": "*.txt", "matching": "old"}
TEXT = "top\n\n\nold {n}\n\n\nend\n"


def test_after_a_rebase_only_new_and_changed_files_are_paid_for(project, serve, git):
    server = serve(each(replace_old))
    project.fill(4, TEXT)
    git.save()
    git("switch", "--quiet", "--create", "job")
    project.agent_recipe(items=MATCHING)
    project.run("--no-cache")
    project.cli("commit")
    git("switch", "--quiet", "main")
    project["f001.txt"] += "old again\n"
    project["f002.txt"] += "harmless\n"
    project["f005.txt"] = "old 5\n"
    git.save()
    git("rebase", "--quiet", "main", "job")
    (project.root / "f003.txt").unlink()
    paid_for(server)

    assert "1 new, 1 reopened, 1 retired, 2 as before" in refresh(project).err
    assert paid_for(server) == ["f001.txt", "f005.txt"] and "old" not in "".join(project.texts())
    status = project.status()
    assert (status["items"]["total"], status["retired"], status["workers"]["agent"]) == (4, 1, 4)

    git("restore", "f003.txt")
    assert "0 new, 0 reopened, 0 retired, 5 as before" in refresh(project).err
    assert paid_for(server) == []
    project.cli("commit")
    assert git.changes() == []
    project.cli("undo", "--item", "f001.txt")
    assert project["f001.txt"] == TEXT.format(n=1) + "old again\n"


def test_a_change_that_is_gone_is_made_again_and_no_other(project, git):
    git.start(3, script=APPEND)
    git("restore", "f002.txt")
    assert "0 new, 1 reopened" in refresh(project).err
    git("stash", "--quiet")
    assert "0 new, 3 reopened" in refresh(project).err
    assert project.texts() == [f"old {n}\nmark\n" for n in (1, 2, 3)]
    project.cli("rewind", "--to", 0)
    assert git.changes() == []


def test_files_that_the_run_renamed_deleted_or_made_are_no_new_work(project):
    project.fill(3)
    project.recipe(items={"files": ["f002.txt", "f003.txt", "**/*"]}, script=MIXED, writable=["moved/**", "new/**"])
    project.run()
    done = contents(project)
    assert "0 new, 0 reopened, 0 retired, 3 as before" in refresh(project).err
    assert contents(project) == done
    project["moved/f002.md"] += "mine\n"
    assert "0 new, 1 reopened" in refresh(project).err
    project.cli("undo", "--item", "moved/f002.md")
    assert project["f002.txt"] == "old 2\nmine\n"


def test_targets_keep_their_ids_and_the_users_edits(project):
    project.fill(3)
    project.recipe(items={"files": "*.txt", "target": "out/{id}.md"}, script=REPLACE)
    project.run()
    project["a.txt"], project["out/1.md"] = "old a\n", "mine\n"
    (project.root / "out/2.md").unlink()
    assert "1 new, 1 reopened" in refresh(project).err
    assert [project[f"out/{n}.md"] for n in (1, 2, 3, 4)] == ["mine\n", "new 2\n", "new 3\n", "new a\n"]


def test_failed_and_undone_items_wait_for_their_input_to_change(project):
    project.fill(3)
    project.recipe(script=REPLACE, check="! grep -q 3 {path}")
    project.run(code=1)
    project.cli("undo", "--item", "f001.txt")
    assert "0 reopened" in refresh(project, code=1).err
    project["f001.txt"], project["f003.txt"] = "old one\n", "old three\n"
    refresh(project)
    assert project.texts() == ["new one\n", "new 2\n", "new three\n"]


def test_a_folder_that_has_vanished_retires_nothing(project):
    project["src/a.txt"] = "old\n"
    project.recipe(items={"files": "src/*.txt"}, script=REPLACE)
    project.run()
    (project.root / "src").rename(project.outside / "src")
    assert "would retire every item" in refresh(project, code=2).err
    assert counts(project) == {"done": 1}
    assert "would retire" not in project.cli("resume", code=1).err


def test_a_refresh_is_killed_at_every_write(project, fenced_off):
    project.fill(3)
    project.recipe(script=APPEND)
    project.run()
    project["f001.txt"] += "mine\n"
    project["f002.txt"] = "old 2\n"
    (project.root / "f003.txt").rename(project.outside / "f003.txt")
    project["f004.txt"] = "old 4\n"
    for point in every_kill(project, fenced_off, "resume", "--refresh", "--yes"):
        assert counts(project) == {"done": 3} or counts(project)["retired"] == 1, point
        refresh(project)
        assert project.texts() == ["old 1\nmark\nmine\nmark\n", "old 2\nmark\n", "old 4\nmark\n"], point
    assert point > 8


def test_a_run_that_the_release_stored(project, stored, serve):
    stored("paused_agent")
    server = serve(each(replace_old))
    project["f001.txt"] += "old again\n"
    project["f013.txt"] = "old 13\n"
    (project.root / "f012.txt").unlink()
    refresh(project)
    assert sorted(paid_for(server)) == [f"f{n:03}.txt" for n in (1, *range(5, 12), 13)]
    assert project.counts() == {"done": 12}


def test_what_is_left_of_a_change_is_taken_back_before_it_is_made_again(project, git):
    project["a.js"], project["b.js"] = "a\n", "b\n"
    git.save()
    script = """def transform(item):
    if item.path == "a.js":
        return Change(rename_to="a.ts")
    return Change(text=item.text + "mark\\n", files={"stub.md": "stub\\n"})
"""
    project.recipe(items={"files": "*.js"}, script=script, writable=["*.md"])
    project.run()
    done = project.tree()
    git("restore", "a.js")
    (project.root / "stub.md").unlink()
    refresh(project)
    assert (project.tree(), project.counts()) == (done, {"done": 2})


def test_the_first_of_two_changes_to_a_file_is_not_undone_alone(project):
    project.fill(1, TEXT)
    project.recipe(items=MATCHING, script=REPLACE)
    project.run()
    project["f001.txt"] += "old again\n"
    refresh(project)
    assert "undo --item" in project.cli("undo", "--batch", 1, code=1).err
    assert "old" not in project["f001.txt"]


def test_a_guard_fails_if_any_glob_looks_in_no_folder(project):
    project["lib/a.txt"] = "new\n"
    for files, code in (("lib/*.js", 0), ("{scr,lbi}/*.txt", 2), (["lib/*.txt", "scr/*.txt"], 2)):
        project.recipe(items={**MATCHING, "files": files}, script=REPLACE)
        project.run("--dry-run", "--exit-code", code=code)


def test_work_that_a_rebase_dropped_is_done_and_committed_again(project, git):
    project.fill(1, "old a\n\n\nold b\nold c\nold d\n")
    git.save()
    git("switch", "--quiet", "--create", "job")
    project.recipe(items=MATCHING, script=REPLACE)
    project.run()
    project.cli("commit")
    git("switch", "--quiet", "main")
    project["f001.txt"] = "old a\n\n\nold b\nold c, changed\nold d\n"
    git.save()
    git("rebase", "--quiet", "--strategy-option=ours", "main", "job")
    refresh(project)
    project.cli("commit")
    assert (project["f001.txt"], git.changes()) == ("new a\n\n\nnew b\nnew c, changed\nnew d\n", [])
