"""A run's status in words, for the terminal, the report, the MCP server and `Run.summary`."""

from collections import defaultdict
from collections.abc import Sequence

from orchestrator.core.changes import USER
from orchestrator.core.wording import by_worker, count
from orchestrator.ledger.items import Tally
from orchestrator.ledger.status import ContextUse, Failure, Spending, Status, StepStatus, Submitted
from orchestrator.views.wording import dollars, in_step, shortened


def spending_text(usage: Spending) -> str:
    cached = f" ({usage.cache_read_tokens / usage.prompt_tokens:.0%} from cache)" if usage.prompt_tokens else ""
    tokens = f"{usage.prompt_tokens:,} tokens in{cached}, {usage.output_tokens:,} out"
    cost = "no bill yet" if awaits_first_bill(usage) else dollars(usage.usd)
    return f"{cost}, {count(usage.requests, 'request')}, {tokens}"


def context_text(context: ContextUse) -> str:
    checkpoint = f"checkpoint {context.checkpoint_tokens:,} tokens, " if context.checkpoint_tokens else ""
    return f"{checkpoint}largest request {context.peak_tokens:,}, {context.dropped_tokens:,} dropped by rewinding"


def awaits_first_bill(usage: Spending) -> bool:
    """Whether `usd` is None only because no request has been billed yet, and not for lack of a price."""
    return usage.usd is None and usage.unconfirmed_usd > 0 and not usage.prompt_tokens + usage.output_tokens


def tally_text(items: Tally) -> str:
    counts = {state: getattr(items, state) for state in ("done", "unchanged", "failed", "undone", "pending")}
    return ", ".join(f"{number:,} {state}" for state, number in counts.items() if number or state == "done")


def has_only_failures(items: Tally) -> bool:
    return items.failed > 0 and items.failed == items.total


def workers_text(status: Status) -> str:
    """Empty if the plan's one worker has done it all."""
    shares = [f"{items:,} {by_worker(name)}" for name, items in status.workers.items() if items]
    return ", ".join(shares) if len(shares) > 1 or status.workers.get(USER) else ""


def submissions_text(submissions: Sequence[Submitted]) -> str:
    requests = count(sum(each.requests for each in submissions), "request")
    text = f"Out at the provider's batch API, which may take 24 hours: {requests}"
    text += f" in {count(len(submissions), 'submission')}"
    if in_doubt := sum(each.id is None for each in submissions):
        text += f", of which {in_doubt:,} may not have arrived"
    return f"{text}."


def items_text(items: Tally) -> str:
    return f"Items: {items.total:,} ({tally_text(items)})."


def named_steps(status: Status) -> list[StepStatus]:
    """Empty for a recipe without `steps`."""
    return [step for step in status.steps if step.name]


def is_held_up(status: Status) -> bool:
    """Whether a step's failures keep the next one from starting."""
    is_between_steps = not status.items.pending and status.steps[-1].state == "waiting"
    return is_between_steps and bool(status.reason and (status.items.failed or status.problems))


def step_text(step: StepStatus) -> str:
    if step.state == "waiting":
        return f"{step.name}: waiting"
    text = f"{step.name}: {step.state}, {count(step.items.total, 'item')} ({tally_text(step.items)})"
    return f"{text}, {step.strategy}" if step.strategy else text


def failure_text(failure: Failure, most: int) -> str:
    return f"Failed: {in_step(shortened(failure.item, 120), failure.step)}: {shortened(failure.reason, most)}"


def flagged_by_reason(status: Status) -> dict[str, list[int]]:
    batches = defaultdict(list)
    for flag in status.flagged:
        batches[flag.reason].append(flag.batch)
    return batches
