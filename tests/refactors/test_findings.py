import json
import sys

import pytest

from tests.support.project import MODEL, asked_ids, each, gate, items_in, planning, replace_old, wait_for

GREP = "grep -Hn old *.txt"


def first_only(item):
    return {"edits": replace_old(item)["edits"][:1]}


def counted(project, command):
    return f"echo >> {project.outside}/listed; {command}"


def test_rounds_go_on_until_none_is_left_and_the_command_runs_once_a_round(project, serve):
    project.fill(3)
    project["f001.txt"] = "old a\nfine\nold b\nold c\n"
    project.agent_recipe(items={"findings": counted(project, GREP)})
    server = serve(each(first_only))
    said = project.run().err
    assert project.texts() == ["new a\nfine\nnew b\nnew c\n", "new 2\n", "new 3\n"]
    status = project.status()
    assert (status["steps"][0]["findings"], status["items"]["done"], status["items"]["total"]) == ([5, 2, 1, 0], 3, 3)
    assert (project.outside / "listed").read_text() == "\n" * 4
    assert '<findings of="1">\nold a\n  line 1: old a\nold b\n  line 3: old b' in server.requests[0].text
    assert "Findings after round 3: none." in said
    project.cli("rewind", "--to", "0")
    assert project["f001.txt"] == "old a\nfine\nold b\nold c\n"
    project.cli("resume", "--yes")
    assert "old" not in "".join(project.texts())
    project["f002.txt"] = "old 2\n"
    project.cli("resume", "--refresh", "--yes")
    assert project["f002.txt"] == "new 2\n"


def test_what_remains_is_named_and_is_not_paid_for_again(project, serve):
    project["f1.txt"], project["f2.txt"], project["f3.txt"] = "old a\nold b\nold c\n", "x\nold stays\n", "old hard\n"
    project.agent_recipe(items={"findings": GREP})
    answers = {"f1.txt": first_only, "f2.txt": lambda item: {"edits": []}, "f3.txt": lambda item: {"problem": "hard"}}
    server = serve(each(lambda item: answers[item.path](item)))
    project.run(code=1)
    reasons = {failure["item"]: failure["reason"] for failure in project.status()["failures"]}
    assert reasons["f2.txt"] == "1 finding remains:\nline 2: old stays"
    assert "hard\n1 finding remains:\nline 1: old hard" in reasons["f3.txt"] and len(reasons) == 2
    assert sorted(asked_ids(server)) == ["1", "1", "1", "2", "3"]
    project.cli("resume", "--retry", "--yes", code=1)
    assert asked_ids(server)[5:] == ["3", "2"]
    project.run("--dry-run", "--exit-code", code=1)
    project["f2.txt"], project["f3.txt"] = "mended\n", "mended\n"
    project.cli("resume", "--retry", "--yes")
    assert len(asked_ids(server)) == 9


@pytest.mark.parametrize(("command", "rounds"), [("grep -Hn old *.txt", 3), ("echo f001.txt:1: always; exit 1", 1)])
def test_a_model_that_only_moves_the_finding_about_is_stopped(project, serve, command, rounds):
    project.fill(1)
    project.agent_recipe(items={"findings": command})
    server = serve(each(lambda item: {"edits": [{"old": "old", "new": "old x"}]}))
    assert "No further round" in project.run(code=1).err
    assert len(server.requests) == rounds


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo crashed >&2; exit 2", "crashed"),
        ("exit 1", "printed no finding, and exited with 1"),
        ("echo f001.txt:1: one; kill -9 $$", "SIGKILL"),
        ("echo sub/f001.txt:1: elsewhere", "in no file: sub/f001.txt"),
        ("grep -n old *.txt", "does not say where"),
        ("no-such-linter 2>&1 | grep error:", "printed no finding, and exited with 1"),
        ("no-such-linter", "no-such-linter was not found"),
    ],
)
def test_a_command_that_fails_without_findings_is_an_error(project, command, said):
    project.fill(1)
    project.agent_recipe(items={"findings": command})
    assert said in project.run(code=2).err


def test_no_findings_is_success_and_a_crash_after_a_round_is_not(project):
    project.fill(1, "fine\n")
    project.recipe(items={"findings": GREP}, script="def transform(item):\n    return 'crash'")
    assert "Findings: none." in project.run().err
    project.fill(1)
    project.recipe(
        items={"findings": f"! grep -q crash *.txt && {GREP} || exit 2"},
        script="def transform(item):\n    return 'crash'",
    )
    project.run(code=3)
    project.cli("resume", "--yes", code=2)


def test_ignored_and_outside_files_are_named_and_left_alone(project, serve):
    project[".gitignore"], project["venv/lib.txt"], project["skip.txt"] = "venv\n", "old\n", "old\n"
    (project.outside / "far.txt").write_text("old\n")
    project.fill(1)
    command = f"grep -Hn old {project.root}/*.txt ./venv/lib.txt ../far.txt .env >&2"
    project[".env"] = "old=hunter2\n"
    project.agent_recipe(items={"findings": command, "exclude": "skip.txt"})
    serve(each(replace_old))
    assert "hunter2" not in project.run(code=1).text
    assert {failure["item"] for failure in project.status()["failures"]} == {"venv/lib.txt", "../far.txt", ".env"}
    assert (project["f001.txt"], project["venv/lib.txt"], project["skip.txt"]) == ("new 1\n", "old\n", "old\n")


DROP_LINES = """def transform(item):
    drop = {finding.line for finding in item.findings}
    return "".join(line for n, line in enumerate(item.text.splitlines(True), 1) if n not in drop)
"""


def test_a_script_never_gets_line_numbers_of_an_older_text(project):
    project.fill(2, "old {n}\nkeep\n")
    project.recipe(items={"findings": "grep -rn old ."}, script=DROP_LINES)
    project.run("--limit", "1")
    project["f002.txt"] = "saved by the user\nold 2\nkeep\n"
    project.cli("resume", "--yes")
    assert project.texts() == ["keep\n", "saved by the user\nkeep\n"]


def test_a_kill_before_the_last_listing_does_not_pass_for_the_end(project):
    project.fill(1, "old old\n")
    waits, reached, opened = gate(project, passes=1)
    script = "def transform(item):\n    return item.text.replace('old', 'new', 1)"
    project.recipe(items={"findings": f"{waits}; {GREP}"}, script=script)
    running = project.start_run()
    wait_for(reached.exists)
    running.kill()
    opened.touch()
    project.cli("resume", "--yes")
    assert project.texts() == ["new new\n"]


def test_what_a_cheap_worker_leaves_goes_to_the_next(project, serve):
    project["f1.txt"], project["f2.txt"] = "old easy\n", "old hard\n"
    project.agent_recipe(items={"findings": GREP}, command="sed -i 's/old easy/new easy/' {path}")
    server = serve(each(replace_old))
    project.run()
    assert project.texts() == ["new easy\n", "new hard\n"] and asked_ids(server) == ["2"]


def test_silencing_is_refused_unless_the_recipe_allows_it(project, serve):
    project["a.py"] = "old = 1\n"
    keys = {"items": {"findings": "grep -Hn 'old = 1$' a.py"}, "batch": {"attempts": 1}}
    project.agent_recipe(**keys)
    serve(
        each(lambda item: {"edits": [{"old": "1", "new": "1  # noqa"}]} if "noqa" not in item.text else {"edits": []})
    )
    assert "adds noqa at a.py:1" in project.run(code=1).text and project["a.py"] == "old = 1\n"
    project.agent_recipe(**keys, allow_silencing=True)
    project.run()
    assert project["a.py"] == "old = 1  # noqa\n"


def test_the_planner_sees_findings_and_a_dry_run_changes_nothing(project, serve):
    project.fill(4, "keep\nold {n}\n")
    project.recipe(items={"findings": GREP}, models={"worker": MODEL})
    drop = each(lambda item: {"edits": [{"old": item.text.splitlines(True)[1], "new": ""}]})
    server = serve(planning([{"strategy": "script", "script": DROP_LINES}], drop))
    before = project.tree()
    dry = project.run("--dry-run", "--exit-code", code=1)
    assert "-old 4" in dry.out and "first round" in dry.err and project.tree() == before
    assert "item.findings" in server.requests[0].system and "line 2: old 1" in server.requests[0].text


def test_a_file_too_large_for_one_request_is_asked_about_only_where_it_has_findings(project, serve):
    project["f1.txt"] = "".join(f"{'old' if n == 1500 else 'line'} {n}\n" for n in range(2000))
    project.agent_recipe(items={"findings": GREP}, excerpts=False, budget={"context_tokens": 3000})
    server = serve(each(replace_old))
    project.run()
    [seen] = server.requests
    assert "new 1500\n" in project["f1.txt"] and ": old 1500\n" in seen.text and "part" in items_in(seen)[0].attributes
    assert json.loads(project.cli("status", "--json").out)["steps"][0]["findings"] == [1, 0]


def test_a_cheap_workers_idle_round_does_not_end_the_step(project, serve):
    project["f1.txt"] = "old a\nold b\nold c\nold d\n"
    project.agent_recipe(items={"findings": GREP}, command="true {path}")
    serve(each(first_only))
    project.run()
    assert project.status()["steps"][0]["findings"] == [4, 4, 3, 2, 1, 0]


def test_a_linter_that_fixes_some_lands_those_and_the_rest_is_named(project):
    project["a.py"] = "import os\nx = old\n"
    ruff = f"{sys.executable} -m ruff check --no-cache --select F"
    project.recipe(items={"findings": ruff}, command=f"{ruff} --fix {{path}}", batch={"attempts": 1})
    project.run(code=1)
    assert project["a.py"] == "x = old\n" and "line 1: F821" in project.status()["failures"][0]["reason"]


def test_after_a_rewind_a_file_that_the_user_had_finished_is_done_again(project, serve):
    project["f1.txt"] = "old a\n\n\n\nold b\n"
    project.agent_recipe(items={"findings": GREP})
    serve(each(lambda item: first_only(item) if "old a" in item.text else {"problem": "hard"}))
    project.run(code=1)
    project["f1.txt"] = project["f1.txt"].replace("old b", "mine b")
    project.cli("resume", "--retry", "--yes")
    project.cli("rewind", "--to", "0")
    project.cli("resume", "--yes")
    assert project["f1.txt"] == "new a\n\n\n\nmine b\n"


def test_a_group_waits_for_a_file_that_was_saved_since_the_listing(project, serve):
    for name in ("a/1.txt", "b/1.txt", "b/2.txt"):
        project[name] = f"old {name}\n"
    project.agent_recipe(items={"findings": "grep -Hn old */*.txt", "together": "folder"})
    server = serve(each(replace_old))
    project.run("--limit", "1")
    project["b/2.txt"] += "mine\n"
    project.cli("resume", "--yes")
    assert project.status()["batches"] == 2 and project["b/2.txt"] == "new b/2.txt\nmine\n"
    assert asked_ids(server) == ["1", "2", "3"]


def test_a_stubborn_finding_does_not_hold_up_its_cycle(project, serve):
    project["a.py"], project["b.py"] = "import b\nold_stays = 1\n", "import a\nold_1 = 1\nold_2 = 1\nold_3 = 1\n"
    project.agent_recipe(items={"findings": "grep -Hn old *.py", "order": "imports"})
    serve(each(lambda item: {"edits": []} if item.path == "a.py" else first_only(item)))
    project.run(code=1)
    assert "old" not in project["b.py"] and project.counts() == {"done": 1, "failed": 1}


def test_a_command_gets_no_pipe_which_ripgrep_would_search_in_place_of_the_folder(project):
    project.fill(1, "old\nkeep\n")
    project.recipe(items={"findings": f"[ -p /dev/stdin ] || {GREP}"}, script=DROP_LINES)
    project.run()
    assert project.texts() == ["keep\n"]
