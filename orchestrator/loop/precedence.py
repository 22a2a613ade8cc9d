"""Which items must wait for which: for the files that they import, and for an earlier item on the same file."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.proposal import Rejected
from orchestrator.ledger.ledger import StepLedger
from orchestrator.loop.groups import goes_with
from orchestrator.recipe.schema import Items


def has_precedence(items: Items) -> bool:
    return bool(items.is_arranged or (items.for_each and items.kind == "file"))


class Precedence:
    """`needs_success` says whether an item fails with a file that it imports."""

    def __init__(self, ledger: StepLedger, fail: Callable[[Rejected], None], *, needs_success: bool) -> None:
        self._ledger, self._fail, self._needs_success = ledger, fail, needs_success
        open_items = [each for each in ledger.listing.known() if not (each.is_finished or each.is_retired)]
        self._items = {each.item.number: each.item for each in open_items}
        self._imported = _imported(self._items.values())
        self._previous = {} if ledger.recipe.output else _previous_on_same_file(self._items.values())
        # Nothing is paid for in a group that cannot land.
        lost = (each for each in reversed(open_items) if each.item.group and each.state != "pending")
        self._lost_groups = {each.item.group: goes_with(each.item, each.state) for each in lost}
        self._waiting_for = defaultdict[int, list[Attempt]](list)
        self._waiting: set[int] = set()

    def whose_turn(self, attempts: list[Attempt]) -> list[Attempt]:
        """Of these, and of those that have had to wait."""
        free: list[Attempt] = []
        while attempts := attempts or self._woken():
            free += [attempt for attempt in attempts if self._may_start(attempt)]
            attempts = []
        return free

    def _woken(self) -> list[Attempt]:
        # One that waits itself cannot have ended, so only a few are asked about.
        states = self._ledger.items.states(self._waiting_for.keys() - self._waiting)
        woken = [
            each for number, state in states.items() if state != "pending" for each in self._waiting_for.pop(number)
        ]
        self._waiting -= {attempt.item.number for attempt in woken}
        return sorted(woken, key=lambda attempt: attempt.item.number)

    def _may_start(self, attempt: Attempt) -> bool:
        item = attempt.item
        imported = self._imported.get(item.number, set())
        earlier = imported | ({self._previous[item.number]} if item.number in self._previous else set())
        states = self._ledger.items.states(earlier) if earlier else {}
        reason = self._lost_groups.get(item.group)
        if self._needs_success and (failed := [number for number in imported if states[number] == "failed"]):
            reason = f"it waits for {self._items[min(failed)].name}, which has failed; --keep-going does it regardless"
        if reason:
            self._fail(Rejected(Input(attempt), "dependent", reason))
            return False
        if pending := [number for number, state in states.items() if state == "pending"]:
            self._waiting_for[max(pending)].append(attempt)
            self._waiting.add(item.number)
        return not pending


def _imported(items: Iterable[Item]) -> dict[int, set[int]]:
    numbers = defaultdict[str | None, list[int]](list)
    for item in (items := list(items)):
        numbers[item.path].append(item.number)
    return {item.number: {n for path in item.after for n in numbers[path]} for item in items if item.after}


def _previous_on_same_file(items: Iterable[Item]) -> dict[int, int]:
    previous, latest = {}, dict[str | None, int]()
    for item in items:
        if item.own_file in latest:
            previous[item.number] = latest[item.own_file]
        latest[item.own_file] = item.number
    return previous


def whole_groups(ledger: StepLedger, last: int) -> int:
    """Raises the number of the last item to do until no item lacks one that it waits for or goes together with."""
    if last >= ledger.scope.last or not ledger.recipe.items.is_arranged:
        return last
    items = [attempt.item for attempt in ledger.items.pending()]
    imported, ends = _imported(items), {item.group: item.number for item in items if item.group}
    for item in items:
        if item.number <= last:
            last = max(last, ends.get(item.group or "", 0), *imported.get(item.number, ()))
    return last
