"""A run as one HTML file that needs no network."""

import base64
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path, PurePath
from typing import TextIO

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from orchestrator.core.errors import InputError
from orchestrator.core.markup import as_json
from orchestrator.core.plan import Plan
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.status import StepStatus
from orchestrator.operations.status import current_status
from orchestrator.recipe.paths import LEDGER_FILE
from orchestrator.recipe.schema import Recipe
from orchestrator.report.batches import read_batches
from orchestrator.report.charts import charts_of
from orchestrator.report.text import item_without_keys, script_json, shown
from orchestrator.views.accuracy import interval_text, remarks_on, share_text, verdicts_text
from orchestrator.views.agreement import (
    has_evidence,
    label_text,
    promise_text,
    sample_text,
    uncertified_text,
    worst_first,
)
from orchestrator.views.status import awaits_first_bill, flagged_by_reason, submissions_text, tally_text, workers_text
from orchestrator.views.wording import count, dollars, in_step
from orchestrator.workspace.files import replacing


@dataclass(frozen=True, slots=True)
class StepSection:
    recipe: Recipe
    status: StepStatus
    plan: Plan | None
    models: list[str]
    batches: int


def write_report(ledger: Ledger, output: Path) -> None:
    """Only reads the ledger, so it works while the run is going."""
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file, such as --output {output / 'report.html'}.")
    if output.name.startswith(LEDGER_FILE):
        raise InputError(f"{output} is the name of a run's ledger. Name another file, such as report.html.")
    try:
        with _open_output(output) as stream:
            stream.writelines(_render(ledger))
    except OSError as error:
        raise InputError(f"{output} cannot be written: {error.strerror}. Name another file with --output.") from None


def _open_output(output: Path) -> AbstractContextManager[TextIO]:
    if output.exists() and not output.is_file():  # A pipe or a device cannot be replaced.
        return output.open("w", encoding="utf-8")
    file = Path(os.path.realpath(output))
    file.parent.mkdir(parents=True, exist_ok=True)
    return replacing(file)


def _render(ledger: Ledger) -> Iterator[str]:
    with ledger.database.snapshot():
        status, batches, setup = current_status(ledger, failures=0), read_batches(ledger), ledger.setup
        data = {"batches": batches.headings, "patterns": batches.patterns, "failures": _failures(ledger)}
        steps = [
            StepSection(
                step.recipe, standing, step.plan(), list(dict.fromkeys(step.models or ())), len(step.batches.all())
            )
            for step, standing in zip(ledger.steps, status.steps, strict=True)
        ]
        notes = {note.number: note for step in ledger.steps for note in step.notes.all()}
    script = _asset("page.js")
    return (
        _environment()
        .from_string(_asset("page.html"))
        .generate(
            status=status,
            states={state: number for state, number in asdict(status.items).items() if number and state != "total"},
            awaits_first_bill=awaits_first_bill(status.usage),
            workers=workers_text(status),
            accuracy_remarks=list(remarks_on(status)),
            steps=steps,
            # Names alone: a report is passed around, and where things are kept is no one else's business.
            workspace=PurePath(setup.root).name,
            notes=sorted(notes.values(), key=lambda note: (note.state != "active", not note.pinned)),
            flags=flagged_by_reason(status),
            charts=charts_of(status, batches.costs),
            batches=batches,
            patterns=len(batches.patterns),
            data=Markup(script_json(data)),
            bodies=((number, Markup(body)) for number, body in batches.bodies.items()),
            style=Markup(_asset("page.css")),
            script=Markup(script),
            script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        )
    )


def _environment() -> Environment:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_as_text, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "counted": count,
        "in_step": in_step,
        "tallied": tally_text,
        "promised": promise_text,
        "sampled": sample_text,
        "worst_first": worst_first,
        "label_figures": label_text,
        "uncertified": uncertified_text,
        "share": share_text,
        "interval": interval_text,
        "verdicts": verdicts_text,
        "as_json": as_json,
        "file_name": os.path.basename,
        "dollars": dollars,
        "number": "{:,}".format,
        "submitted": submissions_text,
    }
    environment.tests["evidence"] = has_evidence
    return environment


def _as_text(value: object) -> object:
    """Every value that the template prints comes through here."""
    return shown(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> str:
    return files("orchestrator.report").joinpath(name).read_text(encoding="utf-8")


def _failures(ledger: Ledger) -> list[tuple[str, list[str]]]:
    """Each reason once, with the items that failed for it."""
    names = defaultdict(list)
    for step in ledger.steps:
        for failure in step.items.failures():
            name = in_step(item_without_keys(failure.item).name, step.step_name)
            names[shown(failure.error or "")].append(shown(name))
    return sorted(names.items(), key=lambda pair: -len(pair[1]))
