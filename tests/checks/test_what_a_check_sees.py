"""A check finds the workspace with the change in it, and nothing that an earlier check left. Both ways."""

import os
import py_compile
import shlex
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.isolation.helpers import is_locked
from tests.support.namespaces import GROUP, USER, ordinary_user
from tests.support.project import APPEND, REPLACE, Project, gate, wait_for

PYTHON = f"{shlex.quote(sys.executable)} -S"
NOTICE = "`check` gets no private copy here"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit_all(folder):
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(folder, *arguments)


def test_an_editable_install_imports_the_change_despite_bytecode_of_the_same_size_and_second(project, run):
    project[".gitignore"] = ".venv/\n__pycache__/\n"
    project[".venv/shop.pth"] = f"{project.root}/src\n"
    project["src/broken.py"], project["src/mended.py"] = "WORD = 'old'\n", "WORD = 'old'\n"
    for file in project.root.glob("src/*.py"):
        py_compile.compile(file, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    project["judge.py"] = (
        "import site, sys\nsite.addsitedir('.venv')\nimport broken, mended\n"
        "assert broken.WORD == 'old' and ('mended' not in sys.argv[1] or mended.WORD == 'new')\n"
    )
    project.recipe(items={"files": "src/*.py"}, script=REPLACE, check=f"{PYTHON} judge.py {{path}}")
    run(code=1)
    assert (project["src/broken.py"], project["src/mended.py"]) == ("WORD = 'old'\n", "WORD = 'new'\n")


def test_links_in_ignored_folders_and_files_above_lead_to_the_change(project, run):
    project.fill(3)
    project[".gitignore"] = "node_modules/\n"
    (project.root / "node_modules").mkdir()
    (project.root / "node_modules/own").symlink_to("..")
    (project.outside / "banned").write_text("new 2\n")
    project.recipe(script=REPLACE, check="grep -q new node_modules/own/{path} && ! grep -f ../banned ../work/*.txt")
    said = run(code=1).err
    assert project.texts() == ["new 1\n", "old 2\n", "new 3\n"]
    assert (NOTICE in said) == (run.keywords.get("prepare") is not ordinary_user)


def test_every_check_starts_clean_and_leaves_nothing(project, run):
    project.fill(3)
    project[".gitignore"] = "build/\n"
    project["kept.md"], project["gone.md"] = "kept\n", "gone\n"
    before = project.tree()
    litter = "mkdir build made && cp {path} build/ && chmod 500 build && rm gone.md && echo junk | tee -a *.md {path}"
    project.recipe(script=REPLACE, check={"run": f"! grep junk *.txt *.md && {litter}", "concurrency": 1})
    assert "Changed while" not in run().err
    assert project.tree() == before | {f"f00{n}.txt": (b"new %d\n" % n, before["f001.txt"][1]) for n in (1, 2, 3)}


def test_a_dry_run_shows_earlier_batches_and_touches_nothing(project, run):
    project.fill(3)
    before = project.tree()
    script = 'def transform(item):\n    return Change(rename_to="done/" + item.path)\n'
    check = "n=$(echo {path} | tr -dc 1-9); test $(ls done | wc -l) = $n && test ! -e f001.txt && touch done/litter"
    project.recipe(script=script, check=check, writable=["done/**"], batch={"size": 1, "concurrency": 1})
    ended = run("--dry-run")
    assert "3 done" in ended.text and project.tree() == before
    assert ("a broken change may pass here" in ended.err) == (NOTICE in ended.err)


def test_the_command_has_its_own_ids_signals_and_limits_and_sees_no_ledger(project, private):
    project.fill(2)
    daemon = project.outside / "daemon"
    check = (
        f'test "$(id -u):$(id -g)" = {USER}:{GROUP} && grep -q "CapEff:.0*$" /proc/self/status && ! grep -r zebra . '
        '&& test -z "$(yes 2>&1 | { head -c 1 >/dev/null; }; { yes | true; } 2>&1)" && '
        f"{{ flock -n {daemon} true && setsid -f flock {daemon} sleep 60 && sleep 0.05; }} && "
        "if grep -q 2 {path}; then sleep 60; fi"
    )
    project.recipe(script=REPLACE, check={"run": check, "timeout": 0.8, "concurrency": 1})
    assert "ran past its 0.8 s limit" in private(code=1).text
    assert project.texts() == ["new 1\n", "old 2\n"] and not is_locked(daemon)


def test_a_check_dies_with_the_run_and_one_in_place_is_rolled_back(project, run):
    project.fill(1)
    held = project.outside / "held"
    # In place, it waits only where the change is in the real folder.
    wait = f"grep -q mark {project.root}/{{path}} && [ ! -e {held} ] || exit 0; flock {held} sleep 60"
    project.recipe(script=APPEND, check=wait)
    started = project.start_run(**run.keywords)
    wait_for(lambda: is_locked(held))
    started.kill()
    wait_for(lambda: not is_locked(held))
    run()
    assert project.texts() == ["old 1\nmark\n"]


def test_a_save_during_a_check_in_place_is_kept(project, in_place):
    command, reached, opened = gate(project)
    project.fill(1, "top\n\nold {n}\n")
    project.recipe(script=APPEND, check=command)
    started = project.start_run(**in_place.keywords)
    wait_for(reached.exists)
    project["f001.txt"], project["notes.md"] = "user\n\nold 1\nmark\n", "mine\n"
    opened.touch()
    assert "notes.md" in started.wait().err
    assert (project.texts(), project["notes.md"]) == (["user\n\nold 1\nmark\n"], "mine\n")


def test_no_check_sees_a_batch_that_is_under_verify(project, private):
    project.fill(6)
    seen = project.outside / "seen"
    check = f"for n in 1 2 3 4 5; do grep -l new *.txt | grep -vx {{path}} >> {seen}; sleep 0.02; done"
    verify = "! grep -q new *.txt || { sleep 0.1; ! grep -q 'new [12]' *.txt; }"
    project.recipe(script=REPLACE, check={"run": check, "concurrency": 2}, verify=verify, batch={"size": 1})
    private(code=1)
    assert not {"f001.txt", "f002.txt"} & set(seen.read_text().split())
    assert project.counts() == {"done": 4, "failed": 2}


@pytest.mark.parametrize("layout", ["repository above", "linked worktree"])
def test_git_sees_the_change_and_keeps_nothing_of_the_check(tmp_path, overlays, layout):
    project = Project(tmp_path / "a,b:c \\d")
    project.fill(1)
    if layout == "repository above":
        (project.outside / "beside.md").write_text("committed\n")
        commit_all(project.outside)
        (project.outside / "beside.md").write_text("not committed\n")
    else:
        project.root.rename(tmp_path / "main")
        commit_all(tmp_path / "main")
        git(tmp_path / "main", "worktree", "add", project.root)
    project.env["TMPDIR"] = str(tmp_path / "t,m:p")
    os.mkdir(project.env["TMPDIR"])
    check = "git diff | grep -q '^+new 1' && git tag left && git -c user.name=T -c user.email=t@example.com stash"
    project.recipe(script=REPLACE, check=check)
    assert NOTICE not in project.run(prepare=ordinary_user).err
    assert (git(project.root, "tag"), git(project.root, "stash", "list"), project.texts()) == ("", "", ["new 1\n"])
    assert layout != "repository above" or (project.outside / "beside.md").read_text() == "not committed\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_files_of_another_owner_or_group_can_be_written(project, private):
    project["shared/f.txt"], project["shared/log"], project["theirs/mine/log"] = "old\n", "", ""
    for name, owner, mode in (("shared", 0, 0o775), ("shared/log", 77, 0o666), ("theirs", 77, 0o755)):
        os.chown(project.root / name, owner, 77)
        (project.root / name).chmod(mode)
    project.recipe(script=REPLACE, check="echo x | tee -a shared/log shared/made theirs/mine/log {path}")
    assert NOTICE not in private().err
    assert (project["shared/f.txt"], project["shared/log"]) == ("new\n", "")


def test_a_mount_inside_the_workspace_is_seen_by_checking_in_place(project, overlays):
    project.fill(1)
    (project.root / "a volume").mkdir()
    project.recipe(script=REPLACE, check=f"mountpoint '{project.root}/a volume'")
    said = project.run(prepare=partial(ordinary_user, mounts=[("tmpfs", project.root / "a volume", "")])).err
    assert f"mounted inside the workspace, at {project.root}/a volume" in said


def test_a_program_that_works_outside_the_namespace_is_run_in_place(project):
    project.fill(2)
    project["docker"] = f"#!/bin/sh\n! grep 'new 2' {project.root}/*.txt\n"
    (project.root / "docker").chmod(0o755)
    project.recipe(script=REPLACE, check="timeout 60 ./docker run")
    assert "docker does its work outside" in project.run(code=1).err
    assert project.texts() == ["new 1\n", "old 2\n"]


def with_temporary_folder(project, kind, options, **rights):
    (folder := project.outside / "tmp").mkdir()
    project.env["TMPDIR"] = str(folder)
    return partial(ordinary_user, mounts=[(kind, folder, options)], **rights)


def test_a_temporary_folder_that_cannot_hold_an_overlay_is_passed_over(project, overlays):
    project.fill(1)
    project["folder/file"] = ""
    used = project.outside / "used"
    project.recipe(script=REPLACE, check=f"rm -r folder && mkdir folder && tr '\\0' '\\n' < /proc/$$/environ > {used}")
    assert NOTICE not in project.run(prepare=with_temporary_folder(project, "ramfs", "")).err
    name = used.read_text().rpartition("ORCHESTRATOR_CHILD_")[2][:16]
    assert not os.path.exists(f"/var/tmp/orchestrator-scratch-{name}")


@pytest.mark.parametrize(
    ("room", "check", "may_unshare"),
    [
        ("size=100k", "true", True),
        ("size=100k", "true", False),
        ("size=1m", "cat *.txt *.txt *.txt *.txt *.txt *.txt > built || { rm built; false; }", True),
        ("nr_inodes=3", "true", True),
    ],
)
def test_a_full_temporary_folder_is_named_and_no_item_is_blamed(project, overlays, room, check, may_unshare):
    project.fill(1, "old\n" + "filler\n" * 30_000)
    project.recipe(script=REPLACE, check=check)
    said = project.run(prepare=with_temporary_folder(project, "tmpfs", room, may_unshare=may_unshare), code=3).err
    assert f"The temporary folder {project.outside}/tmp is full" in said.splitlines()[-2]
    assert project.counts() == {"pending": 1}
    project.cli("resume", "--yes")
    assert project.counts() == {"done": 1}


@pytest.mark.parametrize("check", ["echo test > dev.db", "rm dev.db", "git clean -fdxq"])
def test_an_ignored_file_and_the_ledger_outlive_a_check(project, run, check):
    project.fill(2)
    project[".gitignore"], project["dev.db"] = "*.db\n", "precious\n"
    commit_all(project.root)
    project.recipe(script=REPLACE, check=check)
    run()
    assert (project["dev.db"], project.counts()) == ("precious\n", {"done": 2})


def test_a_check_may_rename_a_folder(project, run):
    project.fill(3)
    project["data/a"] = "a\n"
    project.recipe(script=REPLACE, check=f"""{PYTHON} -c 'import os; os.rename("data", "moved")'""")
    run()
    assert (project["data/a"], (project.root / "moved").exists(), project.counts()) == ("a\n", False, {"done": 3})


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_git_works_below_the_top_of_a_repository_and_what_the_check_leaves_goes(project, run, flags):
    project.fill(3)
    (project.outside / "beside").mkdir()
    (project.outside / "beside/a.md").write_text("a\n")
    check = "git diff | grep -q '^+new' && ! git diff | grep beside && mkdir build && git diff --name-only --relative"
    project.recipe(script=REPLACE, check=check + " | xargs sed -i s/new/NEW/ && ! grep 2 {path}")
    commit_all(project.outside)
    assert "2 done" in run(*flags, code=1).text
    assert project.texts() == [f"{'old' if flags or n == 2 else 'new'} {n}\n" for n in (1, 2, 3)]
    assert not (project.root / "build").exists()


def test_a_dry_run_in_a_linked_worktree_stages_nothing(project, run):
    project.fill(2)
    main = project.root.rename(project.outside / "main")
    commit_all(main)
    git(main, "worktree", "add", project.root)
    project.recipe(script=REPLACE, check="git add {path} && git diff --cached | grep -q '^+new'")
    run("--dry-run")
    assert git(project.root, "status", "--short") == ""


def test_a_repository_that_holds_a_mount_beside_the_workspace_is_checked_in_place(project, overlays):
    project.fill(1)
    (project.outside / "volume").mkdir()
    project.recipe(script=REPLACE, check="! git diff | grep ^+new")
    commit_all(project.outside)
    mounted = partial(ordinary_user, mounts=[("tmpfs", project.outside / "volume", "")])
    assert NOTICE in project.run(prepare=mounted, code=1).err


def test_what_a_check_in_place_leaves_at_a_signal_is_named(project, in_place):
    command, reached, _ = gate(project)
    project.fill(1)
    project.recipe(script=REPLACE, check=f"mkdir build; {command}")
    started = project.start_run(**in_place.keywords)
    wait_for(reached.exists)
    started.signal(signal.SIGTERM)
    assert "by it or by someone else: build." in started.wait().err and project.texts() == ["old 1\n"]
