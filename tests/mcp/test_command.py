"""`orchestrator mcp` as a process."""

import json
import os
import re
import signal
import sys
import tomllib
from functools import partial
from pathlib import Path

import pytest
from mcp import StdioServerParameters

import orchestrator
from tests.support.project import REPLACE, gate, wait_for

NOISY = REPLACE.replace("    return", "    print('noise')\n    return")


@pytest.mark.parametrize("ending", ["client leaves", "signal"])
def test_over_stdio_the_servers_end_leaves_a_whole_workspace_and_a_run_that_resumes(project, connect, caplog, ending):
    project.fill(2)
    command, reached, opened = gate(project, passes=2)
    pid_file = project.outside / "pid"
    verify = f"echo noise; echo $PPID > {pid_file}; {command}"
    recipe = {"task": "Replace.", "items": {"files": "*.txt"}, "script": NOISY, "verify": verify, "batch": {"size": 1}}
    arguments = ["-m", "orchestrator", "mcp", "--root", str(project.root), "--allow-commands"]
    agent = connect(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)))
    agent("start", recipe=json.dumps(recipe), wait=0)
    wait_for(reached.exists)
    status = agent("status", wait=0)
    assert "running" in status and "of $5." in status
    assert project.texts() == ["new 1\n", "new 2\n"]
    run = orchestrator.open_run(runs_dir=project.root / "runs")
    if ending == "signal":
        os.kill(int(pid_file.read_text()), signal.SIGTERM)
        wait_for(lambda: run.status().state != "running")
    agent.leave()
    assert not caplog.records  # The client logs each line that is not the protocol.
    assert (run.status().state, project.texts()) == ("interrupted", ["new 1\n", "old 2\n"])
    opened.touch()
    assert "2 done" in connect(allow_commands=True)("resume")


def test_a_server_that_cannot_start_says_why_on_standard_error(project):
    hide_the_sdk = partial(exec, "import sys; sys.modules['mcp'] = None", {})
    project.env["HOME"] = str(project.root)
    for flags, prepare, reason in (
        ([], hide_the_sdk, "pip install '.[mcp]'"),
        ([], None, "--root"),
        (["--budget-usd", "inf"], None, "amount in dollars"),
    ):
        finished = project.cli("mcp", *flags, code=2, prepare=prepare)
        assert reason in finished.err and finished.out == ""


def test_the_documented_set_ups_parse_and_use_real_flags(project):
    page = (Path(__file__).parents[2] / "docs/mcp.md").read_text()
    for language, block in re.findall(r"```(json|toml)\n(.*?)```", page, re.DOTALL):
        (json.loads if language == "json" else tomllib.loads)(block)
    flags = set(re.findall(r"--[a-z-]+", project.cli("mcp", "--help").out))
    assert set(re.findall(r"--[a-z][a-z-]+", page)) == flags - {"--help"}
