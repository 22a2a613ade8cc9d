"""Failed items by their reason, and what the user can mend."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.ledger.items import ItemStatus

# The ledger keeps a reason as text only, so its kind is known by the words that open it.
ADVICE = {
    "check ": "The recipe's `check` turned the change down. If its output shows a fault in the command, mend `check`. "
    "Otherwise mend the script or the instructions.",
    "verify ": "The recipe's `verify` failed with this change in place. Mend what its output names, in the script, "
    "the instructions or the project.",
    "the model could not do it": "The model gave up. Give it what it says it lacks, in `instructions` or `context`, "
    "or leave such items out.",
    "the model refused it": "Reword the task, choose another model, or leave such items out.",
    "the script deferred it": "The plan has no worker after the script. Extend the script, or add `instructions` "
    "so that a sub-agent takes what it defers.",
    "the script": "Mend the script, which is shown under Plan.",
    "the result does not fit": "Say in `instructions` what the field may hold, or widen the schema.",
    "command ": "Mend the recipe's `command`. Its output says why it failed.",
    "it waits for": "Mend the item that it waits for.",
    "it goes together with": "Mend the other item of its group.",
}
OTHERWISE = "Mend what the reason names, in the item or in the recipe."


@dataclass(frozen=True, slots=True)
class FailureGroup:
    reason: str
    """The first line, with an ellipsis for the item's own path if the group has several."""
    failures: list[ItemStatus]

    @property
    def advice(self) -> str:
        return next((advice for start, advice in ADVICE.items() if self.reason.startswith(start)), OTHERWISE)


def by_reason(failures: Iterable[ItemStatus]) -> list[FailureGroup]:
    """The commonest first."""
    found = defaultdict[str, list[ItemStatus]](list)
    for failure in failures:
        path = failure.item.path
        found[_first_line(failure).replace(path, "…") if path else _first_line(failure)].append(failure)
    groups = (
        FailureGroup(reason if rest else _first_line(first), [first, *rest]) for reason, (first, *rest) in found.items()
    )
    return sorted(groups, key=lambda group: -len(group.failures))


def _first_line(failure: ItemStatus) -> str:
    return (failure.error or "").partition("\n")[0].removesuffix(":")
