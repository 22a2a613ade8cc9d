"""Tells an output file that lacks the run's results from one that the user has edited."""

from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.ledger.ledger import StepLedger
from orchestrator.workspace.presence import is_same_file

PENDING = "pending: the run has not finished"
"""How `_error` starts in a pending row. It repeats `sources.output_rows`, which `status` does not import."""


def missing_output(step: StepLedger) -> str | None:
    """The output file's path, if it is gone or an older version has taken its place."""
    output, state = step.outline.output, step.step_state
    if output is None or state.results_due or state.output_problem or not step.items.tally().done:
        return None
    file = Path(step.setup.root, output)
    written = step.last_written(file.resolve().name)
    if not written.exists():
        return None
    with suppress(OSError):
        if is_same_file(file, written) or not is_older_version(step, written, file):
            return None
    return output


def is_older_version(step: StepLedger, written: Path, file: Path) -> bool:
    """Whether an output file that differs from what was `written` is from before that, and so no edit of it."""
    if not file.stat().st_size or any(is_same_file(file, backup) for backup in step.folder.glob("replaced-*")):
        return True
    pending = _pending_rows(step, written, file)
    return pending > 0 and pending > _pending_rows(step, written, written)


def _pending_rows(step: StepLedger, written: Path, file: Path) -> int:
    if written.suffix.lower() not in (".xlsx", ".parquet"):
        with file.open("rb") as stream:
            return sum(line.count(PENDING.encode()) for line in stream)
    # Imported here, so that `status` starts quickly when the file is as it was.
    from orchestrator.sinks.output.formats.registry import format_of
    from orchestrator.sources.output_rows import ERROR

    try:
        rows = format_of(step.recipe).edited_rows(file, file.name, written)
        return sum(str(row.values.get(ERROR)).startswith(PENDING) for row in rows)
    except InputError:
        return 0  # It may have a password, or its sheet another name. Whoever reads corrections from it says so.
