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
ROW = "  {:<9}{:<11}{:<21}{:<12}{:>9}{:>12}{:>12}"


def step_lines(step: StepLedger) -> Iterator[str]:
    plan = step.plan()
    if step.recipe.script:
        origin = "The recipe supplied the script, which defers the hard files to the sub-agent."
    elif plan and plan.script:
        origin = "The model wrote the script, as the planner. To audit it, the sub-agent tried some files too."
    else:
        origin = "The planner gave no script that could be used, so the sub-agent got every file."
    yield f'Step "{step.step_name}": {origin}'
    files = defaultdict(list)
    for batch, outcomes in step.batches.kept():
        files[batch.worker] += [Path(outcome.item.name).name for outcome in outcomes]
    for worker, names in sorted(files.items(), reverse=True):
        yield f"  {WORKERS[worker]} did {count(len(names), 'file')}: {', '.join(names)}."


def request_lines(ledger: Ledger) -> Iterator[str]:
    yield ROW.format("Request", "Role", "About", "Checkpoint", "Tokens in", "From cache", "Tokens out")
    for request in ledger.requests.exchanges():
        role, about = "planner", "the plan"
        if request.step is not None and request.role != "planner":
            role, about = "sub-agent", f"{ledger.steps[request.step].step_name}, {count(request.items, 'file')}"
        usage = request.usage
        tokens = [f"{each:,}" for each in (usage.prompt, usage.cache_read, usage.output)] if usage else ["?"] * 3
        yield ROW.format(request.number, role, about, request.checkpoint[:8], *tokens)


def dropped_text(ledger: Ledger) -> str:
    total, planning = ledger.requests.totals().dropped, ledger.requests.totals("planner").dropped
    checkpoint = ledger.steps[-1].step_state.checkpoint_tokens
    return (
        f"In all, {total:,} tokens were dropped: {planning:,} from planning and {total - planning:,} from the "
        f"sub-agent's batches. In the last step, each request began with the same checkpoint of about {checkpoint:,} "
        "tokens, and held nothing of the planning or of earlier files. So the context does not grow with the job."
    )


def explanation(ledger: Ledger) -> Iterator[str]:
    yield "A script costs no tokens, so it does the plain files. The model does the rest, as the sub-agent."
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
