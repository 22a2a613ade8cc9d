"""What the tools say. Each reply is short, however large the job: it stays in the caller's context."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from orchestrator.core.changes import Outcome
from orchestrator.core.encodings import escape_surrogates
from orchestrator.core.errors import InputError
from orchestrator.core.keys import redact
from orchestrator.core.markup import as_json, clip
from orchestrator.core.proposal import Proposal
from orchestrator.core.wording import count
from orchestrator.diff.patch import patch_text
from orchestrator.diff.patterns import Pattern
from orchestrator.ledger.label_counts import count_labels
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.status import Spending, Status, StepStatus
from orchestrator.mcp.budget import ServerBudget
from orchestrator.operations.status import current_status
from orchestrator.operations.undo import TakenBack
from orchestrator.planning.preview import Preview
from orchestrator.recipe.paths import is_stream
from orchestrator.views.agreement import has_evidence, promise_text, sample_text, uncertified_text
from orchestrator.views.changes import batch_name, chosen_batches, result_patch
from orchestrator.views.failures import NO_NEXT_WORKER, has_deferrals
from orchestrator.views.labels import label_lines
from orchestrator.views.preview import SAMPLE_LINES, pattern_text, preview_parts
from orchestrator.views.status import (
    awaits_first_bill,
    failure_text,
    is_held_up,
    items_text,
    named_steps,
    step_text,
    submissions_text,
)
from orchestrator.views.wording import dollars, in_step, shortened, visible

LONGEST_REPLY = 8_000
DIFF_PAGE = 6_000
LONGEST_LINE = 400
LONGEST_REASON = 300
FAILURES_A_PAGE = 5
MOST_OUTPUTS = 8
LABEL_BYTES = 3_000


def bounded(text: str) -> str:
    """Cuts a reply to size, hides keys, and escapes the lone surrogates that cannot be sent."""
    return clip(escape_surrogates(redact(text)), LONGEST_REPLY)


def status_lines(folder: Path, root: Path, page: int) -> list[str]:
    skipped = (page - 1) * FAILURES_A_PAGE
    with Ledger(folder, near=root) as ledger:
        status = current_status(ledger, failures=skipped + FAILURES_A_PAGE)
        outputs = [] if status.dry_run or page > 1 else _output_lines(ledger, status)
    items, usage = status.items, status.usage
    lines = [
        f"{'Plan' if status.dry_run else 'Run'} {status.run}: {status.state}",
        f"{items_text(items)} Batches: {status.batches}. Strategy: {status.strategy or 'none yet'}.",
    ]
    lines += [f"Step {step_text(step)}." for step in named_steps(status)]
    lines += outputs
    lines += [line for step in status.steps for line in _agreement_lines(step)]
    if awaits_first_bill(usage):
        lines.append(f"No bill yet: at most {usage.unconfirmed_tokens:,} tokens, {dollars(usage.unconfirmed_usd)}.")
    elif usage.requests:
        lines.append(f"Spent: {usage.prompt_tokens + usage.output_tokens:,} tokens, {dollars(usage.usd)}.")
    if status.submissions:
        lines.append(submissions_text(status.submissions))
    lines += [shortened(text, 2 * LONGEST_REASON) for text in (status.reason, *status.problems) if text]
    lines += [failure_text(each, LONGEST_REASON) for each in status.failures[skipped:]]
    if more := items.failed - len(status.failures):
        lines.append(f"{more:,} more failed: `status` with page={page + 1}.")
    if has_deferrals(each.reason for each in status.failures[skipped:]):
        lines.append(NO_NEXT_WORKER)
    if status.flagged:
        first = status.flagged[0]
        reason = shortened(first.reason, LONGEST_REASON)
        lines.append(f"Batches to look at again: {len(status.flagged)}, from batch {first.batch}: {reason}")
    if status.state == "running":
        lines.append("Call `status` again to wait for it.")
    elif status.submissions:
        lines.append("`resume` waits for the answers. Only the user can cancel them, with `orchestrator cancel`.")
    elif is_held_up(status):
        lines.append("`resume` with retry does the failed items again, and with keep_going starts the next step.")
    elif status.state != "finished" and not status.dry_run:
        lines.append("`resume` goes on.")
    return lines


def _output_lines(ledger: Ledger, status: Status) -> list[str]:
    """Each output file, and how often each label was given. If there are many, the last steps' are of most use."""
    steps = [step for step in ledger.steps if step.outline.output and step.is_listed]
    shown, is_running = steps[-MOST_OUTPUTS:], status.state == "running"
    lines = [f"Not shown: the output of {count(len(steps) - len(shown), 'earlier step')}."] if steps != shown else []
    labels = [count_labels(step) for step in shown]
    # A run that is going on is asked about again and again.
    room = (LABEL_BYTES // 5 if is_running else LABEL_BYTES) // max(1, sum(map(bool, labels)))
    for step, counts in zip(shown, labels, strict=True):
        lines.append(f"{in_step('Output', step.step_name)}: {_output_text(step, status)}")
        lines += [f"  {line}" for line in label_lines(counts, room)]
    return lines


def _output_text(step: StepLedger, status: Status) -> str:
    path = step.outline.output or ""
    if is_stream(path):
        return "no file; `orchestrator resume` writes it to standard output"
    name = visible(as_json(clip(path, LONGEST_REASON)))
    if status.state == "running" and status.steps[step.index].state != "finished":
        return f"{name} (written when the step ends)"
    return name if os.path.exists(Path(status.root, path)) else f"{name} (not written)"


def _agreement_lines(step: StepStatus) -> Iterator[str]:
    if has_evidence(agreement := step.agreement):
        yield f"{in_step('Agreement', step.name)}: {promise_text(agreement)}."
        yield from map(sample_text, agreement.samples[-1:])
        if agreement.uncertified:
            yield uncertified_text(agreement)


def budget_line(budget: ServerBudget) -> str:
    caps, spent, left = budget.caps, budget.spent, []
    if caps.usd is not None:
        left.append(f"{dollars(max(0, caps.usd - spent.usd))} of ${caps.usd:g}")
    if caps.tokens is not None:
        left.append(f"{max(0, caps.tokens - spent.tokens):,} of {caps.tokens:,} tokens")
    return f"Server budget left: {' and '.join(left) or 'no limit'}. Only the user can raise it."


def plan_lines(preview: Preview, spent: Spending) -> Iterator[str]:
    for part in preview_parts(preview, spent):
        if isinstance(part, Pattern):
            yield f"{shortened(pattern_text(part), 140)} (as in {shortened(part.name, 80)})"
        elif isinstance(part, Proposal):
            yield clip("\n".join(islice(_change_lines(part), SAMPLE_LINES)), 800)
        elif part.kind not in ("script", "instructions"):
            yield shortened(part.text, LONGEST_REASON)
        elif preview.plan.author != "recipe":  # The caller knows what it wrote.
            yield clip(redact(part.text).rstrip(), 1_200)
    yield "`start` with the same recipe runs it."


def taken_back_lines(taken: TakenBack) -> list[str]:
    done = f"Taken back in {taken.run}. Batches: {taken.batches}. Items: {taken.items:,}. Files: {taken.files:,}."
    return [done, *filter(None, [taken.problem])]


def diff_page(folder: Path, batch: int | None, page: int) -> list[str]:
    with Ledger(folder) as ledger, ledger.database.snapshot():
        pages = _pages(_diff_lines(ledger, batch))
        wanted = list(islice(pages, page - 1, page + 1))
    if len(wanted) > 1:
        return [*wanted[0], f"[More: `diff` with page={page + 1}.]"]
    if wanted:
        return wanted[0]
    if page > 1:
        raise InputError(f"The diff ends before page {page}. Ask for an earlier one.")
    return [f"Run {folder.name} has no changes in place."]


def _diff_lines(ledger: Ledger, number: int | None) -> Iterator[str]:
    for batch, outcomes in chosen_batches(ledger, number):
        yield f"# {batch_name(ledger, batch)}{'' if batch.kept else ', taken back'}"
        for outcome in outcomes:
            yield from _change_lines(outcome)


def _change_lines(change: Outcome | Proposal) -> Iterator[str]:
    lines = (patch_text(change.changes) + result_patch(change.item, change.result)).split("\n")[:-1]
    # Keys are hidden first, since the cut could leave half of one.
    for line in map(redact, lines):
        cut = len(line) - LONGEST_LINE
        yield f"{line[:LONGEST_LINE]} [{cut:,} more characters]" if cut > 0 else line


def _pages(lines: Iterable[str]) -> Iterator[list[str]]:
    page, size = list[str](), 0
    for line in lines:
        length = len(line.encode(errors="backslashreplace")) + 1
        if size + length > DIFF_PAGE:
            yield page
            page, size = [], 0
        page.append(line)
        size += length
    if page:
        yield page
