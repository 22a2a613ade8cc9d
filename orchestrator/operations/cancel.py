"""`cancel`. It writes nothing, so it works beside a run that is waiting, which then lands the finished part."""

from contextlib import aclosing
from functools import partial

from orchestrator.core.errors import Paused
from orchestrator.core.events import Events
from orchestrator.engines.batch_api.clients import BatchClients
from orchestrator.engines.batch_api.watching import search
from orchestrator.ledger.batch_api import Submission
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs
from orchestrator.models.batches.api import BatchApi, Gone
from orchestrator.operations.options import Options, Watcher


async def cancel_submissions(name: str | None, options: Options, watcher: Watcher) -> list[str]:
    """Gives their ids. Raises `Paused` afterwards if one could not be cancelled."""
    with Ledger(Runs(options.runs_dir).find(name)) as ledger:
        submissions, known = ledger.submissions.open(), ledger.submissions.remote_ids()
    cancelled, problems = [], []
    async with aclosing(BatchClients(Events(watcher.emit).notice)) as clients:
        for submission in submissions:
            try:
                cancelled += await clients.call(partial(_cancel, clients.api(submission.model), submission, known))
            except Gone as gone:
                problems.append(f"Submission {submission.name} was not cancelled. {gone}")
    if problems:
        others = [f"Cancelled {', '.join(cancelled)}."] if cancelled else []
        raise Paused("\n".join([*others, *problems, "Check the key, or cancel it in the provider's console."]))
    return cancelled


async def _cancel(api: BatchApi, submission: Submission, known: set[str]) -> list[str]:
    if submission.remote_id:
        remote = await api.look(submission.remote_id)
    elif (result := await search(api, submission, known)).found:
        remote = result.found
    elif result.suspects:
        raise Gone(f"Its id was never recorded. It may be {' or '.join(result.suspects)}, which may be another's.")
    else:
        return []
    if remote.ended or remote.cancelled:
        return []
    await api.cancel(remote.id)
    return [remote.id]
