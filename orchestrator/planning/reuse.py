"""Between runs and the library of procedures: what a run leaves there, and how a later one takes it up."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.markup import as_json, clip, element
from orchestrator.core.plan import Plan
from orchestrator.ledger.ledger import StepLedger
from orchestrator.planning.procedures import Library, Procedure, name_for
from orchestrator.planning.references import picked_context
from orchestrator.recipe.schema import Recipe
from orchestrator.workspace.workspace import Workspace

MOST_CONTEXT_BYTES = 30_000
MOST_ROWS_READ = 1_000


def job_kind(recipe: Recipe) -> str:
    """Says what the items are and what is made of them, such as "file to edits"."""
    makes = "targets" if recipe.items.target else "edits"
    if recipe.output:
        makes = f"results {digest(json.dumps(recipe.output.result_schema, sort_keys=True).encode())[:8]}"
    return f"{'finding' if recipe.items.findings else recipe.items.kind} to {makes}"


def basis_of(recipe: Recipe, context: dict[str, str]) -> str:
    """Hashes all that a plan is made from. Two recipes with the same basis have the same task."""
    said = recipe.model_dump(include={"task", "facts", "examples", "writable", "script", "instructions"})
    return digest(json.dumps([said, context], sort_keys=True).encode())


def procedures_for(recipe: Recipe, notice: Notify, *, reuse: bool) -> list[Procedure]:
    """Returns the procedure that the recipe names, or else those that fit its task."""
    kind = job_kind(recipe)
    if recipe.procedure is None:
        return Library().fitting(recipe.task, kind, recipe.items.columns, notice) if reuse else []
    if (named := Library().load(recipe.procedure)).kind != kind:
        raise InputError(
            f"Procedure {named.name} is for another kind of job ({named.kind}; this one is {kind}). "
            "Name another, or remove `procedure`."
        )
    return [named]


def plan_of(recipe: Recipe, workspace: Workspace, procedure: Procedure, context: dict[str, str]) -> Plan:
    required = recipe.strategy
    return Plan(
        procedure.strategy if required == "auto" else required,
        None if required == "agent" else procedure.script,
        procedure.instructions,
        {**context, **picked_context(workspace, procedure.context, MOST_CONTEXT_BYTES)},
        [example for example in procedure.examples if example not in _own_examples(recipe)],
        procedure.batch_size,
        "procedure",
        procedure.disputed,
    )


def offer_text(procedures: list[Procedure], room: int) -> str:
    offers = []
    for each in procedures:
        parts = {"task": each.task, "strategy": each.strategy, "script": each.script, "instructions": each.instructions}
        body = as_json({**parts, "lessons": each.lessons[:10]})
        offers.append(element("procedure", clip(body, room // len(procedures)), {"name": each.name}))
    return "\n".join(
        [
            "These plans worked for like tasks before. Adapt one, or write your own. To take one as it is, with its "
            'lessons, give its name as "procedure" and leave out what stays the same.',
            *offers,
        ]
    )


def hand_on_lessons(ledger: StepLedger, procedure: Procedure, *, with_decisions: bool) -> None:
    """Decisions hold only for the very same job: a glossary for one language is no help with another."""
    notes = ledger.notes
    with ledger.transaction():
        for lesson in procedure.lessons:
            notes.add(lesson, None, "procedure")
        for key, text in procedure.decisions.items() if with_decisions else ():
            notes.add(text, key, "procedure")


def save_procedure(ledger: StepLedger, notice: Notify) -> None:
    """Call this only for a run that has ended well."""
    recipe = ledger.recipe
    if (plan := ledger.plan()) is None or ledger.setup.conversation or recipe.command:
        return
    notes = [note for note in ledger.notes.all() if note.state == "active" and note.source != "user"]
    kind = job_kind(recipe)
    procedure = Procedure(
        name=name_for(recipe.task, recipe.facts, kind),
        task=recipe.task,
        facts=recipe.facts,
        kind=kind,
        basis=ledger.step_state.basis,
        strategy=plan.strategy,
        script=plan.script,
        instructions=plan.instructions,
        run=ledger.name,
        saved=datetime.now(UTC).isoformat(timespec="seconds"),
        items=ledger.items.tally().total,
        context=list(plan.context),
        examples=[*_own_examples(recipe), *plan.examples],
        batch_size=plan.batch_size,
        disputed=plan.disputed,
        lessons=[note.text for note in notes if not note.key],
        decisions={note.key: note.text for note in notes if note.key},
        columns=_columns_seen(ledger),
    )
    try:
        Library().save(procedure)
    except (OSError, InputError) as error:
        notice(f"The run is whole, but its procedure could not be saved: {error}")


def _columns_seen(ledger: StepLedger) -> list[str]:
    first = (each.item for each in islice(ledger.items.statuses(), MOST_ROWS_READ))
    rows = (row for item in first for row in item.rows or [item.row or {}])
    return ledger.recipe.items.columns or list(dict.fromkeys(name for row in rows for name in row))


def withdraw_procedure(ledger: StepLedger) -> None:
    """A run of which the user takes something back has not ended well after all."""
    library, name = Library(), name_for(ledger.recipe.task, ledger.recipe.facts, job_kind(ledger.recipe))
    with suppress(OSError, InputError):
        if library.load(name).run == ledger.name:
            library.remove(name)


def _own_examples(recipe: Recipe) -> list[dict[str, object]]:
    return [example.model_dump(exclude_none=True) for example in recipe.examples]
