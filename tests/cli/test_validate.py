"""`validate` refuses what `run` would refuse before spending anything."""

import pytest

from tests.support.project import LABELS, MODEL, REPLACE, each, replace_old

AGENT = {"instructions": "Do it.", "models": {"worker": MODEL}}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"procedure": "nope"}, "no procedure called 'nope'"),
        ({**AGENT, "output": {"path": "f001.txt/out.csv", "schema": LABELS}}, "output.path"),
        ({**AGENT, "budget": {"usd": 1}}, "needs a price"),
        ({**AGENT, "facts": ["long " * 3000], "budget": {"context_tokens": 2000}}, "context_tokens"),
    ],
)
def test_both_refuse(project, serve, keys, cause):
    server = serve(each(replace_old))
    project.fill(1)
    project.recipe(**keys)
    assert cause in project.cli("validate", project.recipe_file, code=2).err
    assert cause in project.run(code=2).err
    assert server.requests == []


def test_a_procedure_must_be_for_this_kind_of_job(project, fenced_off):
    project.fill(1)
    project.recipe(script=REPLACE)
    project.run()
    name = next(fenced_off.glob("data/orchestrator/procedures/*.json")).stem
    project.recipe(procedure=name, models={"worker": MODEL}, budget={"usd": 1})
    project.cli("validate", project.recipe_file)
    project.recipe(procedure=name, output={"path": "out.csv", "schema": LABELS})
    assert "another kind of job" in project.cli("validate", project.recipe_file, code=2).err
