"""A run as one HTML file that needs no network."""

import base64
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path, PurePath
from typing import TextIO
from urllib.parse import urlencode

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import keys_read_once
from orchestrator.core.plan import Plan
from orchestrator.core.wording import by_worker, count, worker_name
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.status import Status, StepStatus
from orchestrator.operations.status import current_status
from orchestrator.recipe.paths import LEDGER_FILE
from orchestrator.recipe.schema import Recipe
from orchestrator.report.batches import BatchRow, read_contents
from orchestrator.report.charts import charts_of, peak_text
from orchestrator.report.data import entries_json, run_json
from orchestrator.report.entries import EntryMaker
from orchestrator.report.flags import flags_of
from orchestrator.report.table import label_text
from orchestrator.report.text import shown
from orchestrator.views.accuracy import interval_text, remarks_on, share_text, verdicts_text
from orchestrator.views.agreement import has_evidence, promise_text, sample_text, uncertified_text, worst_first
from orchestrator.views.disputed import in_words
from orchestrator.views.failures import by_reason
from orchestrator.views.preview import AUTHORS
from orchestrator.views.secrets import status_without_secrets
from orchestrator.views.status import awaits_first_bill, submissions_text
from orchestrator.views.wording import dollars, in_step
from orchestrator.workspace.files import replacing

# They become one script, and each uses only what those before it define.
SCRIPTS = (
    "run",
    "address",
    "elements",
    "filters",
    "marks",
    "lines",
    "blocks",
    "table",
    "patterns",
    "labels",
    "batches",
    "heading",
    "items",
    "main",
)


@frozen
class StepSection:
    recipe: Recipe
    status: StepStatus
    plan: Plan | None
    earlier_plans: list[Plan]
    """The plans with another script that made at least one batch."""
    models: list[str]
    batches: int


def write_report(ledger: Ledger, output: Path) -> None:
    """Only reads the ledger, so it works while the run is going."""
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file, such as --output {output / 'report.html'}.")
    if output.name.startswith(LEDGER_FILE):
        raise InputError(f"{output} is the name of a run's ledger. Name another file, such as report.html.")
    try:
        with _open_output(output) as stream, keys_read_once():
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
        status = _without_places(current_status(ledger, failures=0), ledger)
        failures = by_reason(status_without_secrets(each) for step in ledger.steps for each in step.items.failures())
        contents = read_contents(ledger, EntryMaker(ledger), failures)
        notes = {note.number: note for step in ledger.steps for note in step.notes.all()}
        script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in SCRIPTS)])
        yield from (
            _environment()
            .get_template("page.html")
            .generate(
                status=status,
                awaits_first_bill=awaits_first_bill(status.usage),
                accuracy_remarks=list(remarks_on(status)),
                steps=[_section(*pair, contents.batches) for pair in zip(ledger.steps, status.steps, strict=True)],
                # Names alone: a report is passed around, and where things are kept is no one else's business.
                workspace=PurePath(ledger.setup.root).name,
                files_changed=contents.files_changed,
                notes=sorted(notes.values(), key=lambda note: (note.state != "active", not note.pinned)),
                failures=failures,
                flags=[flag for step in ledger.steps for flag in flags_of(step)],
                charts=charts_of(ledger, status, contents.batches),
                peak_text=peak_text(ledger, contents.batches),
                contents=contents,
                run=Markup(run_json(ledger, status, contents, failures)),
                entries=map(Markup, entries_json(contents)),
                style=Markup(_asset("page.css")),
                script=Markup(script),
                script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
            )
        )


def _without_places(status: Status, ledger: Ledger) -> Status:
    """Takes the workspace's absolute path out of the status's messages, since a report is passed around."""
    folders = "|".join(re.escape(str(folder)) for folder in (ledger.setup.root, ledger.folder.absolute().parent))
    place = re.compile(rf"(?<![\w./-])(?:{folders})(?![\w.-])")
    reason, problems = status.reason and place.sub(".", status.reason), [place.sub(".", p) for p in status.problems]
    return replace(status, reason=reason, problems=problems)


def _without_model_folder(text: str) -> str:
    return re.sub(r"\blocal//.*/(?=[^/]*\.gguf)", "local/…/", text)


def _section(step: StepLedger, standing: StepStatus, batches: list[BatchRow]) -> StepSection:
    plan, own = step.plan(), [batch for batch in batches if batch.step == step.index]
    used = {batch.plan for batch in own if batch.worker == "script"}
    earlier = {
        each.script: each for number, each in step.plans() if number in used and each.script != (plan and plan.script)
    }
    return StepSection(
        step.recipe, standing, plan, [*earlier.values()], list(dict.fromkeys(step.models or ())), len(own)
    )


def _address(view: str = "items", **filters: object) -> str:
    """Makes a link for address.js to read. Text is escaped as in the page's records, so that filters match."""
    query = urlencode({key: _as_text(value) for key, value in filters.items() if value is not None})
    return f"#{view}?{query}" if query else f"#{view}"


def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"address": _address, "AUTHORS": AUTHORS}
    environment.filters |= {
        "in_words": in_words,
        "counted": count,
        "in_step": in_step,
        "by_worker": by_worker,
        "worker_name": worker_name,
        "promised": promise_text,
        "sampled": sample_text,
        "worst_first": worst_first,
        "uncertified": uncertified_text,
        "share": share_text,
        "interval": interval_text,
        "verdicts": verdicts_text,
        "as_dict": asdict,
        "label_text": label_text,
        "shown": shown,
        "without_model_folder": _without_model_folder,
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
    return files("orchestrator.report").joinpath("assets", name).read_text(encoding="utf-8")
