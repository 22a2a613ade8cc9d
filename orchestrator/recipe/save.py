"""Writes a plan into its recipe, so that the recipe needs no planner."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import yaml

from orchestrator.core.errors import InputError
from orchestrator.recipe import params
from orchestrator.recipe.json_values import as_number
from orchestrator.recipe.load import normalized, parse_steps
from orchestrator.recipe.nodes import ListNode, MappingNode, Node, ScalarNode, parse_nodes
from orchestrator.recipe.problems import Problems
from orchestrator.recipe.schema import Example

_NAME = "the saved plan"
# A recipe with neither a script nor instructions would be planned again.
_NO_INSTRUCTIONS = "Do the task as it is stated."


class _Unquoted(str):
    """Text that the user wrote without quotes, whose type the loader decides."""


class _Edit(NamedTuple):
    """Sets one key in the step with this index, or else at the top level. A value of None removes the key."""

    step: int | None
    key: str
    value: Any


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
    step: str | None = None,
    html_as_text: bool = False,
) -> str:
    """The recipe's own context and examples stay; those given here follow, unless they are there already."""
    source = normalized(source_text)
    index, recipe = next(pair for pair in enumerate(parse_steps(source, _NAME, settings)) if pair[1].name == step)
    top = _as_written(_root(source))
    own, defaults = (top, {}) if step is None else (top["steps"][index], top)
    if recipe.tools and strategy == "script":
        strategy = "hybrid"  # Only a sub-agent can use them.
    script = None if strategy == "agent" else script or None
    instructions = (
        None if strategy == "script" else instructions or (None if script or recipe.command else _NO_INSTRUCTIONS)
    )

    changes: dict[str, Any] = {"strategy": strategy}
    if recipe.procedure:
        changes["procedure"] = None
    if strategy == "hybrid" and recipe.distil is None:
        changes["distil"] = False
    if script and list(disputed) != recipe.disputed:
        changes["disputed"] = [params.escape(label, recipe.params) for label in disputed]
    if added := [params.escape(path, recipe.params) for path in dict.fromkeys(context) if path not in recipe.context]:
        changes["context"] = (_listed((defaults | own)["context"]) if recipe.context else []) + added
    if new := [example.model_dump(exclude_none=True) for example in examples if example not in recipe.examples]:
        inherited = [example.model_dump(exclude_none=True) for example in recipe.examples]
        changes["examples"] = (_listed(own.get("examples", inherited)) if recipe.examples else []) + new
    if html_as_text:
        changes["items"] = own.get("items", {}) | {"html": "text"}
    if batch_size not in (None, recipe.batch.size):
        changes["batch"] = (own["batch"] if isinstance(own.get("batch"), dict) else {}) | {"size": batch_size}
    for key, text in (("instructions", instructions), ("script", script)):
        if text != getattr(recipe, key) or (text is None and key in defaults):
            changes[key] = text and params.escape(text, recipe.params)
    # Only a null keeps a default out of a step.
    changes |= {key: _Unquoted("null") for key, value in changes.items() if value is None and key in defaults}

    edits = [_Edit(None if step is None else index, key, value) for key, value in changes.items()]
    if settings:
        edits.append(_Edit(None, "params", top["params"] | dict(settings)))
    return _edited(source, edits)


def _edited(source: str, edits: list[_Edit]) -> str:
    """An edit in place keeps the comments. It is used if it means the same as the recipe written afresh."""
    top = _as_written(_root(source))
    for edit in edits:
        mapping = top if edit.step is None else top["steps"][edit.step]
        mapping[edit.key] = edit.value
        if edit.value is None:
            del mapping[edit.key]
    afresh = _dump(top)
    wanted = parse_steps(afresh, _NAME, {})
    try:
        edited = reduce(_apply, edits, source)
        return edited if parse_steps(edited, _NAME, {}) == wanted else afresh
    except InputError:
        return afresh


def _root(text: str) -> MappingNode:
    root = parse_nodes(text, Problems(_NAME))
    if not isinstance(root, MappingNode):
        raise InputError(f"{_NAME} is not a recipe.")
    return root


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_written(node: Node) -> Any:
    if isinstance(node, MappingNode):
        return {key: _as_written(value) for key, value in node.values.items()}
    if isinstance(node, ListNode):
        return [_as_written(entry) for entry in node.entries]
    assert isinstance(node, ScalarNode)
    return node.text if node.style else _Unquoted(node.text)


def _apply(text: str, edit: _Edit) -> str:
    mapping = _mapping_of(text, edit.step)
    indent = " " * (mapping.start - text.rfind("\n", 0, mapping.start) - 1)
    written = "" if edit.value is None else _dump({edit.key: edit.value})
    written = textwrap.indent(written, indent, lambda line: line != "\n")
    node = mapping.values.get(edit.key)
    if isinstance(node, MappingNode) and isinstance(edit.value, dict) and node.values.keys() == edit.value.keys():
        return _set_scalars(text, node, edit.value)
    if node is None and edit.step is None:
        return text.removesuffix("\n") + "\n" + written
    end = len(text[: (node or mapping).end].rstrip("\n"))
    rest_of_line, _, below = text[end:].partition("\n")
    if node is None:
        return text[:end] + rest_of_line + "\n" + written + below
    above = text[: mapping.keys[edit.key].start]
    if not written:  # A step's dash may stand before the key, and then keeps its line.
        return above.rstrip(" ") + ("\n" if above.endswith("- ") else "") + below
    first, newline, others = written.removeprefix(indent).partition("\n")
    return above + first + rest_of_line + newline + others + below


def _mapping_of(text: str, step: int | None) -> MappingNode:
    node: Node | None = _root(text)
    if step is not None:
        steps = _root(text).values.get("steps")
        node = steps.entries[step] if isinstance(steps, ListNode) and step < len(steps.entries) else None
    if not isinstance(node, MappingNode):
        raise InputError(f"{_NAME} has lost a step.")
    return node


def _set_scalars(text: str, table: MappingNode, values: dict[str, Any]) -> str:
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
