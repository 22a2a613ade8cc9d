"""Has the steps that read an earlier step's rows follow an undo or a correction at once."""

from orchestrator.operations.open import Job
from orchestrator.operations.refresh import list_step
from orchestrator.sinks.output_file import write_results
from orchestrator.sources.listing import source_for


def follow_results(job: Job) -> None:
    """Lists again each step whose rows have changed, so that no output keeps what was made from the old ones.

    It asks no model. If it is cut off, `resume` does the same.
    """
    for step in job.ledger.steps:
        if step.source_step and step.is_listed and step.is_outdated:
            workspace = job.shell_for(step.recipe).workspace
            list_step(step, source_for(step.recipe, workspace, job.notice, step=step), workspace, job.notice, job.stop)
            write_results(step, job.workspace, job.notice)
    if job.ledger.state[0] == "finished" and job.ledger.items.tally().pending:
        job.ledger.set_state("paused")
