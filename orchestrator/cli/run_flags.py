"""The flags that `run`, `do`, `plan` and `resume` share, and the `Options` that they make."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Option

from orchestrator.cli import flags
from orchestrator.core.errors import InputError
from orchestrator.core.plan import Effort
from orchestrator.ledger.records import EngineName

if TYPE_CHECKING:
    from orchestrator.operations.options import Options

CommandFunction = Callable[..., None]
EFFORTS = ", ".join(get_args(Effort))
ENGINES = "batch: the provider's batch API, at half price. ray: a Ray cluster. A run keeps its own."


def read_options(
    root: flags.Root = flags.HERE,
    settings: flags.Set = None,
    model: flags.Model = None,
    planner_model: flags.PlannerModel = None,
    effort: Annotated[Effort | None, Option(metavar="LEVEL", help=f"How hard the models think: {EFFORTS}.")] = None,
    planner_effort: Annotated[Effort | None, Option(metavar="LEVEL", help="The planner's effort.")] = None,
    temperature: Annotated[float | None, Option(help="The models' temperature, from 0 to 2.")] = None,
    max_output: Annotated[int | None, Option(min=16, help="The most tokens in a reply, thinking included.")] = None,
    window: Annotated[int | None, Option(min=256, help="The server's window, in tokens.")] = None,
    rpm: Annotated[int | None, Option(min=1, help="The most requests a minute.")] = None,
    tpm: Annotated[int | None, Option(min=256, help="The most tokens a minute.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Do this many items, then pause.")] = None,
    budget_usd: flags.BudgetUsd = None,
    budget_tokens: flags.BudgetTokens = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the diff and change nothing.")] = False,
    exit_code: Annotated[bool, Option("--exit-code", help="With --dry-run: exit 1 on any change or failure.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Start a new run even if one is unfinished.")] = False,
    keep_going: Annotated[bool, Option("--keep-going", help="Start the next step despite failures.")] = False,
    no_cache: Annotated[bool, Option("--no-cache", help="Neither use nor keep plans and results across runs.")] = False,
    pass_env: Annotated[list[str] | None, Option(metavar="NAME", help="Give this key to the recipe's command.")] = None,
    no_sandbox: flags.NoSandbox = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Agree to the recipe's commands and to the plan.")] = False,
    runs_dir: flags.RunsDir = flags.RUNS,
    engine: Annotated[EngineName | None, Option(help=ENGINES)] = None,
    detach: Annotated[bool, Option("--detach", help="With the batch engine: submit, and do not wait.")] = False,
) -> "Options":
    from orchestrator.operations.options import Options

    if exit_code and not dry_run:
        raise InputError("--exit-code says whether a dry run would change anything. Add --dry-run, or leave it out.")
    if temperature is not None and not 0 <= temperature <= 2:
        raise InputError(f"--temperature is {temperature}. Give a number from 0 to 2.")
    long_form: dict[str, str | float | None] = {"effort": effort, "temperature": temperature}
    long_form |= {"max_output": max_output, "window": window, "rpm": rpm, "tpm": tpm}
    return Options(
        root=root,
        has_streams=True,
        settings=flags.settings_of(settings),
        model=model,
        planner_model=planner_model,
        model_flags={key: value for key, value in long_form.items() if value is not None},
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
    """Typer finds a command's flags in its signature, so this puts the shared ones in the place of `options`."""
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
