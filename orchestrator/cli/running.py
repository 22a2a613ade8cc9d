"""The commands that plan and run. Each imports the engine only when it is called."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from orchestrator.cli import flags
from orchestrator.cli.flags import HERE, RUNS, settings_of
from orchestrator.cli.text import console, remark, say, warn
from orchestrator.core.errors import InputError

if TYPE_CHECKING:
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.execute import RunResult
    from orchestrator.operations.options import Options


def run(
    recipe: flags.RecipeFile,
    root: flags.Root = HERE,
    settings: flags.Set = None,
    model: flags.Model = None,
    planner_model: flags.PlannerModel = None,
    limit: flags.Limit = None,
    budget_usd: flags.BudgetUsd = None,
    budget_tokens: flags.BudgetTokens = None,
    dry_run: flags.DryRun = False,
    exit_code: flags.ExitCode = False,
    fresh: flags.Fresh = False,
    no_cache: flags.NoCache = False,
    no_sandbox: flags.NoSandbox = False,
    yes: flags.Yes = False,
    runs_dir: flags.RunsDir = RUNS,
    review: flags.Review = False,
    engine: flags.Engine = None,
    detach: flags.Detach = False,
    keep_going: flags.KeepGoing = False,
) -> None:
    """Plan a recipe, show the plan, ask, and run it. Continues an unfinished run of the same recipe."""
    from orchestrator.operations.options import Options
    from orchestrator.recipe.load import read_recipe_text

    options = Options(
        runs_dir=runs_dir,
        root=root,
        settings=settings_of(settings),
        model=model,
        planner_model=planner_model,
        limit=limit,
        budget_usd=budget_usd,
        budget_tokens=budget_tokens,
        use_cache=not no_cache,
        sandboxed=not no_sandbox,
        yes=yes,
        engine=engine,
        detach=detach,
        fresh=fresh,
        mode="dry" if dry_run else "run",
        exit_code=exit_code,
        keep_going=keep_going,
    )
    _run(recipe, read_recipe_text(recipe), options, review)


def do(
    task: Annotated[str, Argument(metavar="TASK", help="What to do with each file, in quotes.")],
    globs: Annotated[list[str], Argument(metavar="GLOB...", help="Globs, files or folders.")],
    matching: Annotated[str | None, Option("--matching", help="Only files that contain this regex.")] = None,
    check: Annotated[str | None, Option("--check", help="A command that judges each file, {path}.")] = None,
    verify: Annotated[str | None, Option("--verify", help="A command that judges each batch, {paths}.")] = None,
    root: flags.Root = HERE,
    model: flags.Model = None,
    planner_model: flags.PlannerModel = None,
    limit: flags.Limit = None,
    budget_usd: flags.BudgetUsd = None,
    budget_tokens: flags.BudgetTokens = None,
    dry_run: flags.DryRun = False,
    exit_code: flags.ExitCode = False,
    fresh: flags.Fresh = False,
    no_cache: flags.NoCache = False,
    no_sandbox: flags.NoSandbox = False,
    yes: flags.Yes = False,
    runs_dir: flags.RunsDir = RUNS,
    review: flags.Review = False,
    engine: flags.Engine = None,
    detach: flags.Detach = False,
) -> None:
    """Run a task on some files, with no recipe. The same command again continues it."""
    from orchestrator.operations.do import Typed, recipe_for
    from orchestrator.operations.options import Options

    options = Options(
        runs_dir=runs_dir,
        root=root,
        model=model,
        planner_model=planner_model,
        limit=limit,
        budget_usd=budget_usd,
        budget_tokens=budget_tokens,
        use_cache=not no_cache,
        sandboxed=not no_sandbox,
        yes=yes,
        engine=engine,
        detach=detach,
        fresh=fresh,
        mode="dry" if dry_run else "run",
        exit_code=exit_code,
    )
    typed = Typed(task=task, globs=globs, matching=matching, check=check, verify=verify)
    _run(*recipe_for(typed, options), options, review)


def plan(
    recipe: flags.RecipeFile,
    save: Annotated[Path | None, Option("--save", help="Write the plan as a recipe that needs no planner.")] = None,
    root: flags.Root = HERE,
    settings: flags.Set = None,
    model: flags.Model = None,
    planner_model: flags.PlannerModel = None,
    budget_usd: flags.BudgetUsd = None,
    budget_tokens: flags.BudgetTokens = None,
    no_cache: flags.NoCache = False,
    no_sandbox: flags.NoSandbox = False,
    yes: flags.Yes = False,
    runs_dir: flags.RunsDir = RUNS,
    engine: flags.Engine = None,
) -> None:
    """Show the plan, its trial and an estimate. Changes nothing."""
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.options import Options
    from orchestrator.operations.save_plan import require_savable, save_plan
    from orchestrator.operations.start import run_recipe
    from orchestrator.recipe.load import read_recipe_text

    options = Options(
        runs_dir=runs_dir,
        root=root,
        settings=settings_of(settings),
        model=model,
        planner_model=planner_model,
        budget_usd=budget_usd,
        budget_tokens=budget_tokens,
        use_cache=not no_cache,
        sandboxed=not no_sandbox,
        yes=yes,
        engine=engine,
        mode="plan",
    )
    text, terminal = read_recipe_text(recipe), Terminal(plan_is_result=True)
    if save:
        require_savable(save)
    ending = terminal.run(run_recipe(recipe, text, options, terminal))
    if ending.error:
        raise ending.error
    if save and (preview := terminal.display.preview):
        save_plan(save, text, options.settings, preview.plan)
        remark(f"Saved the plan as {save}.")
        if preview.agreement and preview.plan.script:
            remark("The script in it is now your own: runs of that recipe take no sample, and promise no agreement.")


def resume(
    name: flags.RunName = None,
    retry: Annotated[bool, Option("--retry", help="Also do failed and undone items.")] = False,
    refresh: Annotated[bool, Option("--refresh", help="List the items again, and do new and changed ones.")] = False,
    keep_going: flags.KeepGoing = False,
    recipe: Annotated[Path | None, Option("--recipe", help="Use this edited recipe for what is left.")] = None,
    model: flags.Model = None,
    planner_model: flags.PlannerModel = None,
    limit: flags.Limit = None,
    budget_usd: flags.BudgetUsd = None,
    budget_tokens: flags.BudgetTokens = None,
    no_cache: flags.NoCache = False,
    no_sandbox: flags.NoSandbox = False,
    yes: flags.Yes = False,
    runs_dir: flags.RunsDir = RUNS,
    review: flags.Review = False,
    engine: flags.Engine = None,
    detach: flags.Detach = False,
    resubmit: Annotated[bool, Option("--resubmit", help="Send a submission that is in doubt again.")] = False,
) -> None:
    """Go on with a run, with its own recipe, models and workspace."""
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.options import Options
    from orchestrator.operations.resume import resume_run

    options = Options(
        runs_dir=runs_dir,
        model=model,
        planner_model=planner_model,
        limit=limit,
        budget_usd=budget_usd,
        budget_tokens=budget_tokens,
        use_cache=not no_cache,
        sandboxed=not no_sandbox,
        yes=yes,
        engine=engine,
        detach=detach,
        resubmit=resubmit,
        refresh=refresh,
        keep_going=keep_going,
    )
    terminal = Terminal()
    options = _with_review(options, terminal) if review else options
    _finish(terminal.run(resume_run(name, options, terminal, retry=retry, recipe=recipe)))


def cancel(name: flags.RunName = None, runs_dir: flags.RunsDir = RUNS) -> None:
    """Cancel what a run has at a provider's batch API. The finished part is kept."""
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.cancel import cancel_submissions
    from orchestrator.operations.options import Options

    terminal = Terminal()
    names = terminal.run(cancel_submissions(name, Options(runs_dir), terminal))
    then = "`orchestrator resume` lands the finished part and sends the rest again"
    say(f"Cancelled {', '.join(names)}. {then}." if names else "Nothing is left to cancel.")


def _run(recipe: Path, text: str, options: "Options", review: bool) -> None:
    from orchestrator.cli.diff_view import print_diff
    from orchestrator.cli.terminal import Terminal
    from orchestrator.ledger.ledger import Ledger
    from orchestrator.operations.start import run_recipe

    if options.exit_code and options.mode != "dry":
        raise InputError("--exit-code says whether a dry run would change anything. Add --dry-run, or leave it out.")
    terminal = Terminal()
    ending = terminal.run(run_recipe(recipe, text, _with_review(options, terminal) if review else options, terminal))
    if options.mode == "dry":
        with Ledger(options.runs_dir / ending.status.run) as ledger:
            print_diff(ledger, None)
    _finish(ending)


def _with_review(options: "Options", terminal: "Terminal") -> "Options":
    from orchestrator.cli.review.live import LiveReview

    if options.mode != "run":
        raise InputError("--dry-run lands nothing, so --review has nothing to ask. Leave one of them out.")
    return replace(options, reviewer=LiveReview(terminal))


def _finish(ending: "RunResult") -> None:
    from orchestrator.cli.status_view import next_steps, status_lines

    # A dry run's result is its diff, and why a run stopped is no result.
    out = console(stderr=ending.status.dry_run)
    for line in status_lines(ending.status):
        out.print(line)
    if ending.error:
        warn(str(ending.error))
    if steps := next_steps(ending.status):
        remark(steps, "dim")
    raise Exit(ending.exit_code)
