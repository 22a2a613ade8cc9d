"""Failed items by their reason, and what the user can mend."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from orchestrator.core.frozen import frozen
from orchestrator.ledger.items import ItemStatus

DEPENDENT = "it (?:waits for|goes together with) "
DEFERRED = "the script deferred it"
NO_NEXT_WORKER = (
    "The plan has no worker after the script. Extend the script, or set `strategy: hybrid` in the recipe so that a "
    "sub-agent takes what it defers."
)
# The ledger keeps a reason as text only, so its kind is known by how it opens. The first that fits holds.
ADVICE = {
    r".+ parsed before the change": "The change would have broken the file. Mend the script or the instructions.",
    "check ": "The recipe's `check` turned the change down. If its output shows a fault in the command, mend `check`. "
    "Otherwise mend the script or the instructions.",
    "verify ": "The recipe's `verify` failed with this change in place. Mend what its output names, in the script, "
    "the instructions or the project.",
    "the model could not do it": "The model gave up. Give it what it says it lacks, in `instructions` or `context`, "
    "or leave such items out.",
    "the model refused it": "Reword the task, choose another model, or leave such items out.",
    '"old" must match': "The model's edits did not fit the file. Raise `batch.attempts`, or choose another model.",
    DEFERRED: NO_NEXT_WORKER,
    # An exception is followed by the script's lines.
    r"[Tt]he script|transform |\w+(?::(?s:.*))?\n  line \d": "Mend the script (see Plan), or else the item.",
    "the result does not fit": "Say in `instructions` what the field may hold, or widen the schema.",
    "command |what the command did": "Mend the recipe's `command`.",
    r"[\d,]+ findings? remain": "No further round was likely to help. What earlier rounds changed is in place. "
    "Say in the instructions or the script how to mend these findings, or mend them by hand.",
    DEPENDENT: "Nothing need be wrong with these. Mend the item that their reason names.",
}
OTHERWISE = "Mend what the reason names, in the item or in the recipe."

OWN_PATH = "\0"
# What differs from item to item in one reason: its path, quotations, numbers, other items and a model's own words.
PARTICULARS = (
    OWN_PATH,
    r"(?<!\w)'.*?'(?!\w)",
    r'(?<!\w)".*?"(?!\w)',
    r"(?<!exited with )\b\d+\b",
    r"(?<=^it waits for ).+(?=, which)",
    r"(?<=^it goes together with ).+(?=, which)",
    r"(?<=^the model could not do it: ).+",
    r"(?<=^the model refused it\. ).+",
    r"(?<=and is now not valid ).+",
)
PARTICULAR = re.compile(f"({'|'.join(PARTICULARS)})")


@frozen
class FailureGroup:
    reason: str
    """The first line, with an ellipsis wherever the items' own lines differ."""
    failures: list[ItemStatus]

    @property
    def advice(self) -> str:
        error = self.failures[0].error or ""
        return next((advice for start, advice in ADVICE.items() if re.match(start, error)), OTHERWISE)

    @property
    def example(self) -> str:
        """The part of the first item's reason that the shared line does not say."""
        error = self.failures[0].error or ""
        first, _, rest = error.partition("\n")
        return rest if first.removesuffix(":") == self.reason else error


def has_deferrals(reasons: Iterable[str]) -> bool:
    """Most reasons for a failure name their own fix. The one that a script gives for deferring an item cannot."""
    return any(reason.startswith(DEFERRED) for reason in reasons)


def by_reason(failures: Iterable[ItemStatus]) -> list[FailureGroup]:
    """Puts the commonest reason first. Items that failed only because another one did come last."""
    found = defaultdict[tuple[str, ...], list[ItemStatus]](list)
    for failure in failures:
        found[tuple(_pieces(failure)[::2])].append(failure)
    groups = (FailureGroup(_shared_reason(alike), alike) for alike in found.values())
    return sorted(groups, key=lambda group: (bool(re.match(DEPENDENT, group.reason)), -len(group.failures)))


def _pieces(failure: ItemStatus) -> list[str]:
    """Splits the reason's first line into pieces, of which every second one is particular to the item."""
    line, path = (failure.error or "").partition("\n")[0].removesuffix(":"), failure.item.path
    line = re.sub(r"^[\d,]+ findings? remains?$", "findings remain", line)
    # A name such as `a` is also a part of words.
    if not path or path.isalpha():
        return PARTICULAR.split(line)
    return [piece.replace(OWN_PATH, path) for piece in PARTICULAR.split(line.replace(path, OWN_PATH))]


def _shared_reason(alike: Sequence[ItemStatus]) -> str:
    return "".join(same[0] if len(set(same)) == 1 else "…" for same in zip(*map(_pieces, alike), strict=True))
