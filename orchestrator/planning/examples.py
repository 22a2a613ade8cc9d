"""Examples: the recipe's, which a script must meet, and the planner's, which must pass the checks."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.core.errors import ItemError
from orchestrator.core.hunks import hunks
from orchestrator.core.input import Input
from orchestrator.core.markup import as_json, clip, size_of
from orchestrator.core.proposal import Proposal
from orchestrator.core.protocols import check_all
from orchestrator.core.text import split_lines, text_of
from orchestrator.models.conversation import Json
from orchestrator.planning.trial import Trials
from orchestrator.process.scripts import ScriptInput, ScriptOutcome
from orchestrator.recipe.schema import Example
from orchestrator.workers.agent.answers import read_entry
from orchestrator.workers.agent.checkpoint import example_input
from orchestrator.workers.agent.judge import NAME
from orchestrator.workers.script import Script
from orchestrator.workspace.workspace import Workspace

MOST_EXAMPLES = 2
LONGEST_EXAMPLE = 3_000
NEAR_LINES = 3


async def wrong_examples(examples: Sequence[Example], script: Script, like: Input | None) -> list[str]:
    """An example has no path or `for_each` values of its own, so it borrows from a real item."""
    outcomes = await script.run([_as_input(example, like) for example in examples])
    return [
        f"Example {number}, {clip(example_input(example), 600)!r}: {problem}"
        for number, (example, outcome) in enumerate(zip(examples, outcomes, strict=True), 1)
        if (problem := _example_problem(example, outcome))
    ]


def _as_input(example: Example, like: Input | None) -> ScriptInput:
    value, item = example.before if example.input is None else example.input, like.item if like else None
    path = f"example{posixpath.splitext(item.path)[1]}" if item and item.path else None
    text, row = (None, value) if isinstance(value, dict) else (value, None)
    rows = None
    if like and like.rows is not None:
        row = dict(row or {})
        rows = row.pop("rows", [])
    values, target = (item.values, item.target) if item else ({}, None)
    return ScriptInput("example", path, text, row, values, target, rows=rows)


def _example_problem(example: Example, outcome: ScriptOutcome) -> str | None:
    if outcome.kind == "defer":
        return None
    if outcome.kind == "error":
        return outcome.reason
    if example.result is not None:
        got, wanted = as_json(outcome.result), as_json(example.result)
        return None if outcome.result == example.result else f"the script gives {got}, not {wanted}"
    text = (example.before or "") if outcome.text is None else outcome.text
    if text == example.after:
        return None
    return f"the script gives {clip(text, 600)!r}, not {clip(example.after or '', 600)!r}"


async def verified_examples(
    trials: Trials, workspace: Workspace, worked: Sequence[Json], shown: Sequence[Input], room: int
) -> list[Json]:
    samples, proposals = {given.item.id: given for given in shown}, []
    for entry in worked[:MOST_EXAMPLES]:
        if given := samples.get(str(entry.get("sample"))):
            with suppress(ItemError):
                proposals.append(trials.sink.validate(given, read_entry(entry, given, workspace), NAME))
    examples = map(_as_example, (await check_all(trials.checks, proposals))[0])
    return [example for example in examples if example and size_of(str(example)) <= min(room, LONGEST_EXAMPLE)]


def _as_example(proposal: Proposal) -> Json | None:
    given = proposal.input
    if given.pictures:
        return None  # The planner has not seen them, and an example cannot show them.
    if proposal.result is not None:
        shown = given.row or given.text if given.rows is None else {**(given.row or {}), "rows": given.rows}
        return {"input": shown, "result": proposal.result}
    if len(proposal.changes) != 1 or given.text is None:
        return None
    old, new = split_lines(given.text), split_lines(text_of(proposal.changes[0].after))
    if given.item.target or not (found := hunks(old, new)):
        return {"before": "".join(old), "after": "".join(new)}
    start, tail = max(0, found[0].start - NEAR_LINES), max(0, len(old) - found[-1].end - NEAR_LINES)
    return {"before": "".join(old[start : len(old) - tail]), "after": "".join(new[start : len(new) - tail])}
