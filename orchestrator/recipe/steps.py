"""Splits a recipe with `steps` into one mapping for each step, with the top-level keys filled in as defaults."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.core.frozen import frozen
from orchestrator.recipe.nodes import ListNode, MappingNode, Node, ScalarNode, is_null
from orchestrator.recipe.paths import STREAM, folded_path, is_stream
from orchestrator.recipe.problems import Problems
from orchestrator.recipe.schema import SOURCES, SOURCES_OF_KEY, Recipe

STEP_NAME = re.compile(r"[\w-]{1,40}")
MOST_STEPS = 100
RUN_KEYS = ("version", "params", "prices")
RUN_BUDGET = ("usd", "tokens")
_MERGED = ("items", "models", "batch", "budget", "script_limits")
_EDITING_KEYS = ("target", "order", "together")
_HOW = "Start each step with '- name: NAME', and put its keys below that."


@frozen
class StepNode:
    name: str
    merged: MappingNode
    inherited: frozenset[str]
    """The keys that come from the defaults. Those under `items` are listed as in `items.target`."""
    problems: Problems


def split_steps(steps: Node, defaults: MappingNode, problems: Problems) -> Iterator[StepNode]:
    if not isinstance(steps, ListNode) or not steps.entries:
        cause = "is empty" if isinstance(steps, ListNode) or is_null(steps) else "is not a list"
        problems.at(("steps",), f"{cause}. {_HOW}", steps.line)
        return
    if len(steps.entries) > MOST_STEPS:
        problems.at(("steps",), f"has more than {MOST_STEPS} steps. Split the recipe.", steps.line)
        return
    taken: dict[str, int] = {}
    for index, step in enumerate(steps.entries):
        if not isinstance(step, MappingNode):
            problems.at(("steps", index), f"is not a set of 'key: value' lines. {_HOW}", step.line)
            continue
        name = _name(step, index, taken, problems)
        within = problems.for_step(f"'{name}'" if name else str(index + 1))
        own = _without_run_keys(step.without("name"), within)
        yield StepNode(name, _merge(defaults, own), _inherited(defaults, own), within)


def _name(step: MappingNode, index: int, taken: dict[str, int], problems: Problems) -> str:
    """Returns the step's name, or "" if it has no usable one."""
    node, place = step.values.get("name"), ("steps", index, "name")
    if node is None or is_null(node):
        problems.at(place, "is missing. Give the step a short name, as in 'name: convert'.", step.line)
    elif not isinstance(node, ScalarNode) or not STEP_NAME.fullmatch(node.text):
        problems.at(place, "a name takes at most 40 letters, digits, '_' and '-'. Rename it.", node.line)
    elif first := taken.get(node.text.casefold()):
        problems.at(place, f"'{node.text}' already names the step on line {first}. Rename one of the two.", node.line)
    else:
        taken[node.text.casefold()] = node.line
        return node.text
    return ""


def _without_run_keys(step: MappingNode, problems: Problems) -> MappingNode:
    move = "holds for the whole run, not for one step. Move it to the top level."
    for key in step.values.keys() & RUN_KEYS:
        problems.at((key,), move, step.keys[key].line)
    if "steps" in step.values:
        problems.at(("steps",), "cannot be nested. List these in the top-level steps.", step.keys["steps"].line)
    step = step.without("steps", *RUN_KEYS)
    if isinstance(budget := step.values.get("budget"), MappingNode):
        for key in budget.values.keys() & RUN_BUDGET:
            problems.at(("budget", key), move, budget.keys[key].line)
        step.values["budget"] = budget.without(*RUN_BUDGET)
    return step


def _merge(defaults: MappingNode, step: MappingNode) -> MappingNode:
    """A null that the step writes over a default stays in the result, where it counts as a key left out."""
    merged = _overlay(defaults, step)
    for key in _MERGED:
        default, own = defaults.values.get(key), step.values.get(key)
        if not isinstance(default, MappingNode) or own is None:
            continue
        if isinstance(own, MappingNode):
            merged.values[key] = _overlay(_default_items(default, own) if key == "items" else default, own)
        elif key == "budget" and is_null(own):  # A step cannot lift the run's caps.
            merged.values[key] = default.without(*(default.values.keys() - RUN_BUDGET))
    return merged


def _overlay(below: MappingNode, above: MappingNode) -> MappingNode:
    return replace(above, values=below.values | above.values, keys=below.keys | above.keys)


def _default_items(default: MappingNode, own: MappingNode) -> MappingNode:
    """The default keys under `items` that a step takes. With a source of its own, it drops those of another source."""
    if (source := _source_in(own)) is None:
        return default
    if _source_in(default):
        default = default.without(*(default.values.keys() - {"exclude"}))
    return default.without(*(key for key, sources in SOURCES_OF_KEY.items() if source not in sources))


def _source_in(items: MappingNode) -> str | None:
    return next((key for key, value in items.values.items() if key in SOURCES and not is_null(value)), None)


def _inherited(defaults: MappingNode, step: MappingNode) -> frozenset[str]:
    keys = defaults.values.keys() - step.values.keys()
    items = step.values.get("items")
    keys |= {f"items.{key}" for key in _EDITING_KEYS if not (isinstance(items, MappingNode) and key in items.values)}
    return frozenset(keys)


def drop_unfit_defaults(data: dict[str, Any], inherited: Collection[str]) -> None:
    """Leaves out each default that the step's own keys, or its kind of job, rule out."""
    own = {key: value for key, value in data.items() if key not in inherited}
    has_output, default_strategy = "output" in data, data.get("strategy")
    unfit = {
        "verify": has_output,
        "writable": has_output,
        "agreement": not has_output,
        "student": not has_output or "group_by" in (data.get("items") or {}),
        "command": has_output or own.get("strategy") in ("agent", "script") or "procedure" in own,
        "tools": has_output or own.get("strategy") == "script",
        "script": own.get("strategy") == "agent" or "procedure" in own,
        "instructions": own.get("strategy") == "script" or "procedure" in own,
        "procedure": "script" in own or "instructions" in own or "command" in own,
        "strategy": (default_strategy == "agent" and "script" in own)
        or (default_strategy == "script" and ("instructions" in own or "tools" in own))
        or (default_strategy in ("agent", "script") and "command" in own),
    }
    for key, ruled_out in unfit.items():
        if ruled_out and key in inherited:
            data.pop(key, None)
    if has_output and data.get("items"):
        for key in _EDITING_KEYS:
            if f"items.{key}" in inherited:
                data["items"].pop(key, None)
    if "examples" in inherited and "examples" in data:
        other_kind = "after" if has_output else "result"
        data["examples"] = [example for example in data["examples"] if other_kind not in (example or {})]


def check_outputs(steps: Sequence[tuple[Recipe, Problems]]) -> None:
    """A step's output file must not replace what an earlier step wrote, or the rows that one read."""
    uses: dict[str, str] = {}
    for recipe, problems in steps:
        rows, path = recipe.items.rows, recipe.output.path if recipe.output else None
        read = rows and ("standard input" if rows == STREAM else folded_path(rows))
        written = path and ("standard output" if is_stream(path) else folded_path(path))
        if written and (use := uses.get(written)):
            problems.at(("output", "path"), f"'{path}' is {use}. Give this step a file of its own.")
        if rows == STREAM and (use := uses.get(read or "")):
            problems.at(
                ("items", "rows"), f"'-' is {use}, and can be read once. Take that step's rows with items.from."
            )
        if read:
            uses.setdefault(read, f"the input of step {problems.step}")
        if written:
            uses.setdefault(written, f"the output of step {problems.step} too")
