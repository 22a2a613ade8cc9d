"""Lists a recipe's items."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.core.encodings import SET_ENCODING
from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.item import Item
from orchestrator.core.text import LARGEST_FILE, decode
from orchestrator.recipe.problems import choices
from orchestrator.recipe.schema import Items, Recipe
from orchestrator.sources.columns import find_column
from orchestrator.sources.files import FileFinder, printable
from orchestrator.sources.inspection import file_encoding
from orchestrator.sources.rows import read_rows
from orchestrator.sources.rows_file import Row
from orchestrator.sources.targets import Targets, combinations
from orchestrator.workspace.globs import fits_locale, matches
from orchestrator.workspace.tree import Tree


class NoItems(InputError):
    """The recipe is sound, but there is nothing to work on."""


def list_items(
    recipe: Recipe, root: Path, *, command_output: bytes | None = None, notice: Callable[[str], None]
) -> Iterator[Item]:
    """An `InputError` can come at any point, so read to the end before starting work."""
    items, tree = recipe.items, Tree(root)
    targets = Targets(items.target, items, tree) if items.target else None
    if recipe.output:
        _check_output(recipe.output.path, items, tree)
    _tell_of_context(recipe, tree, notice)
    each = combinations(items)
    number = 0
    for source in _sources(recipe, tree, command_output, notice):
        for values in each:
            number += 1
            item_id = ":".join([source.id, *map(_id_part, values.values())]) if source.id else str(number)
            item = Item(number, item_id, source.path, source.row, source.text, dict(values), None, source.problem)
            yield replace(item, target=targets.assign(item)) if targets and not item.problem else item


def _tell_of_context(recipe: Recipe, tree: Tree, notice: Callable[[str], None]) -> None:
    """Every request holds these files, so garbled text in one would reach every item."""
    paths = [name for name in recipe.context if fits_locale(name) and (tree.root / name).is_file()]
    if globs := [name for name in recipe.context if name not in paths]:
        paths += [path for path in tree.files() if matches(path, globs) and (tree.root / path).is_file()]
    for path in dict.fromkeys(paths):
        # A file that cannot be used at all is refused when the plan is made.
        with suppress(OSError, ItemError), open(tree.root / path, "rb") as file:
            if len(data := file.read(LARGEST_FILE + 1)) <= LARGEST_FILE and decode(data, file_encoding(recipe)).assumed:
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


def _sources(recipe: Recipe, tree: Tree, command_output: bytes | None, notice: Callable[[str], None]) -> Iterator[Item]:
    """Items as yet without numbers, and with an id only if a column gives one."""
    items = recipe.items
    if items.rows is not None:
        yield from _rows(items, items.rows, tree, notice)
    elif items.entries is not None:
        yield from (Item(0, "", text=entry) for entry in items.entries)
    else:
        finder, found = FileFinder(recipe, tree.root, notice), False
        for file in finder.find(command_output):
            found = True
            yield Item(0, "", path=file.path, problem=file.problem)
        if not found:
            raise NoItems(finder.why_none())


def _rows(items: Items, name: str, tree: Tree, notice: Callable[[str], None]) -> Iterator[Item]:
    if tree.resolve(name) is None:
        raise InputError(f"items.rows: {name} is a link that leaves the workspace. Copy the file in, or see --root.")
    id_lines: dict[str, int] = {}
    # JSON rows need not all have the same keys, so a column is missing only if no row has it.
    unseen = list(items.columns or [])
    first: Row | None = None
    for row in read_rows(tree.root / name, name, items, notice):
        first = first or row
        unseen = [column for column in unseen if find_column(column, row.values) is None]
        if clash := next((key for key in items.for_each if key in row.values), None):
            raise InputError(f"items.for_each: '{clash}' is also a column of {name}. Choose another name.")
        yield Item(0, _row_id(row, items.id, name, id_lines) if items.id else "", row=row.values)
    if first is None:
        raise NoItems(f"No items: {name} has no rows of data.")
    if unseen:
        raise InputError(f"items.columns: {name} has no column '{unseen[0]}'. {choices(unseen[0], first.values)}")


def _row_id(row: Row, wanted: str, name: str, lines: dict[str, int]) -> str:
    column = find_column(wanted, row.values)
    if column is None:
        raise InputError(f"{name}:{row.line}: no column '{wanted}' for items.id. {choices(wanted, row.values)}")
    value = row.values[column]
    text = "" if value is None or isinstance(value, list | dict) else str(value).strip()
    fix = "or remove items.id to have the rows numbered"
    if not text:
        raise InputError(f"{name}:{row.line}: the id column '{column}' is empty or not one value. Fill it in, {fix}.")
    if text in lines:
        raise InputError(f"{name}:{row.line}: the id '{text}' is also on line {lines[text]}. Make it unique, {fix}.")
    lines[text] = row.line
    return text
