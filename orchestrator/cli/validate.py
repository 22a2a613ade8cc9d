"""The `validate` and `schema` commands."""

from orchestrator.cli import flags
from orchestrator.cli.flags import HERE, RUNS, settings_of
from orchestrator.cli.text import say, warn
from orchestrator.views.wording import count


def validate(
    recipe: flags.RecipeFile, root: flags.Root = HERE, settings: flags.Set = None, runs_dir: flags.RunsDir = RUNS
) -> None:
    """Check a recipe and count its items. Runs no command and calls no model."""
    from orchestrator.operations.validate import validate_recipe

    items = validate_recipe(recipe, root, settings_of(settings), warn)
    say(f"{recipe} is valid" + ("." if items is None else f": {count(items, 'item')}."))


def schema(runs_dir: flags.UnusedRunsDir = RUNS) -> None:
    """Print the JSON Schema of a recipe, for editors."""
    from orchestrator.recipe.json_schema import schema_text

    print(schema_text(), end="")
