"""What has changed during a pause is said before anything more is paid for."""

import pytest

from tests.moving.helpers import forget_location
from tests.review.helpers import obedient, review
from tests.support.project import asked_ids, each, parity


@pytest.fixture
def server(project, serve):
    """For a run that has done two of four rows."""
    server = serve(each(parity))
    project.fill_rows(4)
    project.rows_recipe()
    project.run("--limit", 2)
    server.requests.clear()
    return server


def test_a_replaced_rows_file_stops_the_run_and_each_way_on_works(project, server):
    for text in ("n\n1\n2\n7\n8\n", "", "n\n1\n2\n3\n"):
        project["rows.csv"] = text
        said = project.cli("resume", "--yes", code=2).err
        assert "rows.csv has changed" in said and "--fresh" in said
    project.run(code=2)
    assert "rows.csv has changed" in project.status()["problems"][0]
    assert server.requests == []
    (project.root / "rows.csv").unlink()
    assert "rows.csv is gone" in project.cli("resume", "--yes", "--limit", 1).err
    project["rows.csv"] = "n\n1\n2\n3\n8\n"
    project.run("--fresh")
    assert ([row["n"] for row in project.results()], asked_ids(server)) == (["1", "2", "3", "8"], ["3", "4"])


def test_the_same_rows_saved_again_are_no_alarm_and_new_ones_are_named(project, server):
    forget_location(project)
    project["rows.csv"] = '"n"\r\n"2"\r\n"1"\r\n"3"\r\n"4"'
    assert "rows.csv" not in project.cli("resume", "--yes", "--limit", 1).text
    project.fill_rows(6)
    assert "2 new to it" in project.cli("resume", "--yes", code=1).err
    assert project.counts() == {"done": 4}


def test_another_model_gets_a_notice_by_flag_and_by_recipe(project, server):
    assert "mix" not in project.run("--limit", 1, "--model", "compatible/test").err
    said = project.run("--limit", 1, "--model", "compatible/b").err
    assert "from compatible/test to compatible/b" in said and "mix" in said
    project.cli("undo", "--batch", 1)
    project.rows_recipe(models={"worker": "compatible/c"})
    said = project.cli("resume", "--recipe", project.recipe_file, "--retry", "--yes").err
    assert "from compatible/b to compatible/c" in said


def test_a_redo_by_another_model_gets_the_notice(project, serve):
    serve(obedient)
    project.fill(2)
    project.agent_recipe(batch={"size": 1})
    project.run()
    said = review(project, "r", "Write newer", "q", flags=["--model", "compatible/b"]).err
    assert "from compatible/test to compatible/b" in said
