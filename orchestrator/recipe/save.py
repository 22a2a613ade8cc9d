"""Writes a plan into its recipe, so that the recipe needs no planner."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from orchestrator.core.errors import InputError
from orchestrator.recipe import params
from orchestrator.recipe.json_values import as_number
from orchestrator.recipe.load import parse_recipe, plain_text
from orchestrator.recipe.nodes import Node, Scalar, Table, parse_nodes
from orchestrator.recipe.nodes import Sequence as ListNode
from orchestrator.recipe.problems import Problems
from orchestrator.recipe.schema import Example

_NAME = "the saved plan"
# A recipe with neither a script nor instructions would be planned again.
_NO_INSTRUCTIONS = "Do the task as it is stated."


class _Unquoted(str):
    """Text that the user wrote without quotes, whose type the loader decides."""


def planned_recipe(
    source_text: str,
    *,
    settings: Mapping[str, str],
    strategy: str,
    script: str | None,
    instructions: str | None,
    context: Sequence[str],
    examples: Sequence[Example],
    batch_size: int | None,
    disputed: Sequence[str] = (),
) -> str:
    """The recipe's own context and examples stay; those given here follow, unless they are there already."""
    source = plain_text(source_text)
    recipe = parse_recipe(source, _NAME, settings)
    own = _as_written(_root(source))
    script = None if strategy == "agent" else script or None
    instructions = None if strategy == "script" else instructions or (None if script else _NO_INSTRUCTIONS)

    changes: dict[str, Any] = {"strategy": strategy}
    if recipe.procedure:
        changes["procedure"] = None
    if strategy == "hybrid" and recipe.distil is None:
        changes["distil"] = False
    if script and list(disputed) != recipe.disputed:
        changes["disputed"] = [params.escape(label, recipe.params) for label in disputed]
    if settings:
        changes["params"] = own["params"] | dict(settings)
    if added := [params.escape(path, recipe.params) for path in dict.fromkeys(context) if path not in recipe.context]:
        changes["context"] = (_listed(own["context"]) if recipe.context else []) + added
    if new := [example.model_dump(exclude_none=True) for example in examples if example not in recipe.examples]:
        changes["examples"] = (_listed(own["examples"]) if recipe.examples else []) + new
    if batch_size not in (None, recipe.batch.size):
        changes["batch"] = (own["batch"] if isinstance(own.get("batch"), dict) else {}) | {"size": batch_size}
    for key, text in (("instructions", instructions), ("script", script)):
        if text != getattr(recipe, key):
            changes[key] = text and params.escape(text, recipe.params)

    # Written afresh it is sure to be right; edited in place it keeps the comments. The edit wins if both agree.
    afresh = _dump({key: value for key, value in (own | changes).items() if value is not None})
    wanted = parse_recipe(afresh, _NAME, {})
    try:
        edited = source
        for key, value in changes.items():
            edited = _set(edited, key, value)
        return edited if parse_recipe(edited, _NAME, {}) == wanted else afresh
    except InputError:
        return afresh


def _root(text: str) -> Table:
    root = parse_nodes(text, Problems(_NAME))
    if not isinstance(root, Table):
        raise InputError(f"{_NAME} is not a recipe.")
    return root


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_written(node: Node) -> Any:
    if isinstance(node, Table):
        return {key: _as_written(value) for key, value in node.values.items()}
    if isinstance(node, ListNode):
        return [_as_written(entry) for entry in node.entries]
    assert isinstance(node, Scalar)
    return node.text if node.style else _Unquoted(node.text)


def _set(text: str, key: str, value: Any) -> str:
    """The text with one top-level key replaced, added or (for None) removed."""
    root = _root(text)
    written = "" if value is None else _dump({key: value})
    if key not in root.values:
        return text.removesuffix("\n") + "\n" + written
    node = root.values[key]
    if isinstance(node, Table) and isinstance(value, dict) and node.values.keys() == value.keys():
        return _set_scalars(text, node, value)
    end = len(text[: node.end].rstrip("\n"))
    rest_of_line, _, below = text[end:].partition("\n")
    first, newline, others = written.partition("\n")
    return text[: root.keys[key].start] + first + rest_of_line + newline + others + below


def _set_scalars(text: str, table: Table, values: dict[str, Any]) -> str:
    for name, node in sorted(table.values.items(), key=lambda pair: -pair[1].start):
        if values[name] != _as_written(node):
            written = _dump([values[name]], flow=True).strip()[1:-1]
            text = text[: node.start] + (" " if node.start == node.end else "") + written + text[node.end :]
    return text


def _dump(data: Any, flow: bool = False) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

        def choose_scalar_style(self) -> Any:
            # PyYAML gives up on `|` for a tab or a space at a line's end, though a block holds both.
            event: Any = self.event
            if event.style == "|" and not self.flow_level and not self.simple_key_context:
                return "|"
            return super().choose_scalar_style()

    Dumper.add_representer(str, _represent_text)
    Dumper.add_representer(float, lambda dumper, number: _represent_unquoted(dumper, _Unquoted(number)))
    Dumper.add_representer(_Unquoted, _represent_unquoted)
    text = yaml.dump(data, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=2**30, default_flow_style=flow)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    style: str | None
    if re.search("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", text):
        style = '"'
    elif "\n" in text:
        style = "|" if text.strip() else '"'
    else:
        style = "'" if as_number(text) is not None or text.lower() in ("true", "false") else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _represent_unquoted(dumper: yaml.SafeDumper, text: _Unquoted) -> yaml.Node:
    if "\n" in text:
        return _represent_text(dumper, str(text))
    # Under the tag that YAML itself would give it, it is written with neither tag nor quotes.
    tag = dumper.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return dumper.represent_scalar(tag, str(text))
