"""What the commands show, in a pipe and on a terminal."""

import subprocess
import sys

from tests.support.project import REPLACE, each, parity, planning, replace_old
from tests.support.terminal import COLOURS, on_terminal

HOSTILE = "[/red] [bold]x \x1b]0;title\x07 \x1b[2J"


def test_log_keeps_the_turns_that_the_context_dropped(project, serve):
    serve(planning([{"strategy": "agent", "instructions": "THE-PLAN"}], each(replace_old)))
    project.fill(2)
    project.agent_recipe(instructions=None, batch={"size": 1, "concurrency": 1})
    project.run()
    whole = project.cli("log").out
    assert whole.count("== Request") == 3 and whole.count("== Checkpoint") == 2
    for flags in (["--batch", "2"], ["--item", "f002.txt"]):
        shown = project.cli("log", *flags).out
        assert "new 2" in shown and "THE-PLAN" in shown and "old 1" not in shown
    assert "<item id" not in project.cli("log", "--planner").out


def test_results_diff_row_by_row(project, serve):
    serve(each(parity))
    project.fill_rows(3)
    project.rows_recipe(batch={"size": 2, "concurrency": 1})
    project.run()
    assert project.cli("diff", "--batch", "2").out.endswith('@@ row 3 @@\n {"n": "3"}\n+{"label": "odd"}\n')
    assert "1 to 2" in project.cli("diff", "--batch", "3", code=2).err


def test_a_run_is_found_by_part_of_its_name_and_a_wrong_name_is_explained(project):
    assert "no runs" in project.cli("status", code=2).err
    project.fill(1)
    project.recipe(script=REPLACE)
    project.run()
    name = project.status()["run"]
    assert name in project.cli("status", name[9:]).out and name in project.cli("runs").out
    assert name in project.cli("status", f"{name}x", code=2).err


def test_validate_counts_items_and_runs_no_command(project):
    project.fill(3)
    project.recipe(check="touch ../ran")
    assert "3 items" in project.cli("validate", project.recipe_file).out
    project.recipe(items={"command": "touch ../ran"})
    project.cli("validate", project.recipe_file)
    assert not (project.outside / "ran").exists()
    project.recipe_file.write_text("task: x\nitems: {files: '*'}\nverfy: x\n")
    assert "job.yaml:3" in project.cli("validate", project.recipe_file, code=2).err


def test_on_a_terminal_the_plan_is_shown_and_asked_about_and_the_run_is_live(project, serve):
    serve(each(replace_old))
    project.fill(3)
    project.agent_recipe(batch={"size": 1}, verify_at_end="sleep 0.4")
    allow = ("Allow these commands?", "y\n")
    code, shown = on_terminal(project, "run", project.recipe_file, replies=[allow, ("Go ahead?", "\n")])
    assert code == 2 and "Estimate" in shown and project.texts()[0] == "old 1\n"
    code, shown = on_terminal(project, "run", project.recipe_file, replies=[allow, ("Go ahead?", "y\n")])
    live = COLOURS.sub("", shown).partition("finished")[0]
    assert code == 0 and all(text in live for text in ("3/3", "from cache", "dropped by rewinding"))


def test_markup_and_escapes_in_files_and_failures_show_as_text(project):
    project["[red]a.txt"], project["b.txt"] = f"old {HOSTILE}\n", "old\n"
    project.recipe(script=REPLACE.replace("    return", f"    assert item.id == '1', {HOSTILE!r}\n    return"))
    project.run(code=1)
    for command in ("diff", "status"):
        _, shown = on_terminal(project, command)
        assert "[/red] [bold]x" in COLOURS.sub("", shown) and "\x1b]0" not in shown and "\x1b[2J" not in shown
    assert HOSTILE in project.cli("diff").out  # A patch is exact.


def test_reading_commands_load_no_sdk(project):
    code = "import sys, orchestrator.cli.main; print({'openai', 'anthropic', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_run_works_with_its_output_streams_closed(project):
    project.fill(1)
    project.recipe(script=REPLACE, verify="echo said && echo said >&2")
    command = [sys.executable, "-m", "orchestrator", "run", project.recipe_file, "--yes"]
    subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command], cwd=project.root, check=True)
    assert project.texts() == ["new 1\n"]
