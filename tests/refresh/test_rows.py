"""`resume --refresh` when next week's rows arrive."""

import pytest

from tests.refresh.helpers import paid_for, refresh
from tests.released.stored import obliging
from tests.support.agreement import script
from tests.support.project import LABELS, asked_ids, each, parity, planning


def start(project, serve, rows, **items):
    server = serve(obliging)
    project["rows.csv"] = rows
    project.rows_recipe(items={"rows": "rows.csv", **items}, output={"path": "out.csv", "schema": LABELS})
    project.run("--no-cache")
    paid_for(server)
    return server


@pytest.mark.parametrize("key", [{"id": "name"}, {}], ids=["with an id", "without"])
def test_only_new_and_changed_rows_are_paid_for_and_corrections_survive(project, serve, key):
    server = start(project, serve, "name,n\na,1\nb,2\nc,3\nd,4\ne,5\n", columns=["n"], **key)
    project["out.csv"] = project["out.csv"].replace("b,2,even", "b,2,mine").replace("d,4,even", "d,4,stale")
    project["rows.csv"] = "name,n\nf,6\ne,5\nb,2\nd,7\na,1\n"
    assert "resume --refresh" in project.cli("status").text

    said = refresh(project).err
    assert sorted(row["n"] for row in paid_for(server)) == ["6", "7"]
    assert project["out.csv"] == "name,n,label\nf,6,even\ne,5,odd\nb,2,mine\nd,7,odd\na,1,odd\n"
    (backup,) = project.root.glob("runs/*/replaced-out.csv")
    assert "d,4,stale" in backup.read_text() and backup.name in said

    project["rows.csv"] += "c,3\n"
    refresh(project)
    assert paid_for(server) == [] and project["out.csv"].endswith("b,2,mine\nd,7,odd\na,1,odd\nc,3,odd\n")


def test_a_change_to_hidden_columns_is_free(project, serve):
    server = start(project, serve, "n,owner\n1,ann\n1,bo\n2,cy\n", columns=["n"])
    project["out.csv"] = project["out.csv"].replace("2,cy,even", "2,cy,mine")
    project["rows.csv"] = "n,owner\n1,bo\n1,di\n2,ed\n"
    refresh(project)
    assert paid_for(server) == [] and project["out.csv"] == "n,owner,label\n1,bo,odd\n1,di,odd\n2,ed,mine\n"


def test_retired_rows_stay_out_and_a_missing_file_retires_none(project, serve):
    server = start(project, serve, "n\n1\n2\n")
    (project.root / "rows.csv").unlink()
    assert "no such file" in refresh(project, code=2).err
    project["rows.csv"] = "n\n2\n"
    refresh(project)
    project.cli("rewind", "--to", 0)
    project.cli("resume", "--retry", "--yes")
    assert paid_for(server) == [{"n": "2"}] and project["out.csv"] == "n,label\n2,even\n"


def test_a_run_that_the_release_stored(project, stored, serve):
    stored("paused_csv")
    server = serve(obliging)
    project["rows.csv"] = "n\n13\n2\n3\n7\n"
    refresh(project)
    assert sorted(row["n"] for row in paid_for(server)) == ["13", "7"]
    assert project["out.csv"] == "n,label\n13,odd\n2,mine\n3,odd\n7,odd\n"


def test_rows_leave_and_change_while_their_submission_is_out(project, serve):
    server = serve(obliging)
    project["rows.csv"] = "name,n\na,1\nb,2\nc,3\n"
    model = "anthropic/claude-haiku-5-5"
    project.rows_recipe(items={"rows": "rows.csv", "id": "name"}, models={"worker": model, "planner": model})
    project.env["ORCHESTRATOR_PATIENCE"] = "0.2"
    server.batches.hold = True
    project.run("--engine", "batch", "--detach")
    project["rows.csv"] = "name,n\nb,5\nc,3\n"
    server.batches.hold = False
    server.batches.finish()
    refresh(project)
    assert [(row["name"], row["label"]) for row in project.results()] == [("b", "odd"), ("c", "odd")]
    assert [row["name"] for row in paid_for(server)].count("c") == 1 and project.status()["submissions"] == []


def test_many_new_rows_get_a_sample_of_their_own(project, serve):
    server = serve(planning([{"strategy": "script", "script": script("n > 400")}], each(parity)))
    project.fill_rows(200)
    project.rows_recipe(instructions=None, agreement=0.9, distil=False)
    project.run()
    for rows, state in ((400, "passed"), (600, "failed")):
        project.fill_rows(rows)
        refresh(project)
        assert project.status()["agreement"]["samples"][-1]["state"] == state
    assert len(project.status()["agreement"]["samples"]) == 3
    assert [row["label"] for row in project.results()] == ["odd", "even"] * 300
    assert len(asked_ids(server)) == len(set(asked_ids(server))) < 450
