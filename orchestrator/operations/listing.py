"""Lists a step's items when it starts."""

from orchestrator.core.errors import InputError
from orchestrator.core.protocols import Source
from orchestrator.ledger.ledger import StepLedger
from orchestrator.operations.findings import list_findings
from orchestrator.operations.open import Job
from orchestrator.operations.options import Options
from orchestrator.operations.refresh import list_step, mark_listed
from orchestrator.process.shell import require_found
from orchestrator.recipe.schema import Command, Recipe
from orchestrator.sinks.output.file import has_output_file, output_file
from orchestrator.sources.listing import source_for
from orchestrator.sources.source import NoItems
from orchestrator.workspace.globs import has_folder
from orchestrator.workspace.in_place import Shell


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
        # A step may have renamed all that a glob matched, but a glob into a folder that is not there is a slip.
        exist = [has_folder(glob, shell.workspace.root) for glob in step.recipe.items.files or ()]
        if options.exit_code and not all(exist):
            raise InputError(f"{nothing}\nitems.files looks in a folder that does not exist. Mend the glob.") from None
        if not ((nothing.is_clean or any(exist)) and (len(job.ledger.steps) > 1 or options.exit_code)):
            raise
        job.notice(step.labelled(str(nothing)))
        mark_listed(step)
