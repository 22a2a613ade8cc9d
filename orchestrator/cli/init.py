"""The `init` command."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.text import remark, say
from orchestrator.core.wording import count


def init(
    name: flags.ShippedName = None,
    listing: Annotated[bool, Option("--list", help="List the example recipes.")] = False,
    into: Annotated[
        Path | None,
        Option(
            "--into",
            metavar="DIR",
            help="Where to write. Default: the folder NAME if there are sample files, or else here.",
        ),
    ] = None,
    no_sample: Annotated[bool, Option("--no-sample", help="Write only recipe.yaml, without the sample files.")] = False,
    runs_dir: flags.UnusedRunsDir = flags.RUNS,
) -> None:
    """Write a starter recipe, or copy an example.

    A recipe is a YAML file that describes a job. With NAME, this copies that example and its sample files. It never
    overwrites a file.
    """
    from orchestrator.recipe.shipped import RECIPE_FILE, files_of, summaries, write_new

    if listing:
        width = max(map(len, known := summaries()), default=0)
        for each, summary in known.items():
            say(f"{each:{width}}  {summary}")
        return
    files = files_of(name, sample=not no_sample)
    folder = into or (Path(name) if name and not no_sample else flags.HERE)
    write_new(folder, files)
    command = f"orchestrator run {RECIPE_FILE}"
    if folder != flags.HERE:
        command = f"cd {shlex.quote(str(folder))} && {command}"
    if samples := len(files) - 1:
        say(f"Wrote {folder / RECIPE_FILE} and {count(samples, 'sample file')}.")
        remark(f"Try it: {command}", "dim")
    else:
        say(f"Wrote {folder / RECIPE_FILE}.")
        remark(f"Edit it, and then: {command}", "dim")
