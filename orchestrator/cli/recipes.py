"""The commands that help to write a recipe."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.api.wording import count
from orchestrator.cli import flags
from orchestrator.cli.flags import HERE, RUNS, settings_of
from orchestrator.cli.text import remark, say, warn


def init(
    name: flags.ShippedName = None,
    listing: Annotated[bool, Option("--list", help="List the shipped recipes.")] = False,
    into: Annotated[Path | None, Option("--into", help="The folder. Default: NAME for a sample, else here.")] = None,
    no_sample: Annotated[bool, Option("--no-sample", help="Write only recipe.yaml.")] = False,
    runs_dir: flags.UnusedRunsDir = RUNS,
) -> None:
    """Write a starter recipe, or copy a shipped one with its sample. Never overwrites."""
    from orchestrator.recipe.shipped import RECIPE_FILE, files_of, summaries, write_new

    if listing:
        width = max(map(len, known := summaries()), default=0)
        for each, summary in known.items():
            say(f"{each:{width}}  {summary}")
        return
    files = files_of(name, sample=not no_sample)
    folder = into or (Path(name) if name and not no_sample else HERE)
    write_new(folder, files)
    command = f"orchestrator run {RECIPE_FILE}"
    if folder != HERE:
        command = f"cd {shlex.quote(str(folder))} && {command}"
    if samples := len(files) - 1:
        say(f"Wrote {folder / RECIPE_FILE} and {count(samples, 'sample file')}.")
        remark(f"Try it: {command}", "dim")
    else:
        say(f"Wrote {folder / RECIPE_FILE}.")
        remark(f"Edit it, and then: {command}", "dim")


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
