import re

from orchestrator.recipe.load import parse_steps
from orchestrator.recipe.shipped import summaries


def test_the_starter_is_valid_as_it_is_and_with_every_hint_taken(project):
    project.cli("init")
    assert "is valid" in project.cli("validate", "recipe.yaml").out
    taken = re.sub(r"(?m)^( *)# (?=[a-z]+:|  +-? ?(before|after):)", r"\1", project["recipe.yaml"])
    recipe = parse_steps(taken, "starter", {})[0]
    assert recipe.check and recipe.examples and recipe.items.matching and recipe.budget.usd


def test_it_lists_the_recipes_and_knows_a_near_miss(project):
    lines = project.cli("init", "--list").out.splitlines()
    assert [line.split()[0] for line in lines] == list(summaries()) and len(lines) >= 6
    assert "Did you mean 'docstrings'?" in project.cli("init", "docstring", code=2).err
    project.cli("init", "../recipes/docstrings", code=2)
    assert project.tree() == {}


def test_it_writes_all_or_nothing_and_never_overwrites(project):
    project["docstrings/routes/fares.py"] = project["js-to-ts"] = "mine\n"
    (project.root / "recipe.yaml").symlink_to("nowhere")
    before = sorted(project.root.rglob("*"))
    for arguments, taken in ((["docstrings"], "fares.py"), (["js-to-ts"], "js-to-ts"), ([], "recipe.yaml")):
        assert f"{taken} exists already" in project.cli("init", *arguments, code=2).err
    assert sorted(project.root.rglob("*")) == before and project["docstrings/routes/fares.py"] == "mine\n"


def test_a_recipe_alone_goes_where_it_is_told(project):
    project.cli("init", "docstrings", "--no-sample", "--into", "jobs/one")
    assert set(project.tree()) == {"jobs", "jobs/one", "jobs/one/recipe.yaml"}
