"""The `eval` command. It imports the engine only when it is called."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

from typer import Argument, Exit, Option

from orchestrator.cli import flags
from orchestrator.cli.run_flags import EFFORTS, with_run_flags
from orchestrator.cli.text import remark, say_json, say_lines
from orchestrator.core.errors import InputError
from orchestrator.core.plan import Effort

if TYPE_CHECKING:
    from orchestrator.operations.options import Options

NOT_FOR_EVAL = ("model", "effort", "limit", "dry_run", "exit_code", "keep_going", "pass_env", "engine", "detach")
GOLD = "The column with the right answers, or FIELD=COLUMN. Repeat it for several fields."


@with_run_flags(without=NOT_FOR_EVAL)
def eval(
    options: "Options",
    recipes: Annotated[list[Path], Argument(metavar="RECIPE", help="One recipe, or several that read the same rows.")],
    gold: Annotated[list[str], Option("--gold", metavar="COLUMN", help=GOLD)],
    sample: Annotated[int, Option("--sample", metavar="N", min=1, help="How many random rows to score.")] = 200,
    seed: Annotated[int, Option("--seed", metavar="N", help="The seed of the random sample.")] = 0,
    models: Annotated[list[str] | None, Option("--model", metavar="MODEL", help="A model to score.")] = None,
    efforts: Annotated[
        list[str] | None, Option("--effort", metavar="LEVEL", help=f"An effort to score: {EFFORTS}.")
    ] = None,
    sizes: Annotated[
        list[int] | None, Option("--batch-size", metavar="N", min=1, help="A batch size to score.")
    ] = None,
    step: Annotated[
        str | None, Option("--step", metavar="NAME", help="The step to score, if the recipe has several.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Measure accuracy and cost on rows with known answers.

    Give several recipes, or repeat --model, --effort or --batch-size, to compare them on the same random sample. No
    output file is written.
    """
    from orchestrator.cli.preview import preview_lines
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.eval.candidates import EvalOptions
    from orchestrator.operations.eval.evaluate import SampleCosts, evaluate
    from orchestrator.views.evaluation import evaluation_parts, sample_cost_parts, spent_text

    def show_costs(costs: SampleCosts) -> None:
        terminal.display.stop_drawing()
        say_lines(preview_lines(sample_cost_parts(costs)), stderr=True)

    if unknown := [effort for effort in efforts or () if effort not in get_args(Effort)]:
        raise InputError(f"--effort {unknown[0]}: there is no such level. Choose from: {EFFORTS}.")
    request, terminal = (
        EvalOptions(recipes, gold, sample, seed, step, models or (), efforts or (), sizes or ()),
        Terminal(),
    )
    found = terminal.run(evaluate(request, options, terminal, show_costs))
    if as_json:
        say_json(asdict(found))
    else:
        say_lines(preview_lines(evaluation_parts(found)))
    remark(spent_text(found), "dim")
    # A few failed rows are part of a score, but with no answer at all there is none.
    raise Exit(int(any(len(each.failures) == each.sampled for each in found.candidates)))
