"""The `prune` command."""

import re
import time
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from orchestrator.cli import flags
from orchestrator.cli.text import say, size_text, warn
from orchestrator.core.errors import InputError
from orchestrator.core.wording import count

if TYPE_CHECKING:
    from orchestrator.operations.prune import OldRun

DAY = 86_400
SECONDS_IN = {"s": 1, "m": 60, "h": 3_600, "d": DAY, "": DAY, "w": 7 * DAY}
DEFAULT_AGE = "30d"


def prune(
    older_than: Annotated[
        str | None,
        Option(
            "--older-than",
            metavar="AGE",
            help=f"Only runs older than this, such as 12h, 7d or 2w. Default: {DEFAULT_AGE}, unless --keep is given.",
        ),
    ] = None,
    keep: Annotated[int | None, Option("--keep", metavar="N", min=0, help="Keep the latest N runs.")] = None,
    unfinished: Annotated[bool, Option("--unfinished", help="Delete paused and interrupted runs too.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be deleted.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Delete without asking.")] = False,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Delete the records of old runs.

    Their changes to your files stay, and can no longer be undone.
    """
    from orchestrator.ledger.runs import Runs
    from orchestrator.operations.prune import Policy, delete, finish_deletions, old_runs

    default_age = DEFAULT_AGE if keep is None else "0"
    age = default_age if older_than is None else older_than
    runs, policy = Runs(runs_dir), Policy(_seconds(age), keep or 0, unfinished)
    if not dry_run:
        finish_deletions(runs)
    found = old_runs(runs, policy)
    for run in [run for run in found if run.obstacle]:
        _say_kept(run, run.obstacle)
    if not (doomed := [run for run in found if not run.obstacle]):
        rules = [f"is older than {age}"] if policy.older_than else []
        if keep:
            rules.append(f"is not among the latest {keep}")
        say(f"Nothing to delete: no run {' and '.join(rules)}." if rules and not found else "Nothing to delete.")
        return
    _list(doomed)
    if dry_run:
        return
    if not yes:
        _ask(f"Delete {count(len(doomed), 'run')}? They can then no longer be shown, resumed or undone.")
    deleted = []
    for run in doomed:
        if obstacle := delete(run, policy):
            _say_kept(run, obstacle)
        else:
            deleted.append(run)
    say(f"Deleted {count(len(deleted), 'run')}, {size_text(sum(run.size for run in deleted))}.")
    raise Exit(int(len(deleted) < len(doomed)))


def _list(runs: list["OldRun"]) -> None:
    width = max(len(run.folder.name) for run in runs)
    for run in runs:
        days = count(int((time.time() - run.written) // DAY), "day")
        say(f"{run.folder.name:{width}}  {run.state:11}  {size_text(run.size):>8}  {days} old")


def _seconds(age: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]?)", age.strip())):
        raise InputError(f"--older-than {age}: write a number and s, m (minutes), h, d or w, as in 30d.")
    return float(found[1]) * SECONDS_IN[found[2]]


def _say_kept(run: "OldRun", obstacle: str | None) -> None:
    warn(f"Keeping {run.folder.name}: {obstacle}.")


def _ask(question: str) -> None:
    from orchestrator.cli.terminal import Terminal

    if not (terminal := Terminal()).can_ask:
        raise InputError("Deleting needs your go-ahead, and there is no terminal to ask on. Pass --yes to give it.")
    if not terminal.confirm(question):
        raise InputError("Nothing was deleted.")
