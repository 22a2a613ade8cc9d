"""Says what happened in the demo's run. Every name and figure is read from the run's ledger."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from textwrap import fill

from orchestrator.core.wording import count
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.runs import Runs

WIDTH = 100
WORKERS = {"script": "The script", "agent": "The sub-agent"}
ROW = "  {:<9}{:<11}{:<24}{:<12}{:>9}{:>12}"


def step_lines(step: StepLedger) -> Iterator[str]:
    plan = step.plan()
    if step.recipe.script:
        origin = "The recipe supplied the script, which defers the files that it cannot do to the sub-agent."
    elif plan and plan.script:
        origin = "The model wrote the script, as the planner. The script was tried before it changed any file."
    else:
        origin = "The planner gave no script that could be used, so the sub-agent got every file."
    yield f'Step "{step.step_name}": {origin}'
    files = defaultdict(list)
    for batch, outcomes in step.batches.kept():
        files[batch.worker] += [Path(outcome.item.name).name for outcome in outcomes]
    for worker, names in files.items():
        yield f"  {WORKERS[worker]} did {count(len(names), 'file')}: {', '.join(names)}."


def request_lines(ledger: Ledger) -> Iterator[str]:
    yield ROW.format("Request", "Role", "About", "Checkpoint", "Tokens in", "Tokens out")
    for request in ledger.requests.exchanges():
        role, about = "planner", "the plan"
        if request.step is not None and request.role != "planner":
            role, about = "sub-agent", f"{ledger.steps[request.step].step_name}, {count(request.items, 'file')}"
        tokens = (f"{request.usage.prompt:,}", f"{request.usage.output:,}") if request.usage else ("?", "?")
        yield ROW.format(request.number, role, about, request.checkpoint[:8], *tokens)


def dropped_text(ledger: Ledger) -> str:
    total, planning = ledger.requests.totals().dropped, ledger.requests.totals("planner").dropped
    checkpoint = ledger.steps[-1].step_state.checkpoint_tokens
    return (
        f"In all, {total:,} tokens were dropped: {planning:,} from planning and {total - planning:,} from the "
        f"sub-agent's batches. Each batch of the last step saw the same checkpoint of about {checkpoint:,} tokens, "
        "and nothing of the planning or of earlier files. So the thousandth batch would be as short as the first."
    )


def explanation(ledger: Ledger) -> Iterator[str]:
    yield "A script costs no tokens, so it does the plain files. The sub-agent, which is the model, does the rest."
    for step in ledger.steps:
        yield ""
        yield from step_lines(step)
    yield ""
    yield (
        "A checkpoint is the fixed start of a conversation: the task, the examples and how to answer. A batch adds "
        "its files to the checkpoint. Afterwards those files and the model's answer are dropped from the context."
    )
    yield ""
    yield from request_lines(ledger)
    yield ""
    yield dropped_text(ledger)


if __name__ == "__main__":
    with Ledger(Runs(Path("runs")).find(None)) as latest:
        for line in explanation(latest):
            print(fill(line, WIDTH, break_on_hyphens=False))
