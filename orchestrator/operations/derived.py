"""After an undo or a correction, brings the steps that read an earlier step's rows up to date at once."""

from orchestrator.core.errors import InputError, Interrupted
from orchestrator.ledger.ledger import StepLedger
from orchestrator.operations.listing import list_step
from orchestrator.operations.open import Job
from orchestrator.sinks.output.file import write_results
from orchestrator.sources.listing import source_for


def follow_results(job: Job) -> None:
    """Lists again each step whose rows have changed, so that no output keeps what was made from the old ones.

    It asks no model. If it is cut off, `resume` does the same.
    """
    has_followed = True
    for step in job.ledger.steps:
        if step.source_step and step.is_listed and step.is_outdated and not (has_followed := _follow(job, step)):
            break
    if job.ledger.state[0] == "finished" and (job.ledger.items.tally().pending or not has_followed):
        job.ledger.set_state("paused")


def _follow(job: Job, step: StepLedger) -> bool:
    """The undo or the correction is recorded by now, so an error here must not say that nothing was changed."""
    workspace = job.shell_for(step.recipe).workspace
    behind = f"Step {step.step_name} and those after it still have their old rows"
    try:
        source = source_for(step.recipe, workspace, job.source_settings, job.notice, step=step)
        list_step(step, source, workspace, job.notice, job.stop)
    except InputError as error:
        job.notice(f"{behind}: {error}")
        return False
    except Interrupted:
        raise Interrupted(f"Stopped. {behind}, until `orchestrator resume`.") from None
    write_results(step, job.workspace, job.notice)
    if problem := step.step_state.output_problem:
        job.notice(problem)
    return True
