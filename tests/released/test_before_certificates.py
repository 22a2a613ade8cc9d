"""The first release trusted a script without a sample, and left the work of a dropped script in place."""

import json

import pytest

from tests.released.stored import labelled, obliging
from tests.support.project import asked_ids, is_planner

pytestmark = pytest.mark.parametrize("release", ["ledger1-procedure1-checkpoint1"], indirect=True, scope="session")
ROWS, DONE_WHEN_PAUSED = 500, 150


@pytest.fixture
def server(serve):
    return serve(lambda seen: {"strategy": "agent", "instructions": "Do it."} if is_planner(seen) else obliging(seen))


def wrong(project):
    pairs = zip(project.results(), labelled(len(project.results())), strict=True)
    return [int(row["n"]) for row, right in pairs if "label" in row and row != right]


def asked_once(server):
    return len(asked_ids(server)) == len(set(asked_ids(server)))


def test_a_finished_runs_rows_count_as_uncertified_and_a_plain_resume_leaves_them(project, stored, server):
    stored("wrong_script_finished")
    output = project["out.jsonl"]
    project.cli("resume")
    agreement = project.status()["agreement"]
    assert (agreement["uncertified"], agreement["bound"], agreement["samples"]) == (ROWS, 0, [])
    assert "resume --retry" in project.cli("status").out
    assert project["out.jsonl"] == output and not server.requests


def test_a_paused_script_earns_the_rest_and_its_earlier_rows_stay_uncertified(project, stored, server):
    stored("right_script_paused")
    assert project.status()["agreement"]["uncertified"] == DONE_WHEN_PAUSED
    project.cli("resume")
    status = project.status()
    agreement = status["agreement"]
    assert project.results() == labelled(ROWS) and asked_once(server) and status["workers"]["script"] > DONE_WHEN_PAUSED
    assert min(map(int, asked_ids(server))) > DONE_WHEN_PAUSED
    assert [sample["state"] for sample in agreement["samples"]] == ["passed"]
    assert agreement["uncertified"] == DONE_WHEN_PAUSED and agreement["bound"] <= 1 - DONE_WHEN_PAUSED / ROWS


def test_a_paused_script_that_fails_its_sample_loses_its_earlier_rows_too(project, stored, server):
    stored("wrong_script_paused")
    earlier = wrong(project)
    project.cli("resume")
    agreement = project.status()["agreement"]
    assert earlier and set(earlier) <= set(map(int, asked_ids(server))) and asked_once(server)
    assert project.results() == labelled(ROWS)
    assert (agreement["uncertified"], agreement["samples"][0]["state"]) == (0, "failed")


@pytest.mark.parametrize("state", ["paused", "finished"])
@pytest.mark.parametrize(("script", "verdict"), [("right", "passed"), ("wrong", "failed")])
def test_retry_does_uncertified_rows_again(project, stored, server, state, script, verdict):
    stored(f"{script}_script_{state}")
    project.cli("resume", "--retry")
    agreement = project.status()["agreement"]
    assert agreement["uncertified"] == 0 and agreement["bound"] >= agreement["promised"]
    assert agreement["samples"][0]["state"] == verdict
    assert project.results() == labelled(ROWS) and asked_once(server)


def test_retry_asks_again_for_the_rows_of_a_dropped_script(project, stored, server):
    record = stored("flagged_rows")
    project.cli("resume")
    assert wrong(project) == [70] and not server.requests
    assert project.status()["flagged"] == json.loads(record["status --json"])["flagged"]
    project.cli("resume", "--retry")
    assert project.results() == labelled(300)
    assert_asked_again(project, record, server)


def test_retry_takes_back_the_files_of_a_dropped_script_and_asks_again(project, stored, server):
    record = stored("flagged_files")
    project.cli("resume", "--retry")
    assert project.texts() == [f"new {n}\n" for n in range(1, 301)]
    assert_asked_again(project, record, server)


def assert_asked_again(project, record, server):
    """The sub-agent has now answered every item, and none that it had done is paid for again."""
    status = project.status()
    assert status["workers"] == {"script": 0, "agent": 300} and not status["flagged"]
    assert len({*record["asked"], *asked_ids(server)}) == 300 and asked_once(server) and len(asked_ids(server)) <= 100
