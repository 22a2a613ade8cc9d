"""The reference files that go into the checkpoint: the recipe's `context`, and the planner's picks."""

from collections.abc import Sequence
from contextlib import suppress

from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.keys import is_secret, redact
from orchestrator.core.markup import size_of
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.documents.reader import reference_text
from orchestrator.sources.hidden_columns import context_without_hidden_columns
from orchestrator.workspace.tree import matches
from orchestrator.workspace.workspace import Workspace


def read_context(recipe: Recipe, workspace: Workspace) -> dict[str, str]:
    context = {}
    for name in recipe.context:
        is_glob = any(mark in name for mark in "*?[{") and not (workspace.root / name).exists()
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
    if is_secret(path):
        raise ItemError("a file of this name may hold secrets")
    if (text := reference_text(workspace, path)) is None:
        raise ItemError(f"there is no such file in {workspace.root}")
    return redact(text)


def picked_context(workspace: Workspace, paths: Sequence[str], room: int) -> dict[str, str]:
    """Reads the files that the planner has picked, as far as they fit and it was allowed to read them itself."""
    context = {}
    for path in paths:
        with suppress(ItemError):
            if workspace.may_show(real := workspace.resolve(path)) and size_of(text := _read(workspace, real)) <= room:
                context[real] = text
                room -= size_of(text)
    return context
