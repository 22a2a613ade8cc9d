"""Finds the format of a step's output. openpyxl and pyarrow are slow to import, so their formats are imported late."""

from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output.formats.base import Format
from orchestrator.sinks.output.formats.delimited import Csv
from orchestrator.sinks.output.formats.json_lines import JsonLines
from orchestrator.sources.tables.reader import require_pyarrow


def format_of(recipe: Recipe) -> Format:
    assert recipe.output
    match suffix(recipe.output.path):
        case ".csv":
            return Csv(is_for_spreadsheets=recipe.output.formula_guard)
        case ".xlsx":
            from orchestrator.sinks.output.formats.workbook import Xlsx

            return Xlsx()
        case ".parquet":
            require_pyarrow(recipe.output.path)
            from orchestrator.sinks.output.formats.parquet import Parquet

            return Parquet()
    return JsonLines()
