"""Lists a step's items: finds its source, and gives what that yields numbers, ids and targets."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.core.encodings import SET_ENCODING
from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.item import Item
from orchestrator.core.protocols import Source
from orchestrator.core.text import LARGEST_FILE, decode
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.scope import within_step
from orchestrator.process.shell import CommandResult
from orchestrator.recipe.paths import is_stream
from orchestrator.recipe.schema import Items, Recipe
from orchestrator.sources.aggregates import AggregateSource
from orchestrator.sources.documents.formats import HEAD, type_of
from orchestrator.sources.files import FileSource, file_encoding, printable
from orchestrator.sources.findings import FindingSource
from orchestrator.sources.order import arranged
from orchestrator.sources.results import ResultSource
from orchestrator.sources.rows import RowSource
from orchestrator.sources.source import BaseSource, ListSource, SourceSettings
from orchestrator.sources.targets import Targets, combinations
from orchestrator.workspace.globs import fits_locale, matches
from orchestrator.workspace.tree import Tree
from orchestrator.workspace.workspace import Workspace

SOURCES: dict[str, type[BaseSource]] = {
    "file": FileSource,
    "finding": FindingSource,
    "row": RowSource,
    "result": ResultSource,
    "aggregate": AggregateSource,
    "entry": ListSource,
}
"""By `Items.kind`. To everything else, findings are files and an earlier step's results are rows."""


def source_for(
    recipe: Recipe,
    workspace: Workspace,
    settings: SourceSettings,
    notice: Callable[[str], None],
    command_result: CommandResult | None = None,
    step: StepLedger | None = None,
) -> Source:
    items = recipe.items
    kind = "finding" if items.findings else "result" if items.from_step and items.kind == "row" else items.kind
    return SOURCES[kind](recipe, workspace, settings, notice, command_result, step)


def list_items(
    recipe: Recipe, root: Path, *, command_output: bytes | None = None, notice: Callable[[str], None]
) -> Iterator[Item]:
    """What a new run would list. An `InputError` can come at any point, so read to the end before starting work."""
    workspace = Workspace(root)
    source = source_for(recipe, workspace, SourceSettings(), notice, CommandResult(True, 0, "", command_output or b""))
    return map(Numbering(recipe, workspace.tree).complete, find_items(source, recipe, workspace.tree, notice))


def find_items(source: Source, recipe: Recipe, tree: Tree, notice: Callable[[str], None]) -> Iterator[Item]:
    """Each of the source's items with each combination of `for_each` values. They have no numbers or targets yet."""
    if recipe.output and not is_stream(recipe.output.path):
        _check_output(recipe.output.path, recipe.items, tree)
    _tell_of_context(recipe, tree, notice)
    found = arranged(source.items(), recipe.items, tree) if recipe.items.is_arranged else source.items()
    if not recipe.items.for_each:
        yield from found
        return
    each = combinations(recipe.items)
    for item in found:
        for values in each:
            item_id = item.id and ":".join([item.id, *map(_id_part, values.values())])
            yield replace(item, id=item_id, values=dict(values))


class Numbering:
    """Gives the items of one listing their numbers, ids and targets."""

    def __init__(self, recipe: Recipe, tree: Tree, last_number: int = 0) -> None:
        self._targets = Targets(recipe.items.target, recipe.items, tree) if recipe.items.target else None
        self._last_number = last_number

    def next_number(self) -> int:
        self._last_number += 1
        return self._last_number

    def complete(self, found: Item, known: Item | None = None) -> Item:
        """`known` is the item that had its key at an earlier listing."""
        number = known.number if known else self.next_number()
        item_id = found.id or (known.id if known else str(within_step(number)))
        item = replace(found, number=number, id=item_id)
        return replace(item, target=self._targets.assign(item)) if self._targets and not item.problem else item


def _tell_of_context(recipe: Recipe, tree: Tree, notice: Callable[[str], None]) -> None:
    """Every request holds these files, so garbled text in one would reach every item."""
    paths = [name for name in recipe.context if fits_locale(name) and (tree.root / name).is_file()]
    if globs := [name for name in recipe.context if name not in paths]:
        paths += [path for path in tree.files() if matches(path, globs) and (tree.root / path).is_file()]
    for path in dict.fromkeys(paths):
        # A file that cannot be used at all is refused when the plan is made.
        with suppress(OSError, ItemError), open(tree.root / path, "rb") as file:
            is_text = len(data := file.read(LARGEST_FILE + 1)) <= LARGEST_FILE and not type_of(path, data[:HEAD])
            if is_text and decode(data, file_encoding(recipe)).assumed:
                fix = SET_ENCODING if recipe.items.kind == "file" else "If that is wrong, save it as UTF-8."
                notice(f"context: {printable(path)} is not UTF-8 and is read as Windows-1252. {fix}")


def _id_part(value: str) -> str:
    """With no colon left in the values, two different items cannot join to one id."""
    return value.replace("%", "%25").replace(":", "%3A")


def _check_output(path: str, items: Items, tree: Tree) -> None:
    real = tree.resolve(path)
    if real is None or tree.reserved(real):
        raise InputError(f"output.path: {path} leads outside the workspace, or into git or a run. Choose another.")
    if (tree.root / real).is_dir():
        raise InputError(f"output.path: {path} is a folder. Name a file.")
    if items.rows and real == tree.resolve(items.rows):
        raise InputError(f"output.path: {path} is the same file as {items.rows}. Choose another name.")
