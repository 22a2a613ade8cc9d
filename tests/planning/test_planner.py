"""What the planner is shown, and what becomes of its script."""

import re

import pytest

from tests.support.project import MODEL, asked_ids, each, is_planner, items_in, planning
from tests.support.server import Calls

NAIVE = "def transform(item):\n    return item.text.replace('log.warn(', 'log.warning(')\n"
RIGHT = "import re\ndef transform(item):\n    return re.sub(r'\\blog\\.warn\\(', 'log.warning(', item.text)\n"
RARE = "log.warn('a')\ncatalog.warn('b')\n"


def script(text, **more):
    return {"strategy": "script", "script": text, "instructions": "Rename the calls.", **more}


def migrate(item):
    lines = re.findall(r"^log\.warn\(.*", item.text, re.MULTILINE)
    return {"edits": [{"old": line, "new": line.replace("warn(", "warning(")} for line in lines]}


@pytest.fixture
def job(project):
    for n in range(30):
        project[f"pkg/m{n:02}.py"] = f"import log\nlog.warn('{n}')\n"

    def recipe(**keys):
        example = {"before": "log.warn('x')\n", "after": "log.warning('x')\n"}
        items = {"files": "**/*.py", "matching": r"\.warn\("}
        project.recipe(**{"items": items, "examples": [example], "models": {"worker": MODEL}, **keys})

    recipe()
    return recipe


def to_planner(server):
    return [seen for seen in server.requests if is_planner(seen)]


def migrated(project):
    return all(project[f"pkg/m{n:02}.py"] == f"import log\nlog.warning('{n}')\n" for n in range(30))


def test_a_right_script_costs_one_plan_and_a_small_audit(project, serve, job):
    server = serve(planning([script(RIGHT)], each(migrate)))
    project.run()
    assert migrated(project) and project.status()["strategy"] == "script"
    assert len(to_planner(server)) == 1 and len(asked_ids(server)) == 3


def test_a_script_wrong_on_a_rare_shape_is_caught_and_mended_before_it_lands(project, serve, job):
    project["pkg/m17b.py"] = RARE
    server = serve(planning([script(NAIVE), script(RIGHT)], each(migrate)))
    project.run()
    assert migrated(project) and project["pkg/m17b.py"] == "log.warning('a')\ncatalog.warn('b')\n"
    told = to_planner(server)[1].last_user
    assert told.index('times="1"') < told.index("+catalog.warning") < told.index('times="31"')
    assert "disagrees on 1" in told


@pytest.mark.parametrize(("overrules", "outcome"), [(False, "catalog.warn("), (True, "catalog.warning(")])
def test_a_disputed_shape_goes_to_the_sub_agent_unless_the_planner_overrules(project, serve, job, overrules, outcome):
    project["pkg/m17b.py"], project["pkg/m18b.py"] = RARE, f"{RARE}# longer, so the audit takes the other\n"
    server = serve(planning([script(NAIVE), script(NAIVE, script_is_right=overrules)], each(migrate)))
    project.cli("plan", project.recipe_file, "--save", project.recipe_file)
    project.run()
    assert migrated(project) and outcome in project["pkg/m17b.py"] and outcome in project["pkg/m18b.py"]
    assert len(to_planner(server)) == 2 and len(set(asked_ids(server))) < 6


def test_the_audit_includes_what_the_script_left_unchanged(project, serve, job):
    project["pkg/m17b.py"] = 'log.warn("double")\n'
    server = serve(
        planning([script(NAIVE.replace("warn(', 'log.warning('", """warn(\\'', "log.warning('\""""))], each(migrate))
    )
    project.run()
    assert project["pkg/m17b.py"] == 'log.warning("double")\n'
    assert "left as it was" in to_planner(server)[1].last_user


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("return None", "changes nothing"),
        ("return ''", "emptied"),
        ("return item.text.replace('warn(', 'warning((')", "not valid Python"),
        ("return item.text.replace('warn(', 'warning(').rstrip()", "final newline"),
        ("return item.txet", "txet"),
        ("return (", "The script is not valid Python"),
    ],
)
def test_a_bad_script_goes_back_with_the_reason_even_without_a_check(project, serve, job, body, told):
    job(examples=[])
    server = serve(planning([script(f"def transform(item):\n    {body}\n"), script(RIGHT)], each(migrate)))
    project.run()
    assert told in to_planner(server)[1].last_user
    assert migrated(project)


def test_repairs_are_bounded_and_then_the_sub_agent_does_it(project, serve, job):
    job(check="! grep -q 'warn(' {path} || ! echo STILL-THERE", examples=[])
    drafts = [script(f"def transform(item):\n    return item.text + '# draft {n}\\n'\n") for n in range(9)]
    server = serve(planning(drafts, each(migrate)))
    project.run()
    assert migrated(project) and project.status()["strategy"] == "agent"
    assert len(to_planner(server)) == 4 and "STILL-THERE" in to_planner(server)[1].last_user
    assert not any("# draft" in seen.text for seen in server.requests if not is_planner(seen))


def test_a_required_script_that_never_works_changes_nothing(project, serve, job):
    job(strategy="script")
    serve(planning([script(NAIVE.replace("warning", "alarm"))], each(migrate)))
    before = project.tree()
    assert "Example 1" in project.run(code=2).err
    assert project.tree() == before


def test_a_planner_that_gives_no_plan_leaves_the_task_to_the_sub_agent(project, serve, job):
    server = serve(planning(["I would rather not."], each(migrate)))
    assert "falls back" in project.run().err
    assert migrated(project) and all("<sample" in seen.text for seen in to_planner(server))


def test_samples_are_varied_and_long_ones_are_cut_to_their_matches(project, serve, job):
    project["tools/big.py"] = "x = 1\n" * 3000 + "if x: self.log.warn('deep')\n" + "y = 2\n" * 3000
    server = serve(planning([{"strategy": "agent"}], each(migrate)))
    project.cli("plan", project.recipe_file)
    opening = to_planner(server)[0]
    assert 'path="tools/big.py"' in opening.last_user and "self.log.warn('deep')" in opening.last_user
    assert len(opening.raw) < 8000 and "libcst" in opening.system


def test_the_planner_looks_around_and_equips_the_sub_agent(project, serve, job):
    project["STYLE.md"], project[".env"] = "HOUSE-STYLE\n", "SECRET=1\n"
    job(examples=[], check="! grep -q alarm {path}")

    def respond(seen):
        if not is_planner(seen):
            return each(migrate)(seen)
        if not seen.tool_results:
            return Calls(("search", {"text": "HOUSE"}))
        good, bad = re.findall(r'<sample id="(\d+)"', seen.text)[:2]
        worked = [
            {"sample": good, "edits": [{"old": ".warn(", "new": ".warning("}]},
            {"sample": bad, "edits": [{"old": ".warn(", "new": ".alarm("}]},
        ]
        return {
            "strategy": "agent",
            "context": ["STYLE.md", ".env", "../job.yaml"],
            "batch_size": 10,
            "examples": worked,
        }

    server = serve(respond)
    project.run()
    assert to_planner(server)[1].tool_results == ["STYLE.md:1: HOUSE-STYLE\n"]
    batches = [seen for seen in server.requests if not is_planner(seen)]
    assert [len(items_in(seen)) for seen in batches] == [10, 10, 10]
    checkpoint = batches[0].checkpoint.decode()
    assert "HOUSE-STYLE" in checkpoint and "log.warning(" in checkpoint
    assert not any(text in checkpoint for text in ("SECRET", "alarm", "models:"))


def test_plan_changes_nothing_and_run_then_pays_for_nothing_again(project, serve, job):
    server = serve(planning([script(RIGHT)], each(migrate)))
    before, shown = project.tree(), project.cli("plan", project.recipe_file).out
    assert project.tree() == before
    assert all(
        text in shown for text in ("def transform", "30 times in 30 items", "+log.warning(", "Estimate", "Audit")
    )
    paid = len(server.requests)
    project.run()
    assert migrated(project) and len(server.requests) == paid


def test_the_estimate_is_within_a_quarter_of_the_bill(project, serve, job):
    for n in range(60):
        project[f"more/m{n}.py"] = "x = 1\n" * (n * 7 % 90) + "".join(f"log.warn({k})\n" for k in range(n % 4 + 1))
    serve(planning([{"strategy": "agent", "instructions": "Rename the calls."}], each(migrate)))
    job(strategy="agent", prices={MODEL: {"input": 1, "output": 5, "cache_read": 0.1}})
    tokens, usd = re.search(r"Estimate: ([\d,]+) tokens, \$([\d.]+)", project.run().err).groups()
    usage = project.status()["usage"]
    billed = sum(usage[f"{kind}_tokens"] for kind in ("input", "cache_read", "cache_write", "output"))
    assert int(tokens.replace(",", "")) == pytest.approx(billed, rel=0.25)
    assert float(usd) == pytest.approx(usage["usd"], rel=0.25)


def test_the_planners_requests_stay_within_the_context_budget(project, serve, job):
    job(budget={"context_tokens": 1500}, examples=[])
    drafts = [script(f"def transform(item):\n    raise ValueError('{n}' * 3000)\n{'# pad' * 200}\n") for n in range(9)]
    server = serve(planning(drafts, each(migrate)))
    project.run()
    assert migrated(project) and len(to_planner(server)) == 4
    assert max(seen.usage.prompt for seen in server.requests) <= 1500


def test_a_limit_does_not_narrow_the_trial(project, serve, job):
    project["pkg/m28b.py"] = RARE
    serve(planning([script(NAIVE)], each(migrate)))
    project.run("--limit", "3")
    project.cli("resume")
    assert migrated(project) and "catalog.warn(" in project["pkg/m28b.py"]


def test_one_odd_answer_in_the_audit_disputes_its_item_and_not_the_common_shape(project, serve, job):
    def sloppy(item):
        return {"edits": [{"old": ".warn(", "new": ".warning( "}]} if item.id == "1" else migrate(item)

    server = serve(planning([script(RIGHT)], each(sloppy)))
    project.run()
    assert "warning( " in project["pkg/m00.py"] and len(asked_ids(server)) == 3
