"""The arguments and flags that several commands share."""

import math
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Context, Option

from orchestrator.core.errors import InputError


def finite_dollars(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise BadParameter("give an amount in dollars, such as 5 or 0.50")
    return value


def _run_names(context: Context) -> list[str]:
    from orchestrator.ledger.runs import Runs

    try:
        folders = Runs(Path(context.params.get("runs_dir") or RUNS).expanduser()).folders()
    except (InputError, OSError):
        return []
    # The shell's completion script reads these as code.
    return [folder.name for folder in folders if re.fullmatch(r"[\w.-]+", folder.name)]


def _shipped_names() -> list[str]:
    from orchestrator.recipe.shipped import summaries

    return list(summaries())


RecipeFile = Annotated[Path, Argument(metavar="RECIPE", help="A YAML recipe.")]
RunName = Annotated[
    str | None,
    Argument(metavar="[RUN]", autocompletion=_run_names, help="A run's name, or part of it. Default: the latest."),
]
ShippedName = Annotated[
    str | None, Argument(metavar="[NAME]", autocompletion=_shipped_names, help="A shipped recipe; see --list.")
]
Items = Annotated[
    list[str] | None,
    Option("--item", metavar="ITEM", help="Only these items: an id, a path, a folder or a glob. It can be repeated."),
]
RunsDir = Annotated[Path, Option("--runs-dir", help="Where runs are kept.")]
# Every command takes it, so that a wrapper can always pass it.
UnusedRunsDir = Annotated[Path, Option("--runs-dir", hidden=True)]
Root = Annotated[Path, Option("--root", help="The workspace.")]
Set = Annotated[list[str] | None, Option("--set", metavar="K=V", help="Give a parameter a value.")]
Model = Annotated[str | None, Option("--model", help="The model for all roles, such as local.")]
PlannerModel = Annotated[str | None, Option("--planner-model", help="The planner's model.")]
BudgetUsd = Annotated[
    float | None, Option("--budget-usd", min=0, callback=finite_dollars, help="Cap on the run's total cost.")
]
BudgetTokens = Annotated[int | None, Option("--budget-tokens", min=0, help="Cap on the run's total tokens.")]
NoSandbox = Annotated[bool, Option("--no-sandbox", help="Run the script with your own rights.")]
Force = Annotated[bool, Option("--force", help="Count changes that are not in the workspace as taken back.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

RUNS, HERE = Path("runs"), Path()


def settings_of(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if "=" not in pair:
            raise InputError(f"--set {pair}: write it as NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs or [])
