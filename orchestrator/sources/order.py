"""`items.order` and `items.together`: which files wait for which, and which land as one."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.item import Item
from orchestrator.core.text import decode
from orchestrator.recipe.schema import Items
from orchestrator.sources.imports import PYTHON, SCRIPTS, Imports
from orchestrator.workspace import files
from orchestrator.workspace.tree import Tree

Graph = Mapping[str, list[str]]


def arranged(found: Iterable[Item], options: Items, tree: Tree) -> Iterator[Item]:
    """Sorts the items so that each group's are side by side, and come after all the items that they wait for."""
    items = {item.path or "": item for item in found}
    imported = _imported(items, options, tree) if options.order else {}
    unit_of = {path: _unit(path, options) for path in items}
    members, graph = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for path, unit in unit_of.items():
        members[unit].append(path)
        graph[unit] += [unit_of[other] for other in imported.get(path, ())]
    for units in cycles(graph):
        paths = sorted(path for unit in units for path in members[unit])
        # A folder is a group even with one file, since `for_each` may make several items of that.
        group = min(units) if len(paths) > 1 or options.for_each else None
        for path in paths:
            after = tuple(other for other in imported.get(path, ()) if unit_of[other] not in units)
            if group and (problem := items[path].problem) and not options.findings:
                raise InputError(f"{path} goes together with other files, and none can land without it, but {problem}.")
            yield replace(items[path], group=None if items[path].problem else group, after=after)


def _unit(path: str, options: Items) -> str:
    """Names what is ordered as a whole: the file itself, its folder, or all files."""
    if options.together is None:
        return path
    return f"{posixpath.dirname(path) or '.'}/" if options.together == "folder" else "all"


def _imported(items: Mapping[str, Item], options: Items, tree: Tree) -> dict[str, list[str]]:
    """For each item, the other items that it imports."""
    imports, found = Imports({*tree.files(), *(path for path, item in items.items() if not item.problem)}), {}
    for path in (path for path, item in items.items() if path.endswith(PYTHON + SCRIPTS) and not item.problem):
        with suppress(ItemError):  # The item fails with that reason when its turn comes.
            if content := files.read(tree.root / path):
                found[path] = sorted(imports.of(path, decode(content.data, options.encoding).text) & items.keys())
    return found


def cycles(graph: Graph) -> list[set[str]]:
    """The strongly connected components, by Kosaraju's algorithm. Each comes after all those that it points to."""
    backwards: dict[str, list[str]] = {node: [] for node in graph}
    for node, targets in graph.items():
        for target in targets:
            backwards[target].append(node)
    seen = set[str]()
    finished = [each for node in reversed(backwards) for each in _walk(backwards, node, seen)]
    seen.clear()
    return [component for node in reversed(finished) if (component := set(_walk(graph, node, seen)))]


def _walk(graph: Graph, start: str, seen: set[str]) -> Iterator[str]:
    """The new nodes that `start` leads to, each after those below it. Chains of imports are too long for recursion."""
    stack = [] if start in seen else [(start, iter(graph[start]))]
    seen.add(start)
    while stack:
        if (following := next((each for each in stack[-1][1] if each not in seen), None)) is None:
            yield stack.pop()[0]
        else:
            seen.add(following)
            stack.append((following, iter(graph[following])))
