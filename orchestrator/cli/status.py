"""The `status` and `runs` commands. They take no lock and recover nothing, so they work while a run is going."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.text import Text

from orchestrator.cli import flags
from orchestrator.cli.text import console, indented, one_line, remark, say, say_json, say_lines, styled, warn
from orchestrator.core.errors import InputError
from orchestrator.core.wording import STAYS_UNDONE, count
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs
from orchestrator.ledger.status import Status, read_status
from orchestrator.operations.status import current_status
from orchestrator.views.accuracy import accuracy_text, remarks_on
from orchestrator.views.agreement import evidence_lines, has_evidence, promise_text
from orchestrator.views.failures import NO_NEXT_WORKER, has_deferrals
from orchestrator.views.status import (
    context_text,
    flagged_by_reason,
    has_only_failures,
    is_held_up,
    named_steps,
    spending_text,
    step_text,
    tally_text,
    workers_text,
)
from orchestrator.views.wording import dollars, in_step

FAILURES_LISTED = 100
STATE_STYLES = {"finished": "green", "running": "cyan", "paused": "yellow", "interrupted": "yellow"}


def status(name: flags.RunName = None, as_json: flags.Json = False, runs_dir: flags.RunsDir = flags.RUNS) -> None:
    """Show a run's progress, failures and cost."""
    with Ledger(Runs(runs_dir).find(name)) as ledger:
        found = current_status(ledger, failures=None if as_json else FAILURES_LISTED)
    if as_json:
        say_json(asdict(found))
        return
    say_lines(status_lines(found))
    for text in filter(None, (found.reason, what_next(found))):
        say(text, "dim")


def runs(as_json: flags.Json = False, runs_dir: flags.RunsDir = flags.RUNS) -> None:
    """List the runs, newest first."""
    found = []
    for folder in Runs(runs_dir).folders():
        try:
            with Ledger(folder) as ledger:
                if ledger.is_set_up:
                    # Only the JSON lists problems, and finding them means reading the files of every run.
                    found.append(current_status(ledger) if as_json else read_status(ledger, failures=0))
        except InputError as error:
            warn(str(error))
    if as_json:
        say_json([asdict(each) for each in found])
        return
    out = console()
    say_lines(_run_lines(found, out.width if out.is_terminal else None))
    if not found:
        remark(f"There are no runs in {runs_dir.absolute()}.")


def _run_lines(runs: list[Status], width: int | None) -> Iterator[Text]:
    """The workspace is the last column. If that does not fit on the terminal, it goes under each run."""
    states = [_state(each, "dry run" if each.dry_run else each.state) for each in runs]
    name_width, state_width = max((len(each.run) for each in runs), default=0), max(map(len, states), default=0)
    lines = []
    for run, state in zip(runs, states, strict=True):
        cost = f"  {dollars(run.usage.usd)}" if run.usage.usd else ""
        state.align("left", state_width)
        lines.append(Text.assemble(f"{run.run:{name_width}}  ", state, f"  {tally_text(run.items)}{cost}"))
    roots, left = [Text(f"  in {one_line(each.root)}", "dim") for each in runs], max(map(len, lines), default=0)
    fits = width is None or all(left + root.cell_len <= width for root in roots)
    for line, root in zip(lines, roots, strict=True):
        yield Text.assemble(line, " " * (left - len(line)) if fits else "\n", root)


def _state(status: Status, word: str) -> Text:
    """Only a run with nothing wrong is green."""
    if status.state == "finished" and has_only_failures(status.items):
        return Text("failed" if word == "finished" else word, "red")
    has_trouble = status.missing or (status.state == "finished" and (status.items.failed or status.problems))
    return Text(word, "yellow" if has_trouble else STATE_STYLES[status.state])


def status_lines(status: Status) -> Iterator[Text]:
    items, usage = status.items, status.usage
    title = styled(f"{'Dry run' if status.dry_run else 'Run'} {status.run}: ", "bold")
    yield title.append(_state(status, status.state))
    yield styled(f"  Items    {items.total:,}: {tally_text(items)}")
    if status.missing:
        yield styled(f"           but the work is missing from {count(len(status.missing), 'file')}", "red")
    yield from _work_lines(status)
    if usage.requests:
        yield styled(f"  Spent    {spending_text(usage)}")
        if usage.unconfirmed_tokens:
            most = f"{usage.unconfirmed_tokens:,} tokens"
            if usage.unconfirmed_usd:
                most += f", {dollars(usage.unconfirmed_usd)}"
            yield styled(f"           and at most {most} for requests that no bill has come for")
        yield styled(f"  Context  {context_text(status.context)}")
    for each in status.submissions:
        name, progress = each.id or "a submission in doubt", f"{each.done:,} of {count(each.requests, 'request')}"
        yield styled(f"  Out      {name} at {each.model} since {each.sent}: {progress} done when last seen")
    for failure in status.failures:
        first, _, rest = failure.reason.partition("\n")
        yield styled("  Failed   ", "red").append(styled(f"{in_step(failure.item, failure.step)}: {first}", "default"))
        if rest:
            yield styled(indented("\n".join(rest.split("\n")[-6:]), 11), "dim")
    if more := items.failed - len(status.failures):
        yield styled(f"           and {more:,} more; `orchestrator status --json` lists them all")
    if has_deferrals(failure.reason for failure in status.failures):
        advice = f"{NO_NEXT_WORKER} Then run `orchestrator resume --retry --recipe FILE`."
        yield styled(indented(advice, 11), "yellow")
    for reason, numbers in flagged_by_reason(status).items():
        yield styled(f"  Flagged  batch {', '.join(map(str, numbers))}: {reason}", "yellow")
    for problem in status.problems:
        yield styled(problem, "red")


def _work_lines(status: Status) -> Iterator[Text]:
    if status.retired:
        yield styled(f"           and {status.retired:,} retired, having left the list")
    for number, step in enumerate(named_steps(status), 1):
        yield styled(f"  Step {number:<3} {step_text(step)}")
    if named_steps(status):
        yield styled(f"  Batches  {status.batches:,}")
    else:
        yield styled(f"  Plan     {status.strategy or 'none yet'}, {count(status.batches, 'batch')}")
    if shares := workers_text(status):
        yield styled(f"  Workers  {shares}")
    for step in status.steps:
        if has_evidence(step.agreement):
            yield styled(f"  Promise  {in_step(promise_text(step.agreement), step.name)}")
            yield from (styled(indented(line, 11)) for line in evidence_lines(step.agreement))
    if status.accuracy:
        yield styled(f"  Accuracy {accuracy_text(status.accuracy)}")
        yield from (styled(indented(line, 11)) for line in remarks_on(status))


def what_next(status: Status) -> str:
    if status.dry_run:
        return "Nothing was changed, and verify did not run."
    advice = ["`orchestrator diff` shows the changes"] if status.items.done else []
    if status.state in ("paused", "interrupted") and not is_held_up(status):
        collects = "collects what is out, and `orchestrator cancel` stops it"
        advice.append(f"`orchestrator resume` {collects if status.submissions else 'goes on'}")
    if status.state == "finished" and has_only_failures(status.items):
        return "Every item failed. Mend the cause above, and then `orchestrator resume --retry` tries them again."
    failed, undone = (0, 0) if status.state == "running" else (status.items.failed, status.items.undone)
    if failed:
        too = f", and would also redo the {count(undone, 'undone item')}" if undone else ""
        advice.append(f"`orchestrator resume --retry` tries the failed items again{too}")
    lines = ["; ".join(advice) + "."] if advice else []
    return "\n".join([*lines, STAYS_UNDONE] if undone and not failed else lines)
