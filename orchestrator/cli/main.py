"""The `orchestrator` command. Errors are handled here, once."""

import atexit
import gc
import sys
from typing import Annotated, Literal, NoReturn

import typer

from orchestrator.cli import (
    commit,
    diff,
    doctor,
    evaluate,
    flags,
    init,
    log,
    mcp,
    notes,
    procedures,
    prune,
    report,
    run,
    status,
    undo,
    validate,
)
from orchestrator.cli.expansion import refuse_expanded_glob
from orchestrator.cli.review.command import review
from orchestrator.cli.text import remark
from orchestrator.core.errors import Interrupted, OrchestratorError
from orchestrator.views.errors import plain_errors

BUG_EXIT_CODE = 70
# At Python's usual 700, looking for cycles takes 7% of a run's CPU.
ALLOCATIONS_BETWEEN_COLLECTIONS = 30_000


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(metavar="SHELL", help="bash, zsh or fish.")],
    runs_dir: flags.UnusedRunsDir = flags.RUNS,
) -> None:
    """Print a shell's completion script."""
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="orchestrator", complete_var="_ORCHESTRATOR_COMPLETE", shell=shell))


# In the order of `--help`.
COMMANDS = (
    run.run,
    run.do,
    run.plan,
    evaluate.eval,
    run.resume,
    run.cancel,
    status.status,
    status.runs,
    diff.diff,
    log.log,
    undo.undo,
    undo.rewind,
    review,
    report.report,
    commit.commit,
    notes.notes,
    procedures.procedures,
    validate.validate,
    doctor.doctor,
    init.init,
    prune.prune,
    validate.schema,
    completion,
    mcp.mcp,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"orchestrator {version('chunk-orchestrator')}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run a repetitive LLM job in batches from one saved checkpoint, with a ledger, resume and undo."""


def main() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    # On its way out, Python would search all that was imported for cycles, which takes a tenth of a short command.
    atexit.register(gc.freeze)
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_overview)
    # Setting every command up takes longer than a short one does.
    for command in [each for each in COMMANDS if [each.__name__] == sys.argv[1:2]] or COMMANDS:
        app.command()(command)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with plain_errors():
            refuse_expanded_glob(sys.argv[1:])
            app(prog_name="orchestrator")
    except OrchestratorError as error:
        _leave(error)
    except KeyboardInterrupt:
        _leave(Interrupted("Stopped."))
    except Exception:
        _report_bug()


def _leave(error: OrchestratorError) -> NoReturn:
    remark(str(error), "red")
    sys.exit(error.exit_code)


def _report_bug() -> NoReturn:
    import traceback

    remark(traceback.format_exc(), "dim")
    remark("This is a bug in orchestrator. The ledger is whole, and `orchestrator resume` goes on.", "red")
    sys.exit(BUG_EXIT_CODE)
