"""The `validate` and `schema` commands."""

from orchestrator.cli import flags
from orchestrator.cli.text import say, warn
from orchestrator.core.wording import count


def validate(
    recipe: flags.RecipeFile,
    root: flags.Root = flags.HERE,
    settings: flags.Set = None,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Check a recipe for mistakes and count its items.

    This runs no command and calls no model, so it costs nothing.
    """
    from orchestrator.operations.validate import validate_recipe

    items = validate_recipe(recipe, root, flags.settings_of(settings), warn)
    say(f"{recipe} is valid" + ("." if items is None else f": {count(items, 'item')}."))


def schema(runs_dir: flags.UnusedRunsDir = flags.RUNS) -> None:
    """Print the JSON Schema of a recipe, for editors."""
    from orchestrator.recipe.json_schema import schema_text

    print(schema_text(), end="")
