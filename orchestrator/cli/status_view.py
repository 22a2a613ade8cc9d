"""A run's status, for people."""

from collections.abc import Iterator

from rich.text import Text

from orchestrator.api.agreement import evidence_lines, promise_text
from orchestrator.api.wording import awaits_first_bill, count, tally_text
from orchestrator.cli.text import dollars, indented, styled
from orchestrator.ledger.status import ContextUse, Spending, Status

STATE_STYLES = {"finished": "green", "running": "cyan", "paused": "yellow", "interrupted": "yellow"}


def spending_text(usage: Spending) -> str:
    cached = f" ({usage.cache_read_tokens / usage.prompt_tokens:.0%} from cache)" if usage.prompt_tokens else ""
    tokens = f"{usage.prompt_tokens:,} tokens in{cached}, {usage.output_tokens:,} out"
    cost = "no bill yet" if awaits_first_bill(usage) else dollars(usage.usd)
    return f"{cost}, {count(usage.requests, 'request')}, {tokens}"


def context_text(context: ContextUse) -> str:
    checkpoint = f"checkpoint {context.checkpoint_tokens:,} tokens, " if context.checkpoint_tokens else ""
    return f"{checkpoint}largest request {context.peak_tokens:,}, {context.dropped_tokens:,} dropped by rewinding"


def status_lines(status: Status) -> Iterator[Text]:
    items, usage = status.items, status.usage
    title = styled(f"{'Dry run' if status.dry_run else 'Run'} {status.run}: ", "bold")
    yield title.append(status.state, "yellow" if status.missing else STATE_STYLES[status.state])
    yield styled(f"  Items    {items.total:,}: {tally_text(items)}")
    if status.missing:
        yield styled(f"           but the work is missing from {count(len(status.missing), 'file')}", "red")
    yield styled(f"  Plan     {status.strategy or 'none yet'}, {count(status.batches, 'batch')}")
    yield from _worker_lines(status)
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
        yield styled("  Failed   ", "red").append(styled(f"{failure.item}: {first}", "default"))
        if rest:
            yield styled(indented("\n".join(rest.split("\n")[-6:]), 11), "dim")
    if more := items.failed - len(status.failures):
        yield styled(f"           and {more:,} more; `orchestrator status --json` lists them all")
    for reason in dict.fromkeys(flag.reason for flag in status.flagged):
        numbers = ", ".join(str(flag.batch) for flag in status.flagged if flag.reason == reason)
        yield styled(f"  Flagged  batch {numbers}: {reason}", "yellow")
    for problem in status.problems:
        yield styled(problem, "red")


def _worker_lines(status: Status) -> Iterator[Text]:
    by_script, by_agent = status.workers.get("script"), status.workers.get("agent")
    if by_script and by_agent:
        yield styled(f"  Workers  {by_script:,} by the script, {by_agent:,} by the sub-agent")
    if (agreement := status.agreement) and (agreement.samples or agreement.uncertified):
        yield styled(f"  Promise  {promise_text(agreement)}")
        yield from (styled(indented(line, 11)) for line in evidence_lines(agreement))


def next_steps(status: Status) -> str:
    if status.dry_run:
        return "Nothing was changed, and verify did not run."
    steps = ["`orchestrator diff` shows the changes"] if status.items.done else []
    if status.state in ("paused", "interrupted"):
        collects = "collects what is out, and `orchestrator cancel` stops it"
        steps.append(f"`orchestrator resume` {collects if status.submissions else 'goes on'}")
    if status.state != "running" and (status.items.failed or status.items.undone):
        steps.append("`orchestrator resume --retry` tries failed and undone items again")
    return "; ".join(steps) + "." if steps else ""
