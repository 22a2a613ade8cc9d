"""YAML as a tree of values that keep their spelling and their place. What type each has is decided later."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import yaml

from orchestrator.recipe.problems import Problems
from orchestrator.recipe.syntax import QUOTE_IT, Loader, explain

DEEPEST = 40
MOST_VALUES = 100_000
MOST_CHARACTERS = 4 * 2**20
_HASH_WORD = re.compile(r" (#[^\s#]\S*)")


@dataclass(slots=True, kw_only=True)
class Node:
    line: int
    start: int
    end: int
    # These three count an alias as the copy that it stands for.
    count: int = 1
    characters: int = 0
    depth: int = 0


@dataclass(slots=True, kw_only=True)
class ScalarNode(Node):
    text: str
    style: str = ""
    """The quote or block sign that it was written with."""
    cut_off: str = ""
    """A word such as `#12` that follows it, which YAML takes for a comment."""


@dataclass(slots=True, kw_only=True)
class ListNode(Node):
    entries: list[Node] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class MappingNode(Node):
    values: dict[str, Node] = field(default_factory=dict)
    keys: dict[str, ScalarNode] = field(default_factory=dict)

    def without(self, *keys: str) -> "MappingNode":
        return replace(self, values={key: value for key, value in self.values.items() if key not in keys})


def is_null(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style and node.text in ("", "~", "null", "Null", "NULL")


def parse_nodes(text: str, problems: Problems) -> Node | None:
    """Returns the document's root, or None if there is none. Raises `InputError` for what cannot be read past."""
    try:
        return _Builder(text, problems).document()
    except yaml.YAMLError as error:
        problems.at_line(*explain(error, text))
        raise problems.error() from None


class _Builder:
    def __init__(self, text: str, problems: Problems) -> None:
        self._text = text
        self._problems = problems
        self._events: Iterator[Any] = yaml.parse(text, Loader)
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node | None:
        root = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if is_null(node):
                    continue
                if root is not None:
                    self._stop(_line(event), "a second document starts here. Remove '---', or use one file per recipe.")
                root = node
        return root

    def _stop(self, line: int, message: str) -> NoReturn:
        self._problems.at_line(line, message)
        raise self._problems.error()

    def _node(self, event: Any, depth: int) -> Node:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._stop(_line(event), f"'*{event.anchor}' names no anchor that ends before it. {QUOTE_IT}")
            return self._anchors[event.anchor]
        if depth > DEEPEST:
            self._too_deep(_line(event))
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            # Left alone, `check: ! grep ...` would lose its `!` and test the opposite.
            self._problems.at_line(_line(event), f"YAML takes a leading '!' for a tag and drops it. {QUOTE_IT}")
        node = self._scalar(event) if isinstance(event, yaml.ScalarEvent) else self._collection(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _too_deep(self, line: int) -> NoReturn:
        self._stop(line, f"values are nested more than {DEEPEST} deep. Flatten them.")

    def _scalar(self, event: Any) -> ScalarNode:
        text, end = event.value, event.end_mark.index
        try:
            # JSON writes an emoji as two escapes, which PyYAML leaves apart.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            self._stop(_line(event), "a \\u escape here is half of a character. Type the character itself.")
        style = event.style or ("!" if event.tag else "")
        cut = None if style else _HASH_WORD.match(self._text, end)
        return ScalarNode(
            line=_line(event),
            start=event.start_mark.index,
            end=end,
            characters=len(text),
            text=text,
            style=style,
            cut_off=cut[1] if cut else "",
        )

    def _collection(self, opening: Any, depth: int) -> Node:
        start, end = opening.start_mark.index, opening.end_mark.index
        kind = MappingNode if isinstance(opening, yaml.MappingStartEvent) else ListNode
        node = kind(line=_line(opening), start=start, end=end)
        children = []
        for event in self._events:
            if _closes(event):
                break
            child = self._node(event, depth + 1)
            children.append(child)
            node.end = max(node.end, child.end, event.end_mark.index)
            self._weigh(node, child, _line(event))
        if opening.flow_style:
            node.end = event.end_mark.index
        if isinstance(node, MappingNode):
            self._pair(node, children)
        else:
            node.entries = children
        return node

    def _weigh(self, node: Node, child: Node, line: int) -> None:
        node.count += child.count
        node.characters += child.characters
        node.depth = max(node.depth, child.depth + 1)
        if node.depth > DEEPEST:
            self._too_deep(line)
        if node.count > MOST_VALUES or node.characters > MOST_CHARACTERS:
            self._stop(
                line,
                f"with its aliases written out, the recipe holds more than {MOST_VALUES:,} values or "
                f"{MOST_CHARACTERS // 2**20} MiB of text. Use fewer aliases, and move data to a file for items.rows.",
            )

    def _pair(self, table: MappingNode, children: list[Node]) -> None:
        merged: list[Node] = []
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, ScalarNode):
                self._stop(key.line, f"YAML reads the brackets here as structure, not as text. {QUOTE_IT}")
            if key.text == "<<" and not key.style:
                merged += value.entries if isinstance(value, ListNode) else [value]
            elif first := table.keys.get(key.text):
                message = f"duplicate key '{key.text}': it is already on line {first.line}. Keep one of the two."
                self._problems.at_line(key.line, message)
            else:
                table.keys[key.text], table.values[key.text] = key, value
        for other in merged:
            if not isinstance(other, MappingNode):
                self._stop(other.line, "'<<' merges keys, but this value has none. Give it an alias of a mapping.")
            for name in other.values:
                table.keys.setdefault(name, other.keys[name])
                table.values.setdefault(name, other.values[name])


def _closes(event: Any) -> bool:
    return isinstance(event, yaml.CollectionEndEvent)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
