"""A script learnt from the sub-agent's results."""

import json

import pytest

from tests.support.project import REPLACE, asked_ids, each, is_planner, parity, planning, replace_old

AGENT = {"strategy": "agent", "instructions": "Do it."}
PARITY = "def transform(item):\n    return {'label': 'odd' if int(item.row['n']) % 2 else 'even'}\n"


def lesson(script):
    return {"strategy": "hybrid", "script": script}


def lessons(server):
    return [seen for seen in server.requests if is_planner(seen) and "has finished these items" in seen.text]


def test_of_1000_like_items_the_sub_agent_sees_under_a_fifth(project, serve):
    server = serve(planning([AGENT, lesson(REPLACE)], each(replace_old)))
    for n in range(1000):
        project[f"f{n:04}.txt"] = f"old {n}\n"
    project.agent_recipe(instructions=None)
    project.run()
    assert project.texts() == [f"new {n}\n" for n in range(1000)]
    assert 20 < len(asked_ids(server)) < 200
    assert len(lessons(server)) == 1 and project.status()["strategy"] == "hybrid"


def test_a_script_that_only_knows_the_shown_cases_is_not_adopted(project, serve):
    def respond(seen):
        if not is_planner(seen):
            return each(parity)(seen)
        shown = {str(n) for n in range(1000) if f'<sample id="{n}"' in seen.text}
        return lesson(PARITY.replace("% 2", f"% 2 and item.id in {shown}"))

    server = serve(respond)
    project.fill_rows(1500)
    project.rows_recipe(strategy="auto")
    project.run()
    assert lessons(server) and project.status()["strategy"] == "agent"
    assert all(row["label"] == ("odd" if int(row["n"]) % 2 else "even") for row in project.results())


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_the_files_of_a_script_that_a_spot_check_drops_are_done_again(project, serve, flags):
    def respond(seen):
        script = "def transform(item):\n    return item.text.replace('old', 'new' if int(item.id) < 400 else 'bad')\n"
        return lesson(script) if is_planner(seen) else each(replace_old)(seen)

    serve(respond)
    project.fill(600)
    project.agent_recipe(strategy="auto", batch={"size": 30}, facts=["padding " * 500])
    said = project.run(*flags).err
    assert "(script)" in said and "done again" in said
    assert project.texts() == [f"{'old' if flags else 'new'} {n}\n" for n in range(1, 601)]
    (run,) = (project.root / "runs").iterdir()
    status = json.loads(project.cli("status", run.name, "--json").out)
    assert status["workers"] == {"script": 0, "agent": 600} and not status["flagged"]


def test_on_a_job_that_cannot_be_scripted_the_planner_takes_under_a_tenth(project, serve):
    server = serve(planning([AGENT], each(parity)))
    project.fill_rows(2000)
    project.rows_recipe(instructions=None)
    project.run()
    planner = sum(seen.usage.total for seen in server.requests if is_planner(seen))
    assert lessons(server) and planner < sum(seen.usage.total for seen in server.requests) / 10


def test_a_recipe_with_its_own_plan_calls_no_planner(project, serve):
    server = serve(each(parity))
    project.fill_rows(1500)
    project.rows_recipe()
    project.run()
    assert not any(map(is_planner, server.requests))


def test_no_item_slips_between_two_spot_checks(project, serve):
    def whole_word(item):
        return {"edits": [{"old": "old ", "new": "new "}]}

    serve(planning([lesson(REPLACE)], each(whole_word)))
    project.fill(900)
    project["f140.txt"] = "old gold\n"
    project.agent_recipe(strategy="auto", batch={"size": 30}, facts=["padding " * 500])
    assert "dropped" in project.run().err
    assert project["f140.txt"] == "new gold\n"
