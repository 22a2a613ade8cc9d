"""A flag or a name does what it says, and no more."""

import json

from tests.support.project import REPLACE


def test_no_cache_leaves_no_procedure(project):
    project.fill(2)
    project.recipe(script=REPLACE)
    project.run("--no-cache")
    assert json.loads(project.cli("procedures", "--json").out) == []


def test_a_file_named_like_an_id_is_undone_alone(project):
    project["0"] = project["1"] = "old\n"
    project.recipe(script=REPLACE, items={"files": ["0", "1"]})
    project.run()
    assert "./1" in project.cli("undo", "--item", "1", code=2).err
    project.cli("undo", "--item", "./1")
    assert (project["0"], project["1"]) == ("new\n", "old\n")
