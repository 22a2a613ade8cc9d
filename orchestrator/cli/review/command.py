"""The `review` command."""

import sys
from typing import Annotated

from typer import Exit, Option

from orchestrator.cli import flags
from orchestrator.cli.text import console, warn
from orchestrator.core.errors import InputError


def review(
    name: flags.RunName = None,
    by_pattern: Annotated[
        bool, Option("--by-pattern", help="Show each kind of change once, the unusual ones first.")
    ] = False,
    batch: Annotated[
        int | None, Option("--batch", metavar="N", help="Start at this batch, even if you have reviewed it.")
    ] = None,
    sample: Annotated[
        int | None, Option("--sample", metavar="N", help="Judge N random items, to measure the run's accuracy.")
    ] = None,
    fresh: Annotated[
        bool, Option("--fresh", help="With --sample: forget your verdicts and draw a new sample.")
    ] = False,
    spread: Annotated[
        bool, Option("--spread", help="Start by offering to redo the items that are like those you redid.")
    ] = False,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="The model for a redo.")] = None,
    budget_usd: flags.BudgetUsd = None,
    budget_tokens: flags.BudgetTokens = None,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Go through a run's changes, and keep, undo or redo each.

    Your decisions are stored, so a review continues where you left it. Type ? at a prompt to see the keys.
    """
    from orchestrator.cli.pager import print_lines
    from orchestrator.cli.review.actions import Actions
    from orchestrator.cli.review.batches import BatchReview
    from orchestrator.cli.review.pattern_list import PatternList
    from orchestrator.cli.review.patterns import PatternReview
    from orchestrator.cli.review.sample import SampleReview
    from orchestrator.cli.review.screen import Screen
    from orchestrator.cli.terminal import Terminal
    from orchestrator.ledger.ledger import Ledger
    from orchestrator.ledger.runs import Runs
    from orchestrator.operations.open import refuse_dry
    from orchestrator.operations.options import Options
    from orchestrator.operations.status import what_is_missing

    _require_one_kind(by_pattern, batch, sample, fresh)
    if spread and (by_pattern or batch is not None or sample is not None):
        raise InputError("--spread goes on with its own batches, so it takes no --batch, --by-pattern or --sample.")
    folder, terminal = Runs(runs_dir).find(name), Terminal(reviewing=True)
    options = Options(runs_dir, model=model, budget_usd=budget_usd, budget_tokens=budget_tokens)
    with Ledger(folder, write=sample is not None) as ledger:
        if by_pattern and (ledger.setup.dry or not (terminal.can_ask and sys.stdout.isatty())):
            print_lines(PatternList(ledger).lines(None))
            return
        refuse_dry(folder)
        for problem in what_is_missing(ledger)[1]:
            warn(problem)
        start = None if batch is None else ledger.batches.get(batch).number
        actions = Actions(ledger, options, terminal, Screen(terminal, console()))

        async def go_through() -> None:
            await actions.read_corrections()
            if sample is not None:
                await SampleReview(actions, sample).run(fresh=fresh)
            else:
                first = await actions.spreading.ask_about_stored() if spread else []
                if first is not None:
                    await (PatternReview(actions).run() if by_pattern else BatchReview(actions).run(start, first))
                actions.sum_up()

        terminal.run(go_through())
    raise Exit(int(actions.had_trouble))


def _require_one_kind(by_pattern: bool, batch: int | None, sample: int | None, fresh: bool) -> None:
    if by_pattern and batch is not None:
        raise InputError("--by-pattern looks at the whole run, so it takes no --batch. Leave one of them out.")
    if sample is None:
        if fresh:
            raise InputError("--fresh draws a new sample, so it goes with --sample N.")
    elif by_pattern or batch is not None:
        raise InputError("--sample draws from the whole run, so it takes no --batch or --by-pattern. Leave one out.")
    elif sample < 1:
        raise InputError(f"--sample {sample}: give how many items to judge, at least 1. For 100, write --sample 100.")
