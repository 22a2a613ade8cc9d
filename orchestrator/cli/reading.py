"""The commands that only read. They take no lock and recover nothing, so they work while a run is going."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.api.wording import tally_text
from orchestrator.cli import flags
from orchestrator.cli.flags import RUNS
from orchestrator.cli.status_view import next_steps, status_lines
from orchestrator.cli.text import console, dollars, remark, say, warn
from orchestrator.core.errors import InputError
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs
from orchestrator.ledger.status import read_status
from orchestrator.operations.status import current_status, what_is_missing

FAILURES_LISTED = 100


def _open(runs_dir: Path, name: str | None) -> Ledger:
    return Ledger(Runs(runs_dir).find(name))


def status(name: flags.RunName = None, as_json: flags.Json = False, runs_dir: flags.RunsDir = RUNS) -> None:
    """Progress, failures with their reasons, and cost."""
    with _open(runs_dir, name) as ledger:
        found = current_status(ledger, failures=None if as_json else FAILURES_LISTED)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
        return
    out = console()
    for line in status_lines(found):
        out.print(line)
    for text in filter(None, (found.reason, next_steps(found))):
        say(text, "dim")


def runs(as_json: flags.Json = False, runs_dir: flags.RunsDir = RUNS) -> None:
    """List the runs, newest first."""
    found = []
    for folder in Runs(runs_dir).folders():
        try:
            with Ledger(folder) as ledger:
                if ledger.is_set_up:
                    # The table shows no problems, so it spares reading the files of every run.
                    found.append(current_status(ledger) if as_json else read_status(ledger, failures=0))
        except InputError as error:
            warn(str(error))
    if as_json:
        print(json.dumps([asdict(each) for each in found], indent=2))
        return
    width = max((len(each.run) for each in found), default=0)
    for each in found:
        state = "dry run" if each.dry_run else each.state
        cost = f"  {dollars(each.usage.usd)}" if each.usage.usd else ""
        say(f"{each.run:{width}}  {state:11}  {tally_text(each.items)}{cost}")
    if not found:
        remark(f"There are no runs in {runs_dir.absolute()}.")


def diff(
    name: flags.RunName = None,
    batch: Annotated[int | None, Option("--batch", help="Only this batch.")] = None,
    item: Annotated[str | None, Option("--item", help="Only the item with this id or path.")] = None,
    stat: Annotated[bool, Option("--stat", help="Count the changed lines of each file.")] = False,
    no_pager: Annotated[bool, Option("--no-pager", help="Do not use $PAGER on a terminal.")] = False,
    runs_dir: flags.RunsDir = RUNS,
) -> None:
    """Show the changes, batch by batch. In a pipe, a patch that `git apply` takes."""
    from orchestrator.cli.diff_view import print_diff

    with _open(runs_dir, name) as ledger, ledger.database.snapshot():
        if not print_diff(ledger, batch, item=item, stat=stat, paged=not no_pager):
            what = f"Run {ledger.name}" if batch is None else f"Batch {batch}"
            remark(f"{what} has no changes in place{f' for {item}' if item else ''}.")
        elif not ledger.setup.dry:
            for problem in what_is_missing(ledger)[1]:
                warn(problem)


def log(
    name: flags.RunName = None,
    batch: Annotated[int | None, Option("--batch", help="Only requests about this batch's items.")] = None,
    item: Annotated[str | None, Option("--item", help="Only requests about the item with this id or path.")] = None,
    planner: Annotated[bool, Option("--planner", help="Only the planner's requests.")] = False,
    runs_dir: flags.RunsDir = RUNS,
) -> None:
    """Show what the models were asked and answered."""
    from orchestrator.cli.log_view import log_lines

    with _open(runs_dir, name) as ledger, ledger.database.snapshot():
        numbers = None
        if batch is not None:
            numbers = [outcome.item.number for outcome in ledger.batches.outcomes(ledger.batches.get(batch).number)]
        if item is not None:
            numbers = [each.number for each in ledger.items.named(item) if numbers is None or each.number in numbers]
        out, shown = console(), False
        for line in log_lines(ledger, ledger.requests.exchanges(role="planner" if planner else None, items=numbers)):
            out.print(line)
            shown = True
    if not shown:
        remark("No such request was made: a script or the cache did the work.")
