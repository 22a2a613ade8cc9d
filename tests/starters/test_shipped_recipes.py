import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.recipe.shipped import summaries
from tests.starters.answers import RIGHT, SPOILT
from tests.support.project import MODEL, each, items_in, planning


# The demo's recipe is run in test_demo.py.
@pytest.mark.parametrize("name", [name for name in summaries() if name != "demo"])
def test_its_check_refuses_wrong_answers_and_passes_right_ones(project, serve, name):
    project.cli("init", name, "--into", ".")
    if name == "label-tickets":  # Each ticket costs a check, and a few show what it does.
        project["tickets.csv"] = "".join(project["tickets.csv"].splitlines(keepends=True)[:9])
    notices = project.cli("validate", "recipe.yaml").err.splitlines()
    assert [line for line in notices if not line.startswith("A step lists its items when it starts")] == []
    subprocess.run("git init -q && git add .", shell=True, cwd=project.root, check=True)
    project.env |= {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    to_spoil = {key: list(ways) for key, ways in SPOILT[name].items()}

    def answer(item):
        is_draft = "draft" in item.attributes
        entry = RIGHT[name](replace(item, text=project[item.path]) if is_draft else item)
        text = json.dumps({**entry, "restart": is_draft}, ensure_ascii=False)
        if to_spoil.get(item.id):
            right, wrong, _ = to_spoil[item.id].pop(0)
            assert right in text
            text = text.replace(right, wrong)
        return json.loads(text)

    server = serve(planning([{"strategy": "agent", "instructions": "Do it."}], each(answer)))
    project.cli("run", "recipe.yaml", "--model", MODEL, "--yes")
    assert set(project.counts()) == {"done"}
    for key, ways in SPOILT[name].items():
        asked = [seen.text for seen in server.requests if key in [item.id for item in items_in(seen)]]
        reasons = [text.partition(f'<retry of="{key}">')[2].partition("It failed:")[2] for text in asked]
        for _, _, reply in ways:
            assert any(reply in reason.partition("</retry>")[0] for reason in reasons), reply
