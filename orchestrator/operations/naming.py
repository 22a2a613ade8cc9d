"""Which items the user means by an id, a path, a folder or a glob."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from orchestrator.core.changes import Outcome
from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.workspace.globs import is_literal, matches
from orchestrator.workspace.history import Renames
from orchestrator.workspace.naming import paths_named

ItemFiles = Sequence[tuple[str, int]]
"""Paths, each with the number of an item."""


@frozen
class Named:
    """The numbers of items. Those that a refresh has retired are among them, since their work may be in place."""

    by_name: dict[str, set[int]]
    one_by_one: set[int]
    """Those that were named by their own id or path."""

    @property
    def items(self) -> set[int]:
        return set[int]().union(*self.by_name.values())


def items_named(ledger: Ledger, names: Iterable[str]) -> Named:
    """STEP:NAME looks in one step. A name that stands for no item is an error."""
    named = Named({}, set())
    for name in names:
        step_name, _, rest = name.partition(":")
        readings: list[tuple[Ledger | StepLedger, str]] = [
            *((step, rest) for step in ledger.steps if step.step_name == step_name),
            (ledger, name),
        ]
        exact = _first(_exactly(*reading) for reading in readings)
        if not (found := exact or _first(_loosely(*reading) for reading in readings)):
            raise InputError(
                f"This run has no item {name!r}. Give an id, or a path, a folder or a glob from the workspace. "
                "In a glob, * stays within a folder, and ** goes through all."
            )
        named.by_name[name] = found
        named.one_by_one.update(exact)
    return named


def outcomes_named(step: StepLedger, outcomes: Sequence[Outcome], name: str) -> list[Outcome]:
    """Of these outcomes, which need not have landed. There may be none."""
    if exact := [each for each in outcomes if name in (each.item.id, each.item.path)]:
        return exact
    if step.step_name and name.startswith(f"{step.step_name}:"):
        return outcomes_named(step, outcomes, name.partition(":")[2])
    # The id of an item that is not here must not pass for a folder that is.
    if numbers := {item.number for item in step.items.named(name)}:
        return [each for each in outcomes if each.item.number in numbers]
    own = [(path, each.item.number) for each in outcomes for path in (each.item.path, each.item.target) if path]
    changed = [(change.path, each.item.number) for each in outcomes for change in each.changes]
    ids = {each.item.number: each.item.id for each in outcomes if not each.item.path}
    found = _with_file(name, own, changed, Path(step.setup.root)) or _with_id_like(name, ids)
    return [each for each in outcomes if each.item.number in found]


def _first(found: Iterable[set[int]]) -> set[int]:
    return next(filter(None, found), set())


def _exactly(ledger: Ledger | StepLedger, name: str) -> set[int]:
    items = ledger.items.named(name)
    numbers = {item.number for item in items}
    return _through_renames(ledger, numbers) if items and items[0].path == name.removeprefix("./") else numbers


def _loosely(ledger: Ledger | StepLedger, name: str) -> set[int]:
    found = _with_file(name, ledger.items.own_files(), ledger.batches.changed_files(), Path(ledger.setup.root))
    return _through_renames(ledger, found) or _with_id_like(name, ledger.items.ids_without_path())


def _with_file(name: str, own: ItemFiles, changed: ItemFiles, root: Path) -> set[int]:
    """One file stands for its own items if it has any, and not for the others that also changed it."""
    paths = paths_named(name, {path for path, _ in (*own, *changed)}, root)
    owners = {number for path, number in own if path in paths}
    if owners and len(paths) == 1:
        return owners
    return owners | {number for path, number in changed if path in paths}


def _with_id_like(name: str, ids: Mapping[int, str]) -> set[int]:
    return set() if is_literal(name) else {number for number, each in ids.items() if matches(each, [name])}


def _through_renames(ledger: Ledger | StepLedger, numbers: set[int]) -> set[int]:
    """A file keeps its items when a step renames it."""
    if isinstance(ledger, StepLedger) or not (renames := Renames(ledger.batches)):
        return numbers
    names = {number: renames.name_now(old, batch) for number, old, batch in ledger.batches.files_in_place()}
    wanted = {names.get(number) for number in numbers}
    return numbers | {number for number, now in names.items() if now in wanted}
