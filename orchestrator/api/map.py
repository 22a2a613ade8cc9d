"""A map is an ordinary run over rows, in a workspace of its own that is named after all it depends on."""

from collections import UserString
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from orchestrator.api.arguments import checked_json
from orchestrator.api.frames import VALUE, frame_of
from orchestrator.api.map_run import MapRun
from orchestrator.api.result_class import ResultClass
from orchestrator.api.watcher import CallbackWatcher
from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.core.plain_values import plain_value
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs
from orchestrator.operations.options import Options
from orchestrator.operations.resume import resume_run
from orchestrator.operations.start import run_recipe
from orchestrator.recipe.load import parse_steps
from orchestrator.sources.output_rows import ERROR
from orchestrator.views.errors import plain_errors
from orchestrator.workspace.files import replacing

NAME, ITEMS, RESULTS = "map", "items.jsonl", "results.jsonl"


class LazyFrame(Protocol):
    def collect(self) -> object: ...


MapItems = Iterable[object] | LazyFrame


class Map:
    """One call of `Checkpoint.map`. Making it checks the arguments, and only `run` writes anything."""

    def __init__(
        self, task: str, items: MapItems, schema: object, batch_size: int | None, concurrency: int | None
    ) -> None:
        if concurrency is not None and not (type(concurrency) is int and concurrency >= 1):
            raise InputError(f"concurrency is {concurrency!r}. Give an int of 1 or more, or None for the default.")
        self._class = None if isinstance(schema, Mapping) else ResultClass(schema)
        schema = self._class.schema if self._class else schema
        self._concurrency = concurrency
        # The concurrency changes no answer, so a call with another one goes on with the same run.
        self._job = _recipe(task, schema, {"size": batch_size})
        self._recipe = (
            _recipe(task, schema, {"size": batch_size, "concurrency": concurrency}) if concurrency else self._job
        )
        self._frame = frame_of(items)
        self._rows = _json_lines(self._frame.rows() if self._frame else _listed(items))

    async def run(self, options: Options, watcher: CallbackWatcher) -> MapRun[Any]:
        runs = Runs(options.runs_dir)
        options = replace(options, check_result=self._class.instance if self._class else None, error_column="data")
        conversation = options.conversation.to_json() if options.conversation else None
        inputs = [conversation, options.model, self._job, self._rows]
        if self._frame and ERROR in self._frame.names():
            # The same rows in a list are all data, so that is another run.
            options, inputs = replace(options, error_column="of a frame"), [*inputs, ERROR]
        key = digest(checked_json(inputs, "The map").encode())
        with plain_errors():
            root = _workspace(runs.folder / "maps" / key[:24], self._rows)
            earlier = None if options.fresh else _latest_in(root, runs)
            edited = self._edited_recipe(earlier, root) if earlier else None
        if earlier:
            work = resume_run(earlier.name, options, watcher, retry=False, recipe=edited)
        else:
            work = run_recipe(root / NAME, self._recipe, replace(options, root=root), watcher)
        return MapRun(runs.folder / await watcher.follow(work), self._frame, self._class)

    def _edited_recipe(self, earlier: Path, root: Path) -> Path | None:
        with Ledger(earlier) as ledger:
            if ledger.steps[0].recipe.batch.concurrency == self._concurrency:
                return None
        with replacing(root / NAME, private=True) as stream:
            stream.write(self._recipe)
        return root / NAME


def _recipe(task: str, schema: object, batch: Mapping[str, int | None]) -> str:
    recipe = {
        "task": task,
        "items": {"rows": ITEMS},
        "output": {"path": RESULTS, "schema": schema},
        # These three keep the planner out, since it has not seen the conversation.
        "strategy": "agent",
        "instructions": task,
        "distil": False,
        "batch": batch,
    }
    text = checked_json(recipe, "The task or schema", indent=2)
    parse_steps(text, NAME, {})
    return text


def _json_lines(items: Iterable[object]) -> str:
    if text := "".join(_json_line(item, f"items[{number}]") for number, item in enumerate(items)):
        return text
    raise InputError("items is empty. Give at least one.")


def _json_line(item: object, name: str) -> str:
    try:
        plain = plain_value(item)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not plain data: {error}. Use text, numbers, lists and dicts.") from None
    row = plain if isinstance(plain, dict) and plain else {VALUE: plain}
    try:
        return checked_json(row, name) + "\n"
    except InputError:
        # In a wide frame, the row's number alone does not say what to mend.
        for column, value in row.items() if row is plain else ():
            checked_json(value, f"{name}[{column!r}]")
        raise


def _listed(items: Any) -> list[object]:
    kind = type(items).__name__
    if isinstance(items, str | UserString | bytes | bytearray | memoryview | Mapping | BaseModel):
        raise InputError(f"items is one {kind}. Give a list of items.")
    if hasattr(type(items), "to_pylist"):  # An Arrow array would give Arrow's own scalars.
        return list(items.to_pylist())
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
