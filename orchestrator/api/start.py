"""`run`: from a recipe, as a file or a dict, to a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.api.arguments import AnyPath, checked_json, checked_options, name_for
from orchestrator.api.background import blocking
from orchestrator.api.checkpoint import Checkpoint
from orchestrator.api.permission import refuse_commands, refuse_commands_in_recovery
from orchestrator.api.runs import Run
from orchestrator.api.watcher import CallbackWatcher, OnEvent
from orchestrator.ledger.records import EngineName
from orchestrator.ledger.runs import Runs
from orchestrator.operations.options import Options
from orchestrator.operations.start import run_recipe, workspace_root
from orchestrator.recipe.load import parse_steps, read_recipe_text
from orchestrator.views.errors import plain_errors


async def run_async(
    recipe: AnyPath | Mapping[str, Any],
    *,
    root: AnyPath = ".",
    runs_dir: AnyPath = "runs",
    params: Mapping[str, str] | None = None,
    checkpoint: Checkpoint | None = None,
    model: str | None = None,
    limit: int | None = None,
    budget_usd: float | None = None,
    budget_tokens: int | None = None,
    dry_run: bool = False,
    fresh: bool = False,
    keep_going: bool = False,
    use_cache: bool = True,
    allow_commands: bool = False,
    pass_env: Sequence[str] = (),
    sandbox: bool = True,
    engine: EngineName | None = None,
    detach: bool = False,
    on_event: OnEvent | None = None,
) -> Run:
    """Plans a recipe and runs it, without asking. Continues an unfinished run of it, unless `fresh`.

    With a `checkpoint`, every batch of the sub-agent starts from that conversation.
    Raises `InputError` if nothing was changed, and `Paused` if the run can be resumed. Failed items raise nothing.
    """
    if isinstance(recipe, Mapping):
        text = checked_json(recipe, "The recipe", indent=2)
        path = name_for(text)
    else:
        path = Path(recipe)
        text = read_recipe_text(path)
    runs = Runs(Path(runs_dir))
    options = Options(
        runs_dir=runs.folder,
        root=workspace_root(Path(root)),
        settings={name: str(value) for name, value in (params or {}).items()},
        model=model,
        limit=limit,
        budget_usd=budget_usd,
        budget_tokens=budget_tokens,
        mode="dry" if dry_run else "run",
        use_cache=use_cache,
        fresh=fresh,
        pass_env=[pass_env] if isinstance(pass_env, str) else pass_env,
        sandboxed=sandbox,
        yes=True,
        engine=engine,
        detach=detach,
        keep_going=keep_going,
        conversation=None if checkpoint is None else checkpoint._prefix,
    )
    if not allow_commands:
        refuse_commands(parse_steps(text, str(path), options.settings), dry=dry_run)
    if not (allow_commands or dry_run):
        with plain_errors():
            refuse_commands_in_recovery(options.root, runs)
    watcher = CallbackWatcher(on_event)
    return Run(runs.folder / await watcher.follow(run_recipe(path, text, checked_options(options), watcher)))


run = blocking(run_async)
