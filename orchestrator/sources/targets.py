"""The file that each item writes, from the recipe's `target`."""

import itertools
import os
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.item import Item
from orchestrator.recipe.paths import TARGET_PLACEHOLDER, suffix
from orchestrator.recipe.problems import choices
from orchestrator.recipe.schema import Items
from orchestrator.sources.columns import find_column
from orchestrator.workspace.tree import Tree
from orchestrator.workspace.workspace import LONGEST_NAME


def combinations(items: Items) -> list[dict[str, str]]:
    """Each way to pick one value per `for_each` name. With no names, there is one empty combination."""
    return [dict(zip(items.for_each, values, strict=True)) for values in itertools.product(*items.for_each.values())]


def _file_names(path: str) -> dict[str, str]:
    folder, name = posixpath.split(path)
    stem, ending = posixpath.splitext(name)
    return {"path": path, "dir": folder or ".", "name": name, "stem": stem, "ext": ending[1:]}


def _fill(template: str, names: Mapping[str, str], is_file: bool) -> str:
    if is_file:
        # People write both `{stem}.{ext}` and `{stem}{ext}`. Either gives one dot, or none if there is no ending.
        template = re.sub(r"(?:\.|(?<=[}a-zA-Z0-9]))\{ext\}", ".{ext}" if names["ext"] else "", template)
    return TARGET_PLACEHOLDER.sub(lambda found: names.get(found[1], found[0]), template)


def target_ending(template: str, path: str) -> str:
    return suffix(_fill(template, _file_names(path), is_file=True))


def targets_among(items: Items, paths: list[str], tree: Tree) -> set[str]:
    """The paths that are the target of another path in the list, and so were written by an earlier run."""
    if not items.target:
        return set()
    if "{id}" in items.target:
        # Ids are not given out yet, so go by the shape of the name.
        pieces = TARGET_PLACEHOLDER.split(posixpath.normpath(items.target.replace("{dir}/", "{dir}")))
        shape = "".join(
            (r"\d+" if piece == "id" else ".*") if n % 2 else re.escape(piece) for n, piece in enumerate(pieces)
        )
        return set(filter(re.compile(shape).fullmatch, paths))
    targets = set()
    for path, values in itertools.product(paths, combinations(items)):
        target = tree.resolve(_fill(items.target, _file_names(path) | values, is_file=True))
        if target != path:
            targets.add(target)
    return {path for path in paths if path in targets}


class Targets:
    """Gives out targets, and refuses one that is taken or out of bounds."""

    def __init__(self, template: str, items: Items, tree: Tree) -> None:
        self._template = template
        self._placeholders = TARGET_PLACEHOLDER.findall(template)
        self._id_column = items.id
        self._tree = tree
        self._rows = tree.resolve(items.rows) if items.rows else None
        self._owners: dict[str, str] = {}

    def assign(self, item: Item) -> str:
        names = {name: self._value(name, item) for name in self._placeholders}
        written = _fill(self._template, names | _file_names(item.path) if item.path else names, bool(item.path))
        target = None if "\0" in written else self._tree.resolve(written)
        if fault := self._fault(item, written, target):
            raise InputError(f"items.target: the target of {item.name}, {written!r:.200}, {fault}")
        assert target is not None
        self._owners[target] = item.name
        return target

    def _fault(self, item: Item, written: str, target: str | None) -> str | None:
        if re.search(r"[\0\n\r]", written) or any(len(os.fsencode(n)) > LONGEST_NAME for n in written.split("/")):
            return "cannot be a file's name. Build it from a short value, such as {id}."
        if target is None:
            return "is outside the workspace. Make it a path inside."
        if written.split("/").count("..") > self._template.split("/").count(".."):
            return "climbs out of its folder with '..'. Mend the item, or use {id}."
        if self._tree.reserved(target):
            return "belongs to git or to a run. Choose another folder."
        if written.endswith("/") or os.path.isdir(self._tree.root / target):
            return "is a folder. End the target with a file's name."
        if target in (item.path, self._rows):
            return "is the item's own source. Choose another name, or remove target to edit files in place."
        if target in self._owners:
            return f"is also the target of {self._owners[target]}. Add a placeholder that tells them apart."
        return None

    def _value(self, name: str, item: Item) -> str:
        if name in item.values:
            return item.values[name]
        row: dict[str, Any] = item.row or {}
        column = find_column(self._id_column if name == "id" and self._id_column else name, row)
        if column is not None:
            if row[column] is None or not str(row[column]).strip():
                raise InputError(f"items.target: {item.name} has no value for {{{name}}}. Fill it in, or use {{id}}.")
            return str(row[column]).strip()
        if item.row is not None and name != "id":
            known = [*row, *item.values, "id"]
            raise InputError(f"items.target: {item.name} has no column '{name}'. {choices(name, known)}")
        return item.id if name == "id" else item.text or ""
