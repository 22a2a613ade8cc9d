"""A map is an ordinary run over rows, in a workspace of its own that is named after all it depends on."""

from collections import UserString
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.api.arguments import as_json
from orchestrator.api.frames import frame_rows
from orchestrator.api.runs import Run
from orchestrator.api.watcher import CallbackWatcher
from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.ledger.runs import Runs
from orchestrator.operations.options import Options
from orchestrator.operations.resume import resume_run
from orchestrator.operations.start import run_recipe
from orchestrator.recipe.load import parse_steps
from orchestrator.views.errors import plain_errors
from orchestrator.workspace.files import replacing

NAME, ITEMS, RESULTS = "map", "items.jsonl", "results.jsonl"


def map_recipe(task: str, schema: Mapping[str, Any], batch_size: int | None) -> str:
    recipe = {
        "task": task,
        "items": {"rows": ITEMS},
        "output": {"path": RESULTS, "schema": schema},
        # No planner, now or later: it has not seen the conversation.
        "strategy": "agent",
        "instructions": task,
        "distil": False,
        "batch": {"size": batch_size},
    }
    text = as_json(recipe, "The task or schema", indent=2)
    parse_steps(text, NAME, {})
    return text


def map_rows(items: Iterable[object]) -> str:
    rows = (item if isinstance(item, Mapping) and item else {"value": item} for item in _listed(items))
    if text := "".join(f"{as_json(row, f'items[{number}]')}\n" for number, row in enumerate(rows)):
        return text
    raise InputError("items is empty. Give at least one.")


def _listed(items: Iterable[object]) -> list[object]:
    kind = type(items).__name__
    if isinstance(items, str | UserString | bytes | bytearray | memoryview | Mapping):
        raise InputError(f"items is one {kind}. Give a list of items.")
    if (rows := frame_rows(items)) is not None:
        return rows
    fix = "Give a list of items, or a pandas or Polars DataFrame; collect a lazy frame first."
    if hasattr(items, "collect") and not isinstance(items, Iterable):
        raise InputError(f"items is a {kind}, which has no rows yet. {fix}")
    try:
        entries = iter(items)
    except TypeError:
        raise InputError(f"items is one {kind}. {fix}") from None
    rows, columns = list(entries), getattr(items, "columns", None)
    if rows and isinstance(columns, Iterable) and list(map(str, columns)) == list(map(str, rows)):
        raise InputError(f"items is a {kind}, which gives its columns and not its rows. {fix}")
    return rows


async def run_map(recipe: str, rows: str, options: Options, watcher: CallbackWatcher) -> Run:
    runs = Runs(options.runs_dir)
    conversation = options.conversation.to_json() if options.conversation else None
    key = digest(as_json([conversation, options.model, recipe, rows], "The map").encode())
    with plain_errors():
        root = _workspace(runs.folder / "maps" / key[:24], rows)
        earlier = None if options.fresh else _latest_in(root, runs)
    if earlier:
        work = resume_run(earlier.name, options, watcher, retry=False, recipe=None)
    else:
        work = run_recipe(root / NAME, recipe, replace(options, root=root), watcher)
    return Run(runs.folder / await watcher.follow(work))


def _workspace(folder: Path, rows: str) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Hides the rows from git, from other jobs, and from the sub-agent's tools.
    for name, text in ((".gitignore", "*\n"), (ITEMS, rows)):
        if not (folder / name).exists():
            with replacing(folder / name, private=True) as stream:
                stream.write(text)
    return folder.resolve()


def _latest_in(root: Path, runs: Runs) -> Path | None:
    return next((ledger.folder for ledger in runs.ledgers() if ledger.setup.root == str(root)), None)
