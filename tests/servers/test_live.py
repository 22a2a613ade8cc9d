"""Small jobs against a real provider, for at most 10 cents in all. See "Trying a live provider" in docs/servers.md."""

import os
import re

import pytest

from orchestrator.models.catalog import choose_models
from orchestrator.models.prices import price_of
from orchestrator.recipe.schema import Models

pytestmark = pytest.mark.live
# Read on import, since the fixture that fences every test off removes the keys and the addresses.
OWN = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "GIT_"))}


@pytest.fixture
def model(project, monkeypatch):
    for name in [name for name in os.environ if name not in OWN and not name.startswith(("XDG_", "GIT_"))]:
        monkeypatch.delenv(name)
    for name, value in OWN.items():
        monkeypatch.setenv(name, value)
    project.env = {}
    return OWN.get("ORCHESTRATOR_LIVE_MODEL") or choose_models(Models(), None, None).worker


def run(project, model):
    """A model with no known price is capped by tokens."""
    cap = ("--budget-usd", "0.045") if price_of(model, {}) else ("--budget-tokens", "60000")
    project.run("--model", model, *cap)


def test_the_doctor_finds_no_problem(project, model):
    assert re.search(r"Structured output +(ok|note)", project.cli("doctor", "--model", model).out)


def test_rows_are_labelled_in_batches(project, model):
    project.fill_rows(30)
    project.rows_recipe(instructions="Label each row's n as even or odd.", batch={"size": 10})
    run(project, model)
    assert [row["label"] for row in project.results()] == ["odd", "even"] * 15


def test_a_change_to_files_is_planned_and_made(project, model):
    project.fill(4)
    project.recipe(task="Replace the word old with the word new.")
    run(project, model)
    assert project.texts() == [f"new {n}\n" for n in range(1, 5)]
