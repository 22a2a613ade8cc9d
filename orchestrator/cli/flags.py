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
    # The shell's completion script evaluates the names, so those with special characters are left out.
    return [folder.name for folder in folders if re.fullmatch(r"[\w.-]+", folder.name)]


def _shipped_names() -> list[str]:
    from orchestrator.recipe.shipped import summaries

    return list(summaries())


# The headings of `--help`, for the commands that have many flags.
MODELS, COST, LARGE_JOBS, PERMISSIONS = "Models", "Cost", "Large jobs", "Permissions"

RecipeFile = Annotated[Path, Argument(metavar="RECIPE", help="The YAML file that describes the job.")]
RunName = Annotated[
    str | None,
    Argument(metavar="RUN", autocompletion=_run_names, help="A run's name, or part of it. Default: the latest run."),
]
ShippedName = Annotated[
    str | None,
    Argument(metavar="NAME", autocompletion=_shipped_names, help="An example recipe. --list shows their names."),
]
Items = Annotated[
    list[str] | None,
    Option("--item", metavar="ITEM", help="Only these items: an id, a path, a folder or a glob. It can be repeated."),
]
RunsDir = Annotated[Path, Option("--runs-dir", metavar="DIR", help="The folder in which runs are kept.")]
# Every command takes it, so that a wrapper can always pass it.
UnusedRunsDir = Annotated[Path, Option("--runs-dir", hidden=True)]
Root = Annotated[Path, Option("--root", metavar="DIR", help="The workspace: the folder that the job works in.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a parameter of the recipe. It can be repeated.")
]
Model = Annotated[
    str | None,
    Option("--model", metavar="MODEL", help="The model to use: PROVIDER/NAME, or local.", rich_help_panel=MODELS),
]
PlannerModel = Annotated[
    str | None,
    Option("--planner-model", metavar="MODEL", help="Another model for making the plan.", rich_help_panel=MODELS),
]
BudgetUsd = Annotated[
    float | None,
    Option(
        "--budget-usd",
        metavar="USD",
        min=0,
        callback=finite_dollars,
        help="The most that the whole run may cost.",
        rich_help_panel=COST,
    ),
]
BudgetTokens = Annotated[
    int | None,
    Option(
        "--budget-tokens", metavar="N", min=0, help="The most tokens that the whole run may use.", rich_help_panel=COST
    ),
]
NoSandbox = Annotated[
    bool,
    Option(
        "--no-sandbox",
        help="Run the plan's script outside the sandbox, with your own rights.",
        rich_help_panel=PERMISSIONS,
    ),
]
Force = Annotated[
    bool, Option("--force", help="Go on even if the changes are no longer in the workspace, as after git stash.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

RUNS, HERE = Path("runs"), Path()


def settings_of(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if "=" not in pair:
            raise InputError(f"--set {pair}: write it as NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs or [])
