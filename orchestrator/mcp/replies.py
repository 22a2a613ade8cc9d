"""What the tools say. Each reply is short, however large the job: it stays in the caller's context."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from orchestrator.core.changes import Outcome
from orchestrator.core.errors import InputError
from orchestrator.core.keys import redact
from orchestrator.core.markup import as_json, clip
from orchestrator.core.proposal import Proposal
from orchestrator.diff.patch import patch_text
from orchestrator.ledger.agreement import Agreement
from orchestrator.ledger.ledger import Ledger
from orchestrator.mcp.ceiling import Ceiling
from orchestrator.operations.status import current_status
from orchestrator.operations.undo import TakenBack
from orchestrator.planning.preview import Preview
from orchestrator.views.agreement import promise_text, sample_text, uncertified_text
from orchestrator.views.changes import chosen_batches
from orchestrator.views.wording import awaits_first_bill, shortened, submissions_text, tally_text

LONGEST_REPLY = 8_000
DIFF_PAGE = 6_000
LONGEST_LINE = 400
LONGEST_REASON = 300
FAILURES_A_PAGE = 5
MOST_SHAPES = 6
SAMPLE_LINES = 16


def bounded(text: str) -> str:
    """Also without keys, and without the lone surrogates that cannot be sent."""
    return clip(redact(text).encode(errors="backslashreplace").decode(), LONGEST_REPLY)


def status_lines(folder: Path, root: Path, page: int) -> list[str]:
    skipped = (page - 1) * FAILURES_A_PAGE
    with Ledger(folder, near=root) as ledger:
        status = current_status(ledger, failures=skipped + FAILURES_A_PAGE)
    items, usage = status.items, status.usage
    lines = [
        f"{'Plan' if status.dry_run else 'Run'} {status.run}: {status.state}",
        f"Items: {items.total:,} ({tally_text(items)}). Batches: {status.batches}. "
        f"Strategy: {status.strategy or 'none yet'}.",
    ]
    lines += _agreement_lines(status.agreement)
    if awaits_first_bill(usage):
        lines.append(f"No bill yet: at most {usage.unconfirmed_tokens:,} tokens, {_dollars(usage.unconfirmed_usd)}.")
    elif usage.requests:
        lines.append(f"Spent: {usage.prompt_tokens + usage.output_tokens:,} tokens, {_dollars(usage.usd)}.")
    if status.submissions:
        lines.append(submissions_text(status.submissions))
    lines += [shortened(text, 2 * LONGEST_REASON) for text in (status.reason, *status.problems) if text]
    lines += [_failure(each.item, each.reason) for each in status.failures[skipped:]]
    if more := items.failed - len(status.failures):
        lines.append(f"{more:,} more failed: `status` with page={page + 1}.")
    if status.flagged:
        first = status.flagged[0]
        reason = shortened(first.reason, LONGEST_REASON)
        lines.append(f"Batches to look at again: {len(status.flagged)}, from batch {first.batch}: {reason}")
    if status.state == "running":
        lines.append("Call `status` again to wait for it.")
    elif status.submissions:
        lines.append("`resume` waits for the answers. Only the user can cancel them, with `orchestrator cancel`.")
    elif status.state != "finished" and not status.dry_run:
        lines.append("`resume` goes on.")
    return lines


def _agreement_lines(agreement: Agreement | None) -> Iterator[str]:
    if agreement and (agreement.samples or agreement.uncertified):
        yield f"Agreement: {promise_text(agreement)}."
        yield from map(sample_text, agreement.samples[-1:])
        if agreement.uncertified:
            yield uncertified_text(agreement)


def ceiling_line(ceiling: Ceiling) -> str:
    caps, spent, left = ceiling.caps, ceiling.spent, []
    if caps.usd is not None:
        left.append(f"{_dollars(max(0, caps.usd - spent.usd))} of ${caps.usd:g}")
    if caps.tokens is not None:
        left.append(f"{max(0, caps.tokens - spent.tokens):,} of {caps.tokens:,} tokens")
    return f"Server budget left: {' and '.join(left) or 'no limit'}. Only the user can raise it."


def plan_lines(preview: Preview) -> Iterator[str]:
    plan, trial, rest = preview.plan, preview.trial, preview.estimate
    yield f"Plan: {plan.strategy}. Items: {preview.items:,}. Nothing was changed, and verify did not run."
    if plan.author != "recipe":
        parts = {"script": plan.script, "instructions": plan.instructions}
        yield from (f"The planner's {name}:\n{clip(text.rstrip(), 1_200)}" for name, text in parts.items() if text)
    if trial:
        yield (
            f"Trial of the script: {trial.changed:,} done, {trial.unchanged:,} unchanged, "
            f"{trial.deferred:,} deferred, {trial.failed:,} failed."
        )
        if trial.checked:
            yield f"check passed on {trial.checked - trial.failed_check} of {trial.checked} sampled."
        if trial.lost_newlines:
            yield f"Files whose final newline it drops: {trial.lost_newlines:,}."
        yield from (shortened(problem, LONGEST_REASON) for problem in trial.wrong_examples[:2])
        shapes, half = trial.shapes, MOST_SHAPES // 2
        for shape in shapes if len(shapes) <= MOST_SHAPES else [*shapes[:half], *shapes[-half:]]:
            yield f"{shape.times:,} x {shortened(shape.label, 120)} (as in {shortened(shape.name, 80)})"
        if len(shapes) > MOST_SHAPES:
            yield f"Those are the rarest and the commonest of {len(shapes):,} kinds of change."
    if differed := len(preview.audit.disagreements):
        yield f"The sub-agent differed from the script on {differed} of {preview.audit.asked} items."
    yield from _agreement_lines(preview.agreement)
    if tried := preview.agent_passed + len(preview.agent_failures):
        yield f"Trial of the sub-agent: {preview.agent_passed} of {tried} passed."
    for failure in [*(trial.failures if trial else ()), *preview.agent_failures][:3]:
        yield _failure(failure.attempt.item.name, failure.reason)
    for sample in preview.samples[:2]:
        yield clip("\n".join(["Sample:", *islice(_change_lines(sample), SAMPLE_LINES)]), 800)
    if rest.items:
        yield f"Estimate for the {rest.items:,} left to the sub-agent: {rest.tokens:,} tokens, {_dollars(rest.usd)}."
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
        yield f"# Batch {batch.number}{'' if batch.kept else ', taken back'}"
        for outcome in outcomes:
            yield from _change_lines(outcome)


def _change_lines(change: Outcome | Proposal) -> Iterator[str]:
    lines = patch_text(change.changes).split("\n")[:-1]
    if change.result is not None:
        given = [] if change.item.row is None else [f" {as_json(change.item.row)}"]
        lines += [f"@@ {shortened(change.item.name, 200)} @@", *given, f"+{as_json(change.result)}"]
    # Before the cut, which could leave half a key.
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


def _failure(item: str, reason: str) -> str:
    return f"Failed: {shortened(item, 120)}: {shortened(reason, LONGEST_REASON)}"


def _dollars(usd: float | None) -> str:
    return "price unknown" if usd is None else f"${usd:.4f}"
