"""`make demo` with a key, against the loopback server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.starters.answers import rename_call, whole
from tests.support.project import each, items_in, planning

DEMO = Path(__file__).parents[2] / "recipes/demo.sh"
RENAME = "def transform(item):\n    return item.text.replace('log.warn(', 'log.warning(')"
PLAN = {"strategy": "script", "script": RENAME, "instructions": "Rename the call."}


def shell(project, *arguments):
    env = {**os.environ, **project.env, "TMPDIR": str(project.outside)}
    return subprocess.run(["sh", *arguments], env=env, capture_output=True, text=True, check=False)


def modernise_call(item):
    """Does the first step if that is still to be done, and otherwise the second."""
    if "log.warn(" in item.text:
        return rename_call(item)
    return whole(item.path, re.sub(r'f"(.*)\{(.*)\}(.*)"', r'"\1%s\3", \2', item.text))


def test_it_says_who_did_what_and_its_next_commands_work(project, serve):
    server = serve(planning([PLAN], each(modernise_call)))
    ended = shell(project, DEMO, Path(sys.executable).with_name("orchestrator"))
    assert ended.returncode == 0, ended.stderr
    said = " ".join(ended.stdout.split())
    assert "The model wrote the script" in said and "The sub-agent did 2 files: basket.py, stock.py." in said
    assert 'log.warning("the stock is %s short", wanted - count)' in said
    assert re.search(r"dropped: [1-9][\d,]* from planning and [1-9][\d,]* from", said)
    assert [[item.path for item in items_in(seen)] for seen in server.requests[-2:]] == [
        ["shop/basket.py"],
        ["shop/stock.py"],
    ]
    commands = re.findall(r"(?m)^  (.*)", ended.stdout.partition("What to try next")[2])
    tried = shell(project, "-ec", "\n".join(commands))
    assert tried.returncode == 0 and "12 done" in tried.stdout, tried.stderr


@pytest.mark.parametrize("code", [0, 1])
def test_it_fails_if_the_run_leaves_the_files_as_they_were(project, code):
    project["orchestrator"] = f"#!/bin/sh\nexit {code}\n"
    (project.root / "orchestrator").chmod(0o755)
    ended = shell(project, DEMO, project.root / "orchestrator")
    assert ended.returncode == 1 and "The demo failed" in ended.stderr and "What to try next" not in ended.stdout
