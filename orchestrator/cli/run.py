"""The `run`, `do`, `plan`, `resume` and `cancel` commands. Each imports the engine only when it is called."""

import sys
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option

from orchestrator.cli import flags
from orchestrator.cli.diff import print_diff
from orchestrator.cli.pager import print_lines, write_out
from orchestrator.cli.run_flags import with_run_flags
from orchestrator.cli.status import status_lines, what_next
from orchestrator.cli.text import remark, say, say_lines, styled, warn
from orchestrator.core.errors import InputError
from orchestrator.ledger.ledger import Ledger
from orchestrator.recipe.paths import is_stream

if TYPE_CHECKING:
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.execute import RunResult
    from orchestrator.operations.options import Options


Review = Annotated[bool, Option("--review", help="Show each batch and ask before it is written.")]


@with_run_flags()
def run(options: "Options", recipe: flags.RecipeFile, review: Review = False) -> None:
    """Run a recipe, after showing its plan and asking you.

    If a run of the same recipe is unfinished, this continues it.
    """
    from orchestrator.recipe.load import read_recipe_text

    _run(recipe, read_recipe_text(recipe), options, review)


@with_run_flags(without=("settings", "pass_env"))
def do(
    options: "Options",
    task: Annotated[str, Argument(metavar="TASK", help="What to do with each file, in quotes.")],
    globs: Annotated[list[str], Argument(metavar="GLOB", help="The files: paths, folders or globs in quotes.")],
    matching: Annotated[
        str | None, Option("--matching", metavar="REGEX", help="Only the files whose text matches.")
    ] = None,
    check: Annotated[
        str | None, Option("--check", metavar="COMMAND", help="A command that each changed file, {path}, must pass.")
    ] = None,
    verify: Annotated[
        str | None,
        Option("--verify", metavar="COMMAND", help="A command that must pass after each batch of files, {paths}."),
    ] = None,
    review: Review = False,
) -> None:
    """Run a task on some files, without a recipe.

    If the run stops, type the same command again to continue it.

    \b
    Example: orchestrator do "Add type hints." 'src/**/*.py'
    """
    from orchestrator.operations.do import DoArguments, recipe_for

    typed = DoArguments(task=task, globs=globs, matching=matching, check=check, verify=verify)
    _run(*recipe_for(typed, options), options, review)


@with_run_flags(without=("limit", "dry_run", "exit_code", "fresh", "keep_going", "detach"))
def plan(
    options: "Options",
    recipe: flags.RecipeFile,
    save: Annotated[
        Path | None, Option("--save", metavar="FILE", help="Save the plan as a recipe that needs no planner.")
    ] = None,
) -> None:
    """Show a recipe's plan, a trial of it and its estimated cost.

    None of your files is changed. Making and trying a plan can call a model, which costs money.
    """
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.start import run_recipe
    from orchestrator.planning.saving import require_savable, save_plan
    from orchestrator.recipe.load import read_recipe_text

    options = replace(options, mode="plan")
    text, terminal = read_recipe_text(recipe), Terminal(plan_is_result=True)
    if save:
        require_savable(save)
    result = terminal.run(run_recipe(recipe, text, options, terminal))
    if result.error:
        raise result.error
    if save and (preview := terminal.display.preview):
        save_plan(save, text, options.settings, preview.plan, terminal.display.step)
        remark(f"Saved the plan as {save}.")
        if preview.agreement and preview.plan.script:
            remark("The script in it is now your own: runs of that recipe take no sample, and promise no agreement.")


@with_run_flags(without=("root", "settings", "dry_run", "exit_code", "fresh"))
def resume(
    options: "Options",
    name: flags.RunName = None,
    retry: Annotated[bool, Option("--retry", help="Also do the failed and the undone items again.")] = False,
    refresh: Annotated[bool, Option("--refresh", help="List the items again, and do new and changed ones.")] = False,
    recipe: Annotated[
        Path | None, Option("--recipe", metavar="FILE", help="Use this edited recipe for the remaining items.")
    ] = None,
    resubmit: Annotated[
        bool, Option("--resubmit", help="Send requests again that may not have reached the batch API.")
    ] = False,
    review: Review = False,
) -> None:
    """Continue a run that has stopped, or retry its failures.

    The run keeps its own recipe, models and workspace. Finished items are not done again.
    """
    from orchestrator.operations.resume import resume_run

    _execute(
        partial(resume_run, name, retry=retry, recipe=recipe),
        replace(options, refresh=refresh, resubmit=resubmit),
        review,
    )


def cancel(name: flags.RunName = None, runs_dir: flags.RunsDir = flags.RUNS) -> None:
    """Cancel a run's requests at a provider's batch API.

    This is for runs that were started with --engine batch. The answers that are ready are kept. To stop any other
    run, press Ctrl-C in its terminal.
    """
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.cancel import cancel_submissions
    from orchestrator.operations.options import Options

    terminal = Terminal()
    names = terminal.run(cancel_submissions(name, Options(runs_dir), terminal))
    then = "`orchestrator resume` lands the finished part and sends the rest again"
    say(f"Cancelled {', '.join(names)}. {then}." if names else "Nothing is left to cancel.")


def _run(recipe: Path, text: str, options: "Options", review: bool) -> None:
    from orchestrator.operations.start import run_recipe

    _execute(partial(run_recipe, recipe, text), options, review)


def _execute(
    work: Callable[["Options", "Terminal"], Coroutine[None, None, "RunResult"]], options: "Options", review: bool
) -> None:
    from orchestrator.cli.terminal import Terminal

    terminal = Terminal()
    if not review:
        _finish(terminal.run(work(options, terminal)), options)
    if options.mode != "run":
        raise InputError("--dry-run lands nothing, so --review has nothing to ask. Leave one of them out.")
    from orchestrator.cli.review.live import LiveReview

    reviewer = LiveReview(terminal)
    result = terminal.run(work(replace(options, reviewer=reviewer), terminal))
    if not terminal.stop.asked:
        reviewer.offer_to_spread(result.status.run, options)
    _finish(result, options)


def _print_rows(ledger: Ledger, result: "RunResult", options: "Options") -> None:
    """An unfinished run prints no rows, so that none comes twice after a resume. Only --limit prints a part."""
    from orchestrator.operations.streams import lines_to_print

    if result.error or (result.status.items.pending and options.limit is None):
        warn("No rows were printed, since the run has not ended. `orchestrator resume` prints all of them when it has.")
    elif sys.stdout.isatty():
        print_lines(styled(line.decode().rstrip("\r\n")) for line in lines_to_print(ledger))
    else:
        write_out(lines_to_print(ledger))


def _finish(result: "RunResult", options: "Options") -> NoReturn:
    with Ledger(options.runs_dir / result.status.run) as ledger:
        prints_rows = any(is_stream(step.outline.output) for step in ledger.steps)
        if prints_rows:
            _print_rows(ledger, result, options)
        elif options.mode == "dry":
            print_diff(ledger, None)
    # A diff or rows on standard output may go to another program, so the status stays out of them.
    say_lines(status_lines(result.status), stderr=result.status.dry_run or prints_rows)
    if why := result.error or result.status.reason:
        warn(str(why))
    if advice := what_next(result.status):
        remark(advice, "dim")
    raise Exit(result.exit_code)
