"""What a run did, in a few lines."""

from collections import Counter, defaultdict

from orchestrator.core.markup import as_json
from orchestrator.ledger.label_counts import count_labels
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.operations.status import current_status
from orchestrator.views.labels import label_lines
from orchestrator.views.status import failure_text, items_text, submissions_text
from orchestrator.views.wording import shortened

MOST_FAILURES = 3
MOST_FIELDS = 5
MOST_VALUES = 8
LONGEST_VALUE = 40
LABEL_BYTES = 1_000


def summarise(ledger: Ledger) -> str:
    """The summary holds no name, time or cost, so that the same work gives the same conversation.

    Callers add it to a checkpoint, so with any change to its words they pay again for the maps that start there.
    """
    status, lines = current_status(ledger, failures=MOST_FAILURES), []
    how = "tried as a dry run" if status.dry_run else "run"
    for step, standing in zip(ledger.steps, status.steps, strict=True):
        what, task = f"Step {step.step_name}" if step.step_name else "This task", shortened(step.recipe.task, 200)
        if standing.state == "waiting":
            lines.append(f"{what} has not started: {task}")
            continue
        lines += [f"{what} was {how} in batches: {task}", items_text(standing.items)]
        if step.recipe.output:
            lines += _frequencies(step)
        if step.recipe.output and step.recipe.output.each:
            lines += label_lines([each for each in count_labels(step) if each.within], LABEL_BYTES)
    if status.submissions:
        lines.append(f"{submissions_text(status.submissions)} Resuming the run collects the answers.")
    lines += [failure_text(each, 160) for each in status.failures]
    # The note on an output file that was left alone names the run's folder.
    with_folder = {step.labelled(step.step_state.output_problem or "") for step in ledger.steps}
    lines += [shortened(problem, 600) for problem in status.problems if problem not in with_folder]
    return "\n".join(lines)


def _frequencies(step: StepLedger) -> list[str]:
    """Counts the values of the fields that take only a few short ones, such as labels."""
    fields: dict[str, Counter[str]] = defaultdict(Counter)
    for standing in step.items.statuses("done"):
        for name, value in (standing.result or {}).items():
            if len(fields[name]) <= MOST_VALUES:
                fields[name][as_json(value)] += 1
    return [
        f"{shortened(name, LONGEST_VALUE)}: {', '.join(f'{value} {times:,}' for value, times in values.most_common())}"
        for name, values in fields.items()
        if len(values) <= MOST_VALUES and max(map(len, values)) <= LONGEST_VALUE
    ][:MOST_FIELDS]
