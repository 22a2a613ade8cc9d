"""Takes corrections from one listing to the next, within a run and between runs. One without a row is set aside."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from orchestrator.core.changes import USER
from orchestrator.core.errors import Misfit
from orchestrator.core.events import Notify
from orchestrator.core.item import Item
from orchestrator.core.markup import clip, to_json
from orchestrator.core.wording import some_lines
from orchestrator.ledger.corrections import Correction, CorrectionStore
from orchestrator.ledger.items import ItemStatus
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.schema import Items
from orchestrator.sinks.output.result_reader import ResultReader
from orchestrator.sources.rows import shown_part, shown_row

LONGEST_SHOWN = 120
ResultFields = dict[str, Any]


def copy_corrections(earlier: StepLedger, step: StepLedger) -> None:
    """Copies all corrections of an earlier run's step. They wait until this step lists its items."""
    store = CorrectionStore(earlier)
    found = [*reversed(store.waiting()), *as_corrections(earlier, store.in_place())]
    CorrectionStore(step).add_waiting(
        replace(each, result=without_old_fields(each.result, earlier, step)) for each in found
    )


def without_old_fields(result: ResultFields, earlier: StepLedger, step: StepLedger) -> ResultFields:
    """Drops the fields that the earlier schema had and the new one has not."""
    assert earlier.recipe.output and step.recipe.output
    old, new = (each.result_schema.get("properties", {}) for each in (earlier.recipe.output, step.recipe.output))
    return {name: value for name, value in result.items() if name in new or name not in old}


def as_corrections(step: StepLedger, results: Iterable[tuple[Item, ResultFields]]) -> Iterator[Correction]:
    """Makes corrections that can be placed in another listing. Each notes what tells its row from similar ones."""
    if not (wanted := {item.number: (item, result) for item, result in results}):
        return
    items, store = step.recipe.items, CorrectionStore(step)
    alike = dict.fromkeys((_visible_key(item, items) for item, _ in wanted.values()), 0)
    equal, twins = Counter[str](), dict[int, int]()
    for status in step.items.statuses():
        if (shown := _visible_key(status.item, items)) in alike:
            alike[shown] += 1
            if status.item.number in wanted:
                twins[status.item.number] = equal[_content_key(status.item)]
            equal[_content_key(status.item)] += 1
    for number, (item, result) in wanted.items():
        yield Correction(
            item, result, store.fingerprint_then(item), twins[number], alike[_visible_key(item, items)] == 1
        )


def place_corrections(step: StepLedger, notice: Notify) -> None:
    """After a listing, gives each waiting correction to the row that has its input, if there is such a row."""
    if not step.recipe.output:
        return
    store = CorrectionStore(step)
    with step.transaction():
        orphans = _take_from_retired(step)
        if not (waiting := [*orphans, *store.waiting()]):
            return
        placer = _Placer(step, waiting)
        for index, each in enumerate(waiting):
            placer.place(each, is_news=index < len(orphans) or each.twin is not None)
        store.set_waiting([replace(each, twin=None) for each in placer.left])
        if placer.placed:
            batch = store.record(placer.placed)
            notice(step.labelled(f"Carried your corrections over ({len(placer.placed):,}), as batch {batch}."))
    for why, lines in placer.reasons.items():
        notice(step.labelled(f"Corrections of yours are set aside ({len(lines):,}), {why}:{some_lines(lines)}"))


def _take_from_retired(step: StepLedger) -> list[Correction]:
    """Frees the corrections of the rows that have left the input, since a new row may be the same one."""
    store, has_ids = CorrectionStore(step), bool(step.recipe.items.id)
    found = list(store.in_place(retired=True))
    for item, _ in found:
        step.batches.mark_undone(step.batches.holding(item.number), [item.number])
        step.items.reopen_one(item.number)
    return [Correction(item, result, store.fingerprint_then(item), None, has_ids) for item, result in found]


class _Placer:
    """Finds the row for each correction, and gives no row to two of them."""

    def __init__(self, step: StepLedger, waiting: list[Correction]) -> None:
        self.placed, self.left = list[tuple[Item, ResultFields]](), list[Correction]()
        self.reasons: dict[str, list[str]] = defaultdict(list)
        self._items, self._store = step.recipe.items, CorrectionStore(step)
        self._reader, self._taken = ResultReader(step.recipe), set[int]()
        self._alike: dict[str, list[ItemStatus]] = {_visible_key(each.item, self._items): [] for each in waiting}
        self._equal: dict[str, list[ItemStatus]] = defaultdict(list)
        for status in step.items.statuses():
            if (alike := self._alike.get(_visible_key(status.item, self._items))) is not None:
                alike.append(status)
                self._equal[_content_key(status.item)].append(status)

    def place(self, correction: Correction, *, is_news: bool) -> None:
        """With `is_news`, the user is told if the correction is set aside."""
        why, detail = "because their rows have changed or left the input", ""
        if status := self._row_of(correction):
            try:
                result = self._reader.valid(correction.result)
            except Misfit as misfit:
                why, detail = "because the schema refuses them", str(misfit)
            else:
                self._taken.add(status.item.number)
                if (status.worker, status.result) != (USER, result):
                    self.placed.append((status.item, result))
                return
        self.left.append(correction)
        if is_news:
            detail = detail or clip(to_json(correction.result), LONGEST_SHOWN)
            self.reasons[why].append(f"{(status.item if status else correction.item).name}: {detail}")

    def _row_of(self, correction: Correction) -> ItemStatus | None:
        """An equal row, or else the only one that differs in no more than its hidden columns."""
        rows, twin = self._equal.get(_content_key(correction.item), []), correction.twin
        if (
            not rows
            and correction.is_unique
            and len(alike := self._alike[_visible_key(correction.item, self._items)]) == 1
        ):
            rows = alike
        if not rows or self._store.fingerprint_now(rows[0].item) != correction.fingerprint:
            return None
        if twin is not None and twin < len(rows) and rows[twin].item.number not in self._taken:
            return rows[twin]
        return next((each for each in rows if each.item.number not in self._taken and each.worker != USER), None)


def _content_key(item: Item) -> str:
    return item.key(by_id=False)


def _visible_key(item: Item, items: Items) -> str:
    """Is the same for rows that differ only in hidden columns other than their id."""
    if item.rows is not None:
        return json.dumps([item.row, item.rows, item.values], sort_keys=True)
    row = item.row and shown_part(item, items) | shown_row(item.row, [items.id] if items.id else [])
    return json.dumps([item.path, row, item.text, item.values], sort_keys=True)
