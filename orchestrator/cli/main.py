"""The `orchestrator` command. Errors are handled here, once."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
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
from orchestrator.cli.help import CommandsUnderHeadings, FlagsUnderHeadings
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
    """Print the script that gives your shell tab completion.

    \b
    In bash: eval "$(orchestrator completion bash)"
    In zsh:  eval "$(orchestrator completion zsh)"
    In fish: orchestrator completion fish | source
    """
    from typer.completion import get_completion_script  # type: ignore[attr-defined]

    print(get_completion_script(prog_name="orchestrator", complete_var="_ORCHESTRATOR_COMPLETE", shell=shell))


# As `--help` lists them.
COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Everyday commands": (init.init, run.run, run.do, status.status, diff.diff, run.resume, undo.undo, commit.commit),
    "Before a run": (validate.validate, run.plan, evaluate.eval, doctor.doctor),
    "Looking at a run": (review, report.report, log.log, notes.notes),
    "Managing runs": (status.runs, undo.rewind, run.cancel, prune.prune, procedures.procedures),
    "Editors, shells and coding agents": (validate.schema, completion, mcp.mcp),
}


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
    """Do one task on many files or rows, with a script where that is enough and a model where it is not.

    \b
    To start, write a recipe with `orchestrator init`, edit it, and then type
    `orchestrator run recipe.yaml`. `orchestrator init --list` shows examples,
    and `orchestrator COMMAND --help` explains a command.
    """


def _app() -> typer.Typer:
    app = typer.Typer(
        cls=CommandsUnderHeadings,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_overview)
    headings = {command: heading for heading, commands in COMMANDS.items() for command in commands}
    # Setting every command up takes longer than a short one does, so only the one that was typed is set up.
    typed = [command for command in headings if [command.__name__] == sys.argv[1:2]]
    for command in typed or headings:
        app.command(cls=FlagsUnderHeadings, rich_help_panel=headings[command])(command)
    return app


def _prepare_streams() -> None:
    """As in git, a closed stream (`>&-`) becomes the null device. The next file to be opened would take its place."""
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is None:
            if (null := os.open(os.devnull, os.O_WRONLY)) != descriptor:
                os.dup2(null, descriptor)
                os.close(null)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "w", closefd=False))
        getattr(sys, name).reconfigure(errors="backslashreplace")


def main() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    # On its way out, Python would search all that was imported for cycles, which takes a tenth of a short command.
    atexit.register(gc.freeze)
    _prepare_streams()
    try:
        with plain_errors():
            refuse_expanded_glob(sys.argv[1:])
            _app()(prog_name="orchestrator")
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
