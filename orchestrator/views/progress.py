"""Events of a run in words."""

from orchestrator.operations.options import Opened, StepStarted


def opened_text(event: Opened) -> str:
    return f"{'Resuming' if event.resumed else 'Starting'} {event.folder.name}"


def step_title(step: StepStarted) -> str:
    return f"Step {step.number} of {step.count}: {step.name}"
