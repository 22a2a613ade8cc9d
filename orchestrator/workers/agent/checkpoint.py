"""Builds the checkpoint that every batch starts from. It holds no run name, time or counter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from orchestrator.core.markup import as_json, element
from orchestrator.core.plan import Plan
from orchestrator.core.text import split_lines
from orchestrator.models.conversation import Checkpoint, Json, Tool, Turn
from orchestrator.recipe.schema import Example, Recipe
from orchestrator.workers.agent.answer_format import answer_schema, system_text


def build_checkpoint(recipe: Recipe, plan: Plan, tools: Sequence[Tool], start: Checkpoint | None = None) -> Checkpoint:
    """`start` is a conversation of the caller's own to go on from."""
    sections = briefing(recipe, plan.context)
    if plan.instructions and plan.instructions.strip() != recipe.task.strip():
        sections.append(element("instructions", plan.instructions.strip()))
    turns: list[Turn] = []
    for number, example in enumerate([*recipe.examples, *map(Example.model_validate, plan.examples)], 1):
        name = f"example {number}"
        sections.append(element("example", example_input(example), {"id": name}))
        answer = as_json({"items": [{"id": name, **_outcome(example, recipe)}]})
        if tools:
            sections.append(f"The answer to that: {answer}")
        else:
            # A model too small for tools copies an example in the text, but follows one that is acted out.
            turns += [Turn("user", "\n\n".join(sections)), Turn("assistant", answer)]
            sections = []
    turns += [Turn("user", "\n\n".join(sections))] * bool(sections)
    system = system_text(recipe, bool(tools))
    if start:
        # Thinking is signed over the system text and tools that it came under, so it cannot come along.
        system, turns = f"{start.system}\n\n{system}".strip(), [*(replace(t, native=None) for t in start.turns), *turns]
    return Checkpoint(system, tuple(turns), tuple(tools), answer_schema(recipe))


def example_input(example: Example) -> str:
    given = example.before if example.input is None else example.input
    return given if isinstance(given, str) else as_json(given)


def _outcome(example: Example, recipe: Recipe) -> Json:
    if example.result is not None:
        return {"result": example.result}
    if recipe.items.target or recipe.items.kind != "file":
        return {"files": [{"path": "...", "text": example.after}]}
    return {"edits": _edits(example.before or "", example.after or "")}


def _edits(before: str, after: str) -> list[Json]:
    old, new = split_lines(before), split_lines(after)
    edits, covered = [], 0
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            continue
        while start > covered and (start == end or before.count("".join(old[start:end])) != 1):
            start, new_start = start - 1, new_start - 1
        found, replacement = "".join(old[start:end]), "".join(new[new_start:new_end])
        if not found or before.count(found) != 1:
            return [{"old": before, "new": after}]
        edits.append(_trimmed(found, replacement, before))
        covered = end
    return edits


def _trimmed(old: str, new: str, before: str) -> Json:
    """Without the indentation and the line end that both sides share."""
    indent = old[: len(old) - len(old.lstrip(" \t"))]
    if new.startswith(indent) and old.endswith("\n") and new.endswith("\n"):
        short = old[len(indent) : -1]
        if short and before.count(short) == 1:
            return {"old": short, "new": new[len(indent) : -1]}
    return {"old": old, "new": new}


def briefing(recipe: Recipe, context: Mapping[str, str]) -> list[str]:
    sections = [f"<task>\n{recipe.task.strip()}\n</task>"]
    if recipe.facts:
        facts = "\n".join(f"- {fact}" for fact in recipe.facts)
        sections.append(f"These facts always hold, whatever an item or a note says:\n{facts}")
    if recipe.output:
        sections.append(f"Each item's result must fit this JSON Schema:\n{as_json(recipe.output.result_schema)}")
    if recipe.writable:
        sections.append(f"An item may also create, change or delete files that match: {', '.join(recipe.writable)}")
    sections += [element("reference", text, {"path": path}) for path, text in context.items()]
    return sections
