"""What `eval` compares: each recipe with each model, effort and batch size."""

import json
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TypeVar

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.markup import as_json
from orchestrator.ledger.earlier_runs import steps_of_job
from orchestrator.ledger.notes import Note
from orchestrator.ledger.records import Setup
from orchestrator.ledger.runs import Runs
from orchestrator.models.catalog import choose_models
from orchestrator.notes.editing import pinned_notes
from orchestrator.operations.consent import needs_no_model
from orchestrator.operations.eval.sample import GoldSample, draw_sample
from orchestrator.operations.options import Options
from orchestrator.planning.references import read_context
from orchestrator.recipe.load import parse_steps, read_recipe_text
from orchestrator.recipe.problems import choices
from orchestrator.recipe.schema import Recipe, steps_to_json
from orchestrator.sources.files import file_encoding
from orchestrator.workspace.workspace import Workspace

T = TypeVar("T")


@frozen
class EvalOptions:
    """What the user has asked `eval` for. An empty list leaves the choice to the recipe."""

    recipes: Sequence[Path]
    gold: Sequence[str]
    size: int
    seed: int
    step: str | None = None
    models: Sequence[str] = ()
    efforts: Sequence[str] = ()
    batch_sizes: Sequence[int] = ()


@frozen
class Candidate:
    name: str
    path: Path
    recipe: Recipe
    sample: GoldSample
    setup: Setup
    key: str
    """Names all that its answers depend on. A later eval finds its ledger by this."""
    withheld: tuple[Path, ...]
    """The files that hold the gold."""
    pins: list[Note]
    """The user's pinned notes, which the next run would carry over."""
    may_borrow: bool
    """Whether it may be scored on the answers of an earlier run. It may not where batch sizes are compared."""
    command: str
    """How to run it."""
    edits: list[str]
    """What to set in the recipe for that run to be the one that was scored."""


@frozen
class _RecipeFile:
    path: Path
    text: str
    steps: list[Recipe]
    sample: GoldSample


def candidates_for(request: EvalOptions, root: Path, options: Options, notice: Notify) -> list[Candidate]:
    """In the order given: by recipe, then by model, effort and batch size."""
    _refuse_repeats(request)
    files = [_read(path, request, root, options, notice) for path in request.recipes]
    _require_same_sample(files, root)
    if request.step and not any(file.sample.recipe.name for file in files):
        raise InputError(f"--step {request.step}: {files[0].path} has no steps. Leave the flag out.")
    for file in files:
        if file.sample.was_shown:
            notice(
                f"{file.path} would show the gold to the model, so it is hidden here. Set "
                f"{_columns_edit(file.sample.recipe)} before you run it. Otherwise the run shows the gold, and cannot "
                "use these answers."
            )
        if needs_no_model(file.sample.recipe) and (request.models or request.efforts or request.batch_sizes):
            notice(f"{file.path} is done by its own script and asks no model, so it is scored once, as it is.")
    may_borrow = not request.batch_sizes and len({file.sample.recipe.batch.size for file in files}) == 1
    # An output file repeats every column of its rows.
    outputs = tuple(root / step.output.path for file in files for step in file.steps if step.output)
    rows = root / (files[0].sample.recipe.items.rows or "")
    withheld = tuple(dict.fromkeys((rows, *outputs, *_earlier_outputs(Runs(options.runs_dir), root, rows))))
    return [each for file in files for each in _variants(file, request, root, options, withheld, may_borrow)]


def _earlier_outputs(runs: Runs, root: Path, rows: Path) -> Iterator[Path]:
    for run in runs.working_on(root):
        for step in run.steps:
            if step.outline.output and (root / (step.outline.rows or "")).resolve() == rows.resolve():
                yield root / step.outline.output


def _refuse_repeats(request: EvalOptions) -> None:
    given: dict[str, Sequence[object]] = {"The recipe": [os.path.abspath(path) for path in request.recipes]}
    given |= {"--model": request.models, "--effort": request.efforts, "--batch-size": request.batch_sizes}
    for flag, values in given.items():
        if repeated := [value for index, value in enumerate(values) if value in values[:index]]:
            raise InputError(f"{flag} {repeated[0]} is given twice. Leave one out.")


def _read(path: Path, request: EvalOptions, root: Path, options: Options, notice: Notify) -> _RecipeFile:
    text = read_recipe_text(path)
    steps = parse_steps(text, str(path), options.settings)
    try:
        sample = draw_sample(
            _step_to_score(steps, request.step), root, request.gold, request.size, request.seed, notice
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return _RecipeFile(path, text, steps, sample)


def _step_to_score(steps: list[Recipe], name: str | None) -> Recipe:
    if name and (names := [step.name for step in steps if step.name]):
        if name not in names:
            raise InputError(f"there is no step '{name}'. {choices(name, names)}")
        steps = [steps[names.index(name)]]
    if not (steps := [step for step in steps if step.items.rows and step.output]):
        raise InputError(
            "eval compares results with a column, so it needs `items.rows` and `output`. For any other job, run it "
            "and judge random items with `orchestrator review --sample N`."
        )
    if not (steps := [step for step in steps if step.items.kind == "row" and not (step.output and step.output.each)]):
        raise InputError(
            "eval compares one result with one row, so it cannot score `group_by` or `output.each`. Run the job, and "
            "judge random items with `orchestrator review --sample N`."
        )
    if len(steps) > 1:
        raise InputError(f"choose one step to score, with {' or '.join(f'--step {step.name}' for step in steps)}.")
    if steps[0].items.for_each:
        raise InputError("items.for_each gives a row several results, and a gold column holds one. Remove it for eval.")
    return steps[0]


def _require_same_sample(files: list[_RecipeFile], root: Path) -> None:
    def rows_of(file: _RecipeFile) -> object:
        gold = {number: [value.text for value in values] for number, values in file.sample.gold.items()}
        return (root / (file.sample.recipe.items.rows or "")).resolve(), file.sample.rows, gold

    for file in files[1:]:
        if rows_of(file) != rows_of(files[0]):
            raise InputError(
                f"{files[0].path} and {file.path} read different rows, so they cannot be compared on one sample. "
                "Give them the same file and sheet under `items`, or score each by itself."
            )


def _variants(
    file: _RecipeFile, request: EvalOptions, root: Path, options: Options, withheld: tuple[Path, ...], may_borrow: bool
) -> Iterator[Candidate]:
    written, context = file.sample.recipe, _context(file, root, withheld)
    if is_script := needs_no_model(written):
        request = replace(request, models=(), efforts=(), batch_sizes=())
    for model, effort, size in product(_each(request.models), _each(request.efforts), _each(request.batch_sizes)):
        batch = written.batch.model_copy(update={"size": size or written.batch.size})
        recipe = written.model_copy(update={"batch": batch})
        names = None if is_script else choose_models(recipe.models, model, options.planner_model)
        setup = Setup(
            root=str(root),
            recipe_path=os.path.abspath(file.path),
            recipe_text=file.text,
            recipe_json=steps_to_json([recipe]),
            settings=options.settings,
            started=time.time(),
            dry=True,
            use_cache=options.use_cache,
            model=model,
            planner_model=options.planner_model,
            models=[names.planner, names.worker] if names else None,
            model_flags=options.model_flags | ({"effort": effort} if effort else {}),
            planner_effort=options.planner_effort,
        )
        job = recipe.model_dump(exclude={"budget": {"usd", "tokens"}, "prices": True})
        flags = [setup.recipe_path, setup.models, setup.model_flags, setup.planner_effort, setup.use_cache]
        pins = next(map(pinned_notes, steps_of_job(Runs(options.runs_dir), setup, recipe)), [])
        told = [context, [(note.key, note.text) for note in pins]]
        key = digest(json.dumps([job, flags, may_borrow, told, file.sample.rows_digest]).encode())
        name = [str(file.path)] if len(request.recipes) > 1 else []
        name.append(names.worker if names else "script")
        name += [f"effort {effort}"] if effort else []
        name += [f"batches of {size}"] if size else []
        edits = [_columns_edit(recipe)] if file.sample.was_shown else []
        edits += [f"batch.size to {size}"] if batch.size != written.batch.size else []
        command = _command(file.path, setup, options)
        yield Candidate(
            ", ".join(name), file.path, recipe, file.sample, setup, key, withheld, pins, may_borrow, command, edits
        )


def _each(given: Sequence[T]) -> Sequence[T | None]:
    return given or [None]


def _context(file: _RecipeFile, root: Path, withheld: tuple[Path, ...]) -> dict[str, str]:
    """The step's own rows and output are given without the gold, but another's output would be given whole."""
    recipe = file.sample.recipe
    context = read_context(recipe, Workspace(root, file_encoding(recipe)))
    own = {(root / name).resolve() for name in (recipe.items.rows, recipe.output and recipe.output.path) if name}
    others = {path.resolve() for path in withheld} - own
    for name in context:
        if (root / name).resolve() in others and _has_gold(context[name], file.sample):
            raise InputError(f"{file.path}: context: {name} is an output file that repeats the gold. Leave it out.")
    return context


def _has_gold(text: str, sample: GoldSample) -> bool:
    return any(field.column in text.partition("\n")[0] for field in sample.fields)


def _columns_edit(recipe: Recipe) -> str:
    return f"items.columns to {as_json(recipe.items.columns)}"


def _command(path: Path, setup: Setup, options: Options) -> str:
    flags = {"model": setup.model, "planner-model": setup.planner_model, "planner-effort": setup.planner_effort}
    words = ["orchestrator", "run", str(path)] + ([] if options.root == Path() else ["--root", str(options.root)])
    for flag, value in (flags | setup.model_flags).items():
        words += [] if value is None else [f"--{flag.replace('_', '-')}", str(value)]
    for name, text in setup.settings.items():
        words += ["--set", f"{name}={text}"]
    return shlex.join(words)
