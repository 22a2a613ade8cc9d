"""The flags that `run`, `do`, `plan`, `eval` and `resume` share, and the `Options` that they make."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.flags import COST, LARGE_JOBS, MODELS, PERMISSIONS
from orchestrator.core.errors import InputError
from orchestrator.core.plan import Effort
from orchestrator.ledger.records import EngineName

if TYPE_CHECKING:
    from orchestrator.operations.options import Options

CommandFunction = Callable[..., None]
EFFORTS = ", ".join(get_args(Effort))
ENGINES = (
    "Where the work is done: on this machine (the default), at the provider's batch API for half the price, "
    "or on a Ray cluster. A resumed run keeps its engine."
)


def _flag(usage: str, help: str, heading: str | None = None, *, least: int | None = None) -> Any:
    name, _, metavar = usage.partition(" ")
    return Option(name, metavar=metavar or None, help=help, rich_help_panel=heading, min=least)


Limit = Annotated[int | None, _flag("--limit N", "Do the next N items, and then pause.", least=1)]
DryRun = Annotated[bool, _flag("--dry-run", "Print the diff and change nothing. Requests still cost money.")]
ExitCode = Annotated[bool, _flag("--exit-code", "With --dry-run: exit 1 if anything would change or fail.")]
Fresh = Annotated[bool, _flag("--fresh", "Start a new run even if one is unfinished.")]
KeepGoing = Annotated[bool, _flag("--keep-going", "Start the next step even if this one has failures.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Agree to the recipe's commands and to the plan without being asked.")]
ModelEffort = Annotated[Effort | None, _flag("--effort LEVEL", f"How hard the models think: {EFFORTS}.", MODELS)]
PlannerEffort = Annotated[Effort | None, _flag("--planner-effort LEVEL", "Another effort for making the plan.", MODELS)]
Temperature = Annotated[float | None, _flag("--temperature T", "The models' temperature, from 0 to 2.", MODELS)]
MaxOutput = Annotated[
    int | None, _flag("--max-output N", "The most tokens in a reply, thinking included.", MODELS, least=16)
]
Window = Annotated[int | None, _flag("--window N", "The model's context window, in tokens.", MODELS, least=256)]
Rpm = Annotated[int | None, _flag("--rpm N", "The most requests to send in a minute.", MODELS, least=1)]
Tpm = Annotated[int | None, _flag("--tpm N", "The most tokens to use in a minute.", MODELS, least=256)]
NoCache = Annotated[bool, _flag("--no-cache", "Reuse no plans or answers of other runs, and save none.", COST)]
Engine = Annotated[EngineName | None, _flag("--engine", ENGINES, LARGE_JOBS)]
Detach = Annotated[bool, _flag("--detach", "With --engine batch: submit the requests and exit.", LARGE_JOBS)]
PassEnv = Annotated[
    list[str] | None,
    _flag("--pass-env NAME", "Let the recipe's command see the API key in this variable.", PERMISSIONS),
]


def read_options(
    yes: Yes = False,
    dry_run: DryRun = False,
    exit_code: ExitCode = False,
    limit: Limit = None,
    settings: flags.Set = None,
    fresh: Fresh = False,
    keep_going: KeepGoing = False,
    root: flags.Root = flags.HERE,
    runs_dir: flags.RunsDir = flags.RUNS,
    budget_usd: flags.BudgetUsd = None,
    budget_tokens: flags.BudgetTokens = None,
    no_cache: NoCache = False,
    model: flags.Model = None,
    planner_model: flags.PlannerModel = None,
    effort: ModelEffort = None,
    planner_effort: PlannerEffort = None,
    temperature: Temperature = None,
    max_output: MaxOutput = None,
    window: Window = None,
    rpm: Rpm = None,
    tpm: Tpm = None,
    engine: Engine = None,
    detach: Detach = False,
    pass_env: PassEnv = None,
    no_sandbox: flags.NoSandbox = False,
) -> "Options":
    from orchestrator.operations.options import Options

    if exit_code and not dry_run:
        raise InputError("--exit-code says whether a dry run would change anything. Add --dry-run, or leave it out.")
    if temperature is not None and not 0 <= temperature <= 2:
        raise InputError(f"--temperature is {temperature}. Give a number from 0 to 2.")
    model_flags: dict[str, str | float | None] = {"effort": effort, "temperature": temperature}
    model_flags |= {"max_output": max_output, "window": window, "rpm": rpm, "tpm": tpm}
    return Options(
        root=root,
        has_streams=True,
        settings=flags.settings_of(settings),
        model=model,
        planner_model=planner_model,
        model_flags={key: value for key, value in model_flags.items() if value is not None},
        planner_effort=planner_effort,
        limit=limit,
        budget_usd=budget_usd,
        budget_tokens=budget_tokens,
        mode="dry" if dry_run else "run",
        exit_code=exit_code,
        fresh=fresh,
        keep_going=keep_going,
        use_cache=not no_cache,
        pass_env=pass_env or (),
        sandboxed=not no_sandbox,
        yes=yes,
        runs_dir=runs_dir,
        engine=engine,
        detach=detach,
    )


def with_run_flags(*, without: tuple[str, ...] = ()) -> Callable[[CommandFunction], CommandFunction]:
    """Typer finds a command's flags in its signature, so this replaces `options` there with the shared flags."""
    shared = {name: each for name, each in inspect.signature(read_options).parameters.items() if name not in without}

    def decorate(command: CommandFunction) -> CommandFunction:
        @functools.wraps(command)
        def call(**arguments: Any) -> None:
            options = read_options(**{name: arguments.pop(name) for name in shared})
            command(options, **arguments)

        _, *own = inspect.signature(command).parameters.values()
        parameters = [*own, *shared.values()]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {each.name: each.annotation for each in parameters}
        return call

    return decorate
