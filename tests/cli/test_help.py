"""What `--help` shows a newcomer."""

import re

import pytest

from orchestrator.cli.main import COMMANDS


def test_commands_are_listed_under_headings_with_whole_summaries(project):
    shown = project.cli("--help").out
    assert "To start, write a recipe with `orchestrator init`" in shown
    assert re.findall(r"^(\w.*):$", shown, re.MULTILINE) == [*COMMANDS, "Options"]
    assert re.search(r"Everyday commands:\n  init .*\n  run ", shown)
    for command in (each for commands in COMMANDS.values() for each in commands):
        assert re.search(rf"^  {command.__name__} +[A-Z].*\w\.$", shown, re.MULTILINE), command.__name__


@pytest.mark.parametrize(("command", "arguments"), [("do", "TASK GLOB..."), ("resume", "[RUN]")])
def test_a_commands_help_groups_its_flags_and_names_no_python_type(project, command, arguments):
    shown = project.cli(command, "--help").out
    assert shown.startswith(f"Usage: orchestrator {command} [OPTIONS] {arguments}\n")
    assert "\nCost:\n  --budget-usd USD" in shown
    assert not re.search(r"<(str|int|float|path|list)", shown)
