"""What goes into the checkpoint besides the task: reference files, and worked examples that have passed the check."""

from collections.abc import Sequence
from contextlib import suppress

from orchestrator.checks.command import Checker
from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.hunks import hunks
from orchestrator.core.keys import holds_secrets, redact
from orchestrator.core.markup import size_of
from orchestrator.core.proposal import Input, Proposal, part
from orchestrator.core.text import split_lines, text_of
from orchestrator.models.conversation import Json
from orchestrator.operations.job import Job
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.drafts import Drafter
from orchestrator.sources.hidden_columns import context_without_hidden_columns
from orchestrator.workers.agent.answers import read_entry
from orchestrator.workspace.tree import matches
from orchestrator.workspace.workspace import Workspace

MOST_EXAMPLES = 2
LONGEST_EXAMPLE = 3_000
NEAR_LINES = 3


def read_context(recipe: Recipe, workspace: Workspace) -> dict[str, str]:
    context = {}
    for name in recipe.context:
        is_glob = any(mark in name for mark in "*?[") and not (workspace.root / name).exists()
        found = [path for path in workspace.tree.files() if matches(path, [name])] if is_glob else []
        for path in found or [name]:
            try:
                rows = context_without_hidden_columns(recipe, workspace.root, path)
                context[path] = _read(workspace, path) if rows is None else redact(rows)
            except ItemError as error:
                raise InputError(f"context: {path} cannot be used: {error}. Mend the path, or remove it.") from None
    return context


def _read(workspace: Workspace, path: str) -> str:
    path = workspace.resolve(path)
    if any(map(holds_secrets, path.split("/"))):
        raise ItemError("a file of this name may hold secrets")
    if (content := workspace.read(path)) is None:
        raise ItemError(f"there is no such file in {workspace.root}")
    return redact(workspace.decode(content).text)


def picked_context(workspace: Workspace, paths: Sequence[str], room: int) -> dict[str, str]:
    """Those of the planner's picks that it could have read itself, as far as they fit."""
    context = {}
    for path in paths:
        with suppress(ItemError):
            if workspace.may_show(real := workspace.resolve(path)) and size_of(text := _read(workspace, real)) <= room:
                context[real] = text
                room -= size_of(text)
    return context


async def verified_examples(
    job: Job, checker: Checker, worked: Sequence[Json], shown: Sequence[Input], room: int
) -> list[Json]:
    samples, proposals = {source.item.id: source for source in shown}, []
    for entry in worked[:MOST_EXAMPLES]:
        if source := samples.get(str(entry.get("sample"))):
            with suppress(ItemError):
                proposals.append(Drafter(job).proposal(source, read_entry(entry, source, job.workspace), "agent"))
    examples = map(_as_example, part(await checker.sift(proposals))[0])
    return [example for example in examples if example and size_of(str(example)) <= min(room, LONGEST_EXAMPLE)]


def _as_example(proposal: Proposal) -> Json | None:
    source = proposal.source
    if proposal.result is not None:
        return {"input": source.row or source.text, "result": proposal.result}
    if len(proposal.changes) != 1 or source.text is None:
        return None
    old, new = split_lines(source.text), split_lines(text_of(proposal.changes[0].after))
    if source.item.target or not (found := hunks(old, new)):
        return {"before": "".join(old), "after": "".join(new)}
    start, tail = max(0, found[0].start - NEAR_LINES), max(0, len(old) - found[-1].end - NEAR_LINES)
    return {"before": "".join(old[start : len(old) - tail]), "after": "".join(new[start : len(new) - tail])}
