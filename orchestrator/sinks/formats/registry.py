"""Finds the format of a step's output."""

from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.formats.base import Format
from orchestrator.sinks.formats.delimited import Csv
from orchestrator.sinks.formats.json_lines import JsonLines


def format_of(recipe: Recipe) -> Format:
    assert recipe.output
    return Csv(recipe.output.formula_guard) if suffix(recipe.output.path) == ".csv" else JsonLines()
