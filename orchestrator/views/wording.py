"""Phrases that the terminal, the report, the MCP server and `Run.summary` share. Quick to import."""

from collections.abc import Sequence

from orchestrator.core.keys import redact
from orchestrator.ledger.items import Tally
from orchestrator.ledger.status import Spending, Submitted


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}{'es' if noun.endswith('ch') else 's'}"


def shortened(text: str, most: int) -> str:
    """On one line, with both ends kept: a command says last what went wrong."""
    # Before the cut, which could leave half a key.
    text = " ".join(redact(text).split())
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-(most // 2) :]}"


def awaits_first_bill(usage: Spending) -> bool:
    """Then `usd` is null although the price is known."""
    return usage.usd is None and usage.unconfirmed_usd > 0 and not usage.prompt_tokens + usage.output_tokens


def tally_text(items: Tally) -> str:
    counts = {state: getattr(items, state) for state in ("done", "unchanged", "failed", "undone", "pending")}
    return ", ".join(f"{number:,} {state}" for state, number in counts.items() if number or state == "done")


def batch_text(items: int, worker: str) -> str:
    return f"{count(items, 'item')} by the {'script' if worker == 'script' else 'sub-agent'}"


def submissions_text(submissions: Sequence[Submitted]) -> str:
    requests = count(sum(each.requests for each in submissions), "request")
    text = f"Out at the provider's batch API, which may take 24 hours: {requests}"
    text += f" in {count(len(submissions), 'submission')}"
    if in_doubt := sum(each.id is None for each in submissions):
        text += f", of which {in_doubt:,} may not have arrived"
    return f"{text}."
