"""The `review` command."""

import sys
from typing import Annotated

from typer import Exit, Option

from orchestrator.cli import flags
from orchestrator.cli.flags import RUNS
from orchestrator.cli.text import console, warn
from orchestrator.core.errors import InputError


def review(
    name: flags.RunName = None,
    by_pattern: Annotated[bool, Option("--by-pattern", help="Show like changes once, the unusual first.")] = False,
    batch: Annotated[int | None, Option("--batch", help="Start at this batch, even if it has a verdict.")] = None,
    model: Annotated[str | None, Option("--model", help="The model for a redo.")] = None,
    budget_usd: flags.BudgetUsd = None,
    budget_tokens: flags.BudgetTokens = None,
    runs_dir: flags.RunsDir = RUNS,
) -> None:
    """Go through the changes: keep, undo, or redo with a comment. Goes on where it was left."""
    from orchestrator.cli.pager import print_lines
    from orchestrator.cli.review.actions import Actions
    from orchestrator.cli.review.batches import BatchReview
    from orchestrator.cli.review.patterns import PatternList, PatternReview
    from orchestrator.cli.review.screen import Screen
    from orchestrator.cli.terminal import Terminal
    from orchestrator.ledger.ledger import Ledger
    from orchestrator.ledger.runs import Runs
    from orchestrator.operations.open import refuse_dry
    from orchestrator.operations.options import Options
    from orchestrator.operations.status import what_is_missing

    if by_pattern and batch is not None:
        raise InputError("--by-pattern looks at the whole run, so it takes no --batch. Leave one of them out.")
    folder, terminal = Runs(runs_dir).find(name), Terminal(reviewing=True)
    options = Options(runs_dir, model=model, budget_usd=budget_usd, budget_tokens=budget_tokens)
    with Ledger(folder) as ledger:
        if by_pattern and (ledger.setup.dry or not (terminal.can_ask and sys.stdout.isatty())):
            print_lines(PatternList(ledger).lines(None))
            return
        refuse_dry(folder)
        for problem in what_is_missing(ledger)[1]:
            warn(problem)
        start = None if batch is None else ledger.batches.get(batch).number
        actions = Actions(ledger, options, terminal, Screen(terminal, console()))
        terminal.run(PatternReview(actions).run() if by_pattern else BatchReview(actions).run(start))
        actions.sum_up()
    raise Exit(int(actions.had_trouble))
