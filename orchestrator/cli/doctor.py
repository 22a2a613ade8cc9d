"""The `doctor` command."""

import asyncio
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from orchestrator.cli import flags
from orchestrator.cli.text import remark, say

INDENT = 29


def doctor(
    model: Annotated[
        str | None,
        Option("--model", metavar="MODEL", help="The model to try. Default: the models that your API key selects."),
    ] = None,
    root: flags.Root = flags.HERE,
    runs_dir: flags.UnusedRunsDir = flags.RUNS,
) -> None:
    """Check that a model and this machine work, and say what to fix.

    The test requests cost a cent or less.
    """
    from orchestrator.operations.start import workspace_root

    raise Exit(int(asyncio.run(_print_lines(model, workspace_root(root)))))


async def _print_lines(model: str | None, root: Path) -> bool:
    """Prints each finding as it comes. Returns whether any of them is a problem."""
    from orchestrator.operations.doctor import examine

    has_problem = False
    async for line in examine(model, root, lambda text: remark(text, "dim")):
        say(f"{line.topic:<19}{line.state:<10}{line.text}".replace("\n", "\n" + " " * INDENT))
        has_problem |= line.state == "problem"
    return has_problem
