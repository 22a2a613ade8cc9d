"""Lists a step's items: when it starts, and again for `resume --refresh` or after an earlier step has changed."""

from collections.abc import Iterable, Iterator

from orchestrator.core.errors import InputError, Interrupted
from orchestrator.core.events import Notify
from orchestrator.core.item import Item
from orchestrator.core.protocols import Source
from orchestrator.core.stop import Stop
from orchestrator.ledger.ledger import StepLedger
from orchestrator.operations.findings import list_findings
from orchestrator.operations.open import Job
from orchestrator.operations.options import Options
from orchestrator.operations.refresh import refresh_items
from orchestrator.operations.rows_file import rows_digest
from orchestrator.process.shell import require_found
from orchestrator.recipe.schema import Command, Recipe
from orchestrator.sinks.output.carried_corrections import place_corrections
from orchestrator.sinks.output.file import has_output_file, output_file
from orchestrator.sinks.output.table import with_room
from orchestrator.sources.listing import Numbering, find_items, source_for
from orchestrator.sources.rows import input_types
from orchestrator.sources.source import NoItems
from orchestrator.workspace.globs import has_folder
from orchestrator.workspace.in_place import Shell
from orchestrator.workspace.workspace import Workspace


def needs_listing(step: StepLedger) -> bool:
    return not step.is_listed or step.is_outdated or has_ended_round(step)


def has_ended_round(step: StepLedger) -> bool:
    """Whether a step with `items.findings` has done its round, and must list them again to see what is left."""
    rounds = step.step_state.findings
    return rounds.is_open and (rounds.has_put_off or not step.items.tally().pending)


async def read_source(job: Job, recipe: Recipe, shell: Shell, step: StepLedger | None = None) -> Source:
    """Runs the command that lists the items, if there is one, and gives the source that is ready to yield them."""
    job.events.activity("Listing the items")
    if has_output_file(recipe):
        output_file(recipe, shell.workspace)
    if command := recipe.items.findings:
        result = await shell.run(command, capture=True)
        require_found("items.findings", command, result)
        return source_for(recipe, shell.workspace, job.source_settings, job.notice, result)
    if recipe.items.command is None:
        return source_for(recipe, shell.workspace, job.source_settings, job.notice, step=step)
    result = await shell.run(Command(run=recipe.items.command), capture=True)
    if not result.ok:
        raise InputError(f"items.command {result.failure}")
    return source_for(recipe, shell.workspace, job.source_settings, job.notice, result)


def record_items(job: Job, step: StepLedger, source: Source, shell: Shell, options: Options) -> None:
    """Finding nothing is no mistake for one step among several, or for a dry run that guards finished work."""
    if step.recipe.items.findings:
        list_findings(step, source, shell.workspace, job.notice)
        return
    try:
        list_step(step, source, shell.workspace, job.notice, job.stop)
    except NoItems as nothing:
        # A step may have renamed all that a glob matched, but a glob into a folder that is not there is a typo.
        exist = [has_folder(glob, shell.workspace.root) for glob in step.recipe.items.files or ()]
        if options.exit_code and not all(exist):
            raise InputError(f"{nothing}\nitems.files looks in a folder that does not exist. Mend the glob.") from None
        if not ((nothing.is_clean or any(exist)) and (len(job.ledger.steps) > 1 or options.exit_code)):
            raise
        job.notice(step.labelled(str(nothing)))
        step.mark_listed()


def list_step(step: StepLedger, source: Source, workspace: Workspace, notice: Notify, stop: Stop) -> None:
    """Records the whole list in one transaction. Only a first listing raises `NoItems`."""
    # The digest is taken first, so that a file which is saved meanwhile does not pass for the one that was read.
    digest, is_refresh = rows_digest(step), step.is_listed
    found = _until_stopped(stop, with_room(find_items(source, step.recipe, workspace.tree, notice), step.recipe))
    numbering = Numbering(step.recipe, workspace.tree, step.items.last_number())
    try:
        with step.transaction(durable=True):
            if is_refresh:
                counts = refresh_items(step, found, numbering, workspace, notice)
            else:
                step.items.add(map(numbering.complete, found))
            place_corrections(step, notice)
            step.step_state.rows_digest = digest
            if types := input_types(step, workspace):
                step.step_state.input_types = types
            step.mark_listed()
    except InputError:
        # A plain `resume` can go on with the items that the step has, unless they stand for results that are gone.
        if is_refresh and not step.source_step:
            step.step_state.refresh_due = False
        raise
    if is_refresh:
        notice(step.labelled(f"Listed the items again: {counts}."))


def _until_stopped(stop: Stop, items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        if stop.asked:
            raise Interrupted("Stopped while listing the items. Nothing was changed.")
        yield item
