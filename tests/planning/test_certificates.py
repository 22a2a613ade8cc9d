"""A script that the user did not write earns its rows. Samples are random, so these tests hold for almost any draw."""

import json
import re
from collections import Counter

import pytest

from tests.support.agreement import script
from tests.support.project import LABELS, asked_ids, each, is_planner, items_in, parity, planning

AGENT = {"strategy": "agent", "instructions": "Do it."}


def plan(flipped="False", **more):
    return {"strategy": "script", "script": script(flipped), "instructions": "Do it.", **more}


@pytest.fixture
def job(project):
    def make(rows=1000, **keys):
        project.fill_rows(rows)
        output = {"path": "out.jsonl", "schema": LABELS, "provenance": True}
        project.rows_recipe(**{"instructions": None, "output": output, "distil": False, "agreement": 0.95, **keys})

    return make


def wrong(project):
    return [row["n"] for row in project.results() if row["label"] != ("odd" if int(row["n"]) % 2 else "even")]


def by(project):
    return Counter(row.get("_by") for row in project.results())


def asked_once(server):
    return len(asked_ids(server)) == len(set(asked_ids(server)))


def samples(project):
    return [(each["state"], each["size"]) for each in project.status()["agreement"]["samples"]]


def test_a_right_script_leaves_the_sub_agent_under_15_percent_of_4000_rows(project, serve, job):
    server = serve(planning([plan()], each(parity)))
    job(4000, agreement=None, distil=None)
    shown, asked, status = project.run().text, asked_ids(server), project.status()
    assert not wrong(project) and len(asked) < 600 and asked_once(server)
    assert {row["n"] for row in project.results() if row["_by"] == "agent"} == set(asked)
    assert min(Counter((int(n) - 1) // 1000 for n in asked).values()) > 50, "the sample is from all over"
    assert status["workers"] == {"script": 4000 - len(asked), "agent": len(asked)} and status["strategy"] == "script"
    assert [status["agreement"][key] for key in ("promised", "bound", "sample")] == [0.99, 0.99, len(asked)]
    assert sum(map(is_planner, server.requests)) == 1
    project.cli("report", "--output", project.outside / "report.html")
    for text in (shown, project.cli("status").out, (project.outside / "report.html").read_text()):
        assert "at least 99% of all rows" in text and "99% promised" in text and f"sample: {len(asked)} of" in text


@pytest.mark.parametrize("flipped", ["n % 25 == 0", "1500 < n <= 1820"])
def test_a_wrong_script_stays_within_the_promise_though_the_planner_stands_by_it(project, serve, job, flipped):
    server = serve(planning([plan(flipped), plan(flipped, script_is_right=True)], each(parity)))
    job(4000, agreement=None, batch={"size": 100})
    project.run()
    assert len(wrong(project)) <= 40 and asked_once(server) and samples(project)[0][0] == "failed"


def test_a_script_that_names_the_disputed_rows_meets_a_fresh_sample_and_the_same_sub_agent(project, serve, job):
    def respond(seen):
        if not is_planner(seen):
            return each(parity)(seen)
        named = sorted({int(n) for n in re.findall(r'<disagreement of="row (\d+)"', seen.text)})
        return plan(f"n % 3 == 0 and n not in {named}", instructions="Do as the script does." if named else "Do it.")

    server = serve(respond)
    job()
    project.run()
    assert not wrong(project) and asked_once(server) and samples(project) == [("failed", 100)] * 4
    assert not any("Do as the script" in seen.text for seen in server.requests if not is_planner(seen))


def test_a_mended_script_is_certified_and_plan_then_run_pays_for_each_sample_once(project, serve, job):
    server = serve(planning([plan("n % 3 == 0"), plan()], each(parity)))
    job()
    assert "script: {" in project.cli("plan", project.recipe_file).out
    paid = len(server.requests)
    project.run("--limit", "5")
    project.cli("resume")
    assert [state for state, _ in samples(project)] == ["failed", "passed"] and len(server.requests) == paid
    assert not wrong(project) and by(project)["agent"] == len(asked_ids(server)) < 250


def test_a_script_keeps_the_results_that_it_is_good_for_also_when_it_is_saved(project, serve, job):
    serve(planning([plan("n % 4 == 1")], each(parity)))
    job()
    project.run()
    labels = {row["label"] for row in project.results() if row["_by"] == "script"}
    assert not wrong(project) and labels == {"odd"} and by(project)["script"] > 100
    saved = project.cli("plan", project.recipe_file, "--save", project.recipe_file)
    assert "your own" in saved.err
    project.run("--no-cache")
    assert not wrong(project) and by(project)["script"] == 250


def test_where_the_sub_agent_errs_the_user_sees_it_and_makes_the_script_their_own(project, serve, job):
    def careless(item):
        return parity(item) if int(item.row["n"]) % 3 else {"result": {"label": "even" if int(item.id) % 2 else "odd"}}

    server = serve(planning([plan()], each(careless)))
    job(300)
    shown = project.run().out
    assert len(wrong(project)) == 100 and re.search(r'row \d+: \{"n": "\d+"\}  script: .*  sub-agent: ', shown)
    server.requests.clear()
    project.cli(*re.search(r"needs no sample: orchestrator (run .*)", shown)[1].split(), "--yes")
    assert not wrong(project) and by(project) == {"script": 300} and not server.requests
    assert project.status()["agreement"] is None


def test_a_required_script_without_a_certificate_changes_nothing(project, serve, job):
    serve(planning([plan("n % 4 == 1")], each(parity)))
    job(strategy="script")
    said = project.run(code=2).err
    assert "the script gives" in said and "under `script:`" in said and not (project.root / "out.jsonl").exists()


def test_in_a_small_job_the_sub_agent_answers_every_row_once(project, serve, job):
    server = serve(planning([plan("n == 7")], each(parity)))
    job(30, agreement=None)
    project.run()
    assert not wrong(project) and by(project) == {"agent": 30} and len(asked_ids(server)) == 30


def test_rows_that_the_sub_agent_cannot_answer_count_against_the_script(project, serve, job):
    serve(planning([plan("n % 3 == 0")], each(lambda item: parity(item) if int(item.id) % 3 else {"problem": "hard"})))
    job(300)
    project.run(code=1)
    assert by(project) == {"agent": 200, None: 100}


def test_an_answer_that_was_left_out_is_asked_for_again_and_does_not_count(project, serve, job):
    def forgetful(seen):
        return {"items": each(parity)(seen)["items"][0 if "<retry" in seen.text else 1 :]}

    serve(planning([plan()], forgetful))
    job()
    project.run()
    assert [state for state, _ in samples(project)] == ["passed"] and not wrong(project)


def test_a_result_that_differs_from_the_sampled_one_goes_to_the_sub_agent(project, serve, job):
    project["flip"] = ""
    serve(planning([plan("open('flip').read() and n % 3 == 0")], each(parity)))
    job()
    project.run("--limit", "300")
    project["flip"] = "yes"
    project.cli("resume")
    assert not wrong(project) and by(project)["script"] > 500


def test_a_small_limit_puts_the_sample_off(project, serve, job):
    server = serve(planning([plan("n > 500")], each(parity)))
    job()
    project.run("--limit", "5")
    assert asked_ids(server) == ["1", "2", "3", "4", "5"]
    project.cli("resume")
    assert not wrong(project) and samples(project)[0] == ("failed", 100) and asked_once(server)


def test_a_kill_in_the_middle_of_a_sample_neither_draws_nor_pays_again(project, serve, job):
    def respond(seen):
        if len(server.requests) == 4:
            running.kill()
            lost.extend(item.id for item in items_in(seen))
        return planning([plan()], each(parity))(seen)

    server, lost = serve(respond), []
    job(batch={"concurrency": 1})
    running = project.start_run("--no-cache")
    running._process.join(60)
    project.cli("resume", "--yes")
    twice = [name for name, times in Counter(asked_ids(server)).items() if times > 1]
    assert lost and sorted(twice) == sorted(lost) and samples(project) == [("passed", by(project)["agent"])]


@pytest.mark.parametrize("named", [False, True])
def test_a_procedure_earns_its_rows_again_on_new_data(project, serve, job, named):
    server = serve(planning([plan("n > 400")], each(parity)))
    job(400)
    project.run()
    (name,) = (procedure["name"] for procedure in json.loads(project.cli("procedures", "--json").out))
    server.requests.clear()
    job(1000, procedure=name if named else None)
    assert "Starting from procedure" in project.run().err
    assert not wrong(project) and samples(project)[0][0] == "failed" and asked_once(server)


def test_a_named_procedure_with_no_model_at_all_runs_as_the_users_choice(project, job):
    job(50, script=script(), models={}, agreement=None)
    project.run()
    (name,) = (procedure["name"] for procedure in json.loads(project.cli("procedures", "--json").out))
    job(60, procedure=name, models={}, agreement=None)
    assert "no agreement is promised" in project.run().err and by(project) == {"script": 60}
    job(60, procedure=name, models={})
    assert "model" in project.run(code=2).err


@pytest.mark.parametrize(("flipped", "least", "most"), [("False", 1300, 1500), ("n > 400", 0, 0)])
def test_a_learnt_script_needs_a_certificate_too(project, serve, job, flipped, least, most):
    server = serve(planning([AGENT, plan(flipped), AGENT], each(parity)))
    job(1500, distil=True)
    project.run()
    assert not wrong(project) and least <= by(project)["script"] <= most and asked_once(server) and samples(project)


def test_a_script_learnt_from_the_users_own_is_sampled_only_on_what_it_adds(project, serve, job):
    own = "def transform(item):\n    if int(item.id) % 4: raise Defer('later')\n    return {'label': 'odd'}\n"
    server = serve(planning([plan("n % 4 == 0")], each(parity)))
    job(2000, script=own, instructions="Do it.", distil=True)
    project.run()
    assert len(wrong(project)) == 500 and by(project)["script"] > 1700
    assert all(int(name) % 4 for name in asked_ids(server))
    assert "answer or your own script's" in project.cli("status").out


def test_a_learnt_script_may_not_take_rows_from_the_users_own(project, serve, job):
    own = "def transform(item):\n    if int(item.id) % 4: raise Defer('later')\n    return {'label': 'odd'}\n"
    learnt = script().replace("    return", "    if n % 4 == 0: raise Defer('no')\n    return")
    serve(planning([plan(script=learnt)], each(parity)))
    job(script=own, instructions="Do it.", distil=True, batch={"size": 50}, facts=["padding " * 300])
    assert "has not earned" in project.run().err and len(wrong(project)) == 250


def test_a_sub_agent_that_cannot_answer_pauses_the_sample_and_troubles_no_planner(project, serve, job):
    server = serve(planning([plan()], each(lambda _: {"result": {"label": "neither"}})))
    job()
    said = project.run(code=3).err
    assert "cannot be judged" in said and "own-script-1.yaml" in said
    assert len(set(asked_ids(server))) == 20 and sum(map(is_planner, server.requests)) == 1
    server.respond = planning([plan()], each(parity))
    project.cli("resume", "--yes")
    assert not wrong(project) and by(project)["script"] > 800


def test_a_refused_edit_leaves_the_output_as_it_was(project, serve, job):
    serve(planning([plan("n % 200 == 0")], each(parity)))
    job(agreement=0.5, strategy="script")
    project.run()
    before = project["out.jsonl"]
    job(agreement=1, strategy="script")
    project.cli("resume", "--recipe", project.recipe_file, "--yes", code=2)
    assert project["out.jsonl"] == before


def test_a_corrected_row_stays_the_users_when_its_certificate_lapses(project, serve, job):
    serve(planning([plan(), AGENT], each(parity)))
    job(300, agreement=0.7)
    project.run("--limit", 200)
    rows = project.results()
    corrected = next(row for row in rows if row["_by"] == "script")
    corrected |= {"label": "mine", "_by": "user"}
    project["out.jsonl"] = "".join(json.dumps(row) + "\n" for row in rows)
    job(300, task="Say if n is even or odd.")
    project.cli("resume", "--recipe", project.recipe_file, "--yes")
    assert corrected in project.results() and by(project)["user"] == 1


@pytest.mark.parametrize(
    "edit",
    [{"agreement": 0.999}, {"task": "Say if n is even or odd."}, {"items": {"rows": "rows.csv", "columns": ["n"]}}],
)
def test_the_rows_of_a_script_are_done_again_when_its_certificate_lapses(project, serve, job, edit):
    serve(planning([plan("n % 250 == 0"), AGENT], each(parity)))
    job(agreement=0.7)
    project.run("--limit", "800")
    assert by(project)["script"] > 600
    job(**{"agreement": 0.7, **edit})
    assert "done again" in project.cli("resume", "--recipe", project.recipe_file, "--yes").err
    assert len(wrong(project)) <= (4 if "items" in edit else 1) and project.counts() == {"done": 1000}


def test_agreement_is_refused_where_it_means_nothing(project):
    project.fill(1)
    project.agent_recipe(agreement=0.9)
    assert "job with output" in project.run(code=2).err
    project.rows_recipe(agreement=99)
    assert "less than or equal to 1" in project.run(code=2).err
