"""Judges one entry of the sub-agent's answer: it becomes a proposal, or the item's next try is told why not."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestrator.core.changes import digest, fingerprint
from orchestrator.core.errors import ItemError, Misfit
from orchestrator.core.excerpts import LARGE_FILE
from orchestrator.core.input import Input
from orchestrator.core.item import SavedDraft
from orchestrator.core.markup import as_json
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Draft, Proposal, Rejected
from orchestrator.core.protocols import Sink
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.notes import MARK_LENGTH
from orchestrator.models.conversation import Json
from orchestrator.notes.decisions import ProposalWithNotes
from orchestrator.workers.agent.answers import (
    NotSeenWhole,
    gives_work,
    read_entry,
    redoes_the_draft,
    without_misfits,
)
from orchestrator.workers.agent.edits import NoMatch
from orchestrator.workers.agent.stored_answer import Origin, StoredAnswer
from orchestrator.workspace.drafts import loss_text, lost_files, without_files
from orchestrator.workspace.tree import matches
from orchestrator.workspace.workspace import Moment, Workspace

NAME = "agent"


@dataclass(frozen=True, slots=True)
class AgentProposal(ProposalWithNotes):
    stored: str = ""
    """The JSON of its `StoredAnswer`."""
    from_cache: bool = False

    @property
    def entry_text(self) -> str:
        return as_json(json.loads(self.stored)["entry"])


def users_mark_in(key: str) -> str:
    """Returns the mark of the user's notes with which a cache key ends. A key that has none is never this long."""
    return key[-MARK_LENGTH:] if len(key) > len(digest(b"")) else ""


class Judge:
    """`scope` names all that an answer depends on besides its item."""

    def __init__(self, ledger: StepLedger, workspace: Workspace, sink: Sink, scope: str, plan: Plan) -> None:
        self._ledger, self._workspace, self._sink, self.scope = ledger, workspace, sink, scope
        recipe = ledger.recipe
        self.cheaper_workers = digest(
            json.dumps([plan.script, recipe.command and recipe.command.run, recipe.params]).encode()
        )
        """A digest of the script and the command. An answer that holds their work is void once they change."""

    def key(self, given: Input) -> str:
        """Returns what the item's answer is stored under. An answer to an excerpt holds only for the same excerpt."""
        if not (given.may_excerpt and len(given.text or "") >= LARGE_FILE):
            return self.scope + given.fingerprint
        return self.scope + given.fingerprint + digest(repr(given.matching and given.matching.pattern).encode())[:8]

    def judge(self, given: Input, entry: Json, origin: Origin) -> AgentProposal | Rejected:
        if problem := str(entry.get("problem") or "").strip():
            return Rejected(given, "gave_up", f"the model could not do it: {problem}", answer=as_json(entry))
        if entry.get("restart") is True and given.draft:
            given = _restarted(given, given.draft)
            if not gives_work(entry):
                return Rejected(given, "asked", "the model asked for the original")
        if entry.get("whole") is True and (given.excerpt or given.is_partly_seen):
            return _shown_whole(given)
        if not (lost := lost_files(given.draft, self._workspace)):
            return self._read(given, entry, origin)
        if given.item.own_file in lost:
            return Rejected(given, "stale", f"{given.item.own_file} kept changing while the item was worked on")
        result = self._read(given.with_draft(without_files(given.draft, lost)), entry, origin)
        draft = result.as_draft(loss_text(lost), lost) if isinstance(result, Proposal) else result.draft
        return _needs_file(given.with_draft(draft), lost, loss_text(lost), "")

    def _read(self, given: Input, entry: Json, origin: Origin) -> AgentProposal | Rejected:
        try:
            proposal = self._sink.validate(given, read_entry(entry, given, self._workspace), NAME)
            proposal.require_target()
        except NotSeenWhole:
            return _shown_whole(given)
        except NoMatch as misfit:
            if redoes_the_draft(entry, given):
                return self.judge(given.with_draft(None), entry, origin)
            return self._with_what_fits(given, entry, misfit, origin)
        except ItemError as error:
            return Rejected(given, "wrong", str(error), answer=as_json(entry), is_misfit=isinstance(error, Misfit))
        return self._accepted(proposal, entry, origin)

    def _accepted(self, proposal: Proposal, entry: Json, origin: Origin) -> AgentProposal | Rejected:
        given, replaced = proposal.input, self._replaced(proposal, entry)
        if blind := [path for path, now in replaced.items() if self._is_blind(path, now, origin)]:
            reason = f"{blind[0]} has changed, so make your change to it again, and keep what it holds now"
            return _needs_file(given.with_draft(proposal.as_draft(reason, blind)), blind, reason, as_json(entry))
        if proposal.result is not None:
            entry = {**entry, "result": proposal.result}  # It has the schema's spelling.
        stored = StoredAnswer(entry, replace(origin, seen=replaced))
        # Edits on a draft or on a later excerpt mean nothing to a fresh try, so their outcome is stored instead.
        if given.draft or (given.may_excerpt and not given.attempt.is_fresh):
            built_on = self.cheaper_workers if given.attempt.passed else None
            stored = replace(stored, outcome=proposal.saved() or SavedDraft(NAME, ()), built_on=built_on)
        # An answer to a comment is no answer for another run, which has not heard it.
        # One that leaves findings as they are has proved nothing, and a later try is to ask again.
        is_idle = given.item.findings and not proposal.changes
        is_shared = origin.cacheable and not (given.attempt.comment or is_idle)
        key = self.key(given) + self._ledger.notes.users_mark(origin.told) if is_shared else None
        return AgentProposal(
            given, NAME, proposal.changes, proposal.result, key,
            notes=origin.notes, told=origin.told, stored=stored.to_json(),
        )  # fmt: skip

    def _replaced(self, proposal: Proposal, entry: Json) -> dict[str, str]:
        """Returns the present fingerprint of each other file that the entry writes whole.

        An edit proves by its `old` that it fits the file, but a whole text could wipe out a change unseen.
        """
        given = proposal.input
        whole = {self._workspace.resolve(file["path"]) for file in entry.get("files", [])}
        whole -= {*given.basis, *(given.draft.texts if given.draft else ())}
        return {change.path: fingerprint(change.before) for change in proposal.changes if change.path in whole}

    def _with_what_fits(self, given: Input, entry: Json, misfit: NoMatch, origin: Origin) -> Rejected:
        """One edit that does not fit is no reason to pay for the others again."""
        reason, answer = str(misfit), as_json(entry)
        rest, reasons = without_misfits(entry, given, self._workspace)
        with suppress(ItemError):
            proposal = self._sink.validate(given, rest or Draft(), NAME)
            reasons.append("The other edits are in the draft.")
            if draft := proposal.as_draft("\n".join(reasons), self._replaced(proposal, entry)):
                given, reason, answer = given.with_draft(draft), draft.reason, ""
        if misfit.path and self._must_see(given, misfit.path, origin.seen):
            return _needs_file(given, [misfit.path], reason, answer)
        return Rejected(given, "wrong", reason, answer=answer)

    def _must_see(self, given: Input, path: str, seen: Mapping[str, str]) -> bool:
        """Says whether an edit to another file failed because the model has not seen that file as it is now."""
        workspace = self._workspace
        if not (matches(path, self._ledger.recipe.writable) and workspace.may_show(path)):
            return False
        return seen[path] != fingerprint(workspace.read(path)) if path in seen else path not in given.attempt.also_show

    def _is_blind(self, path: str, now: str, origin: Origin) -> bool:
        """Says whether the file holds a change that the model has not seen."""
        if path in origin.seen or not now:
            return origin.seen.get(path, now) != now
        workspace = self._workspace
        is_newer = origin.since is not None and workspace.changed_since(path, Moment(0, origin.since))
        return is_newer or self._ledger.run.batches.has_changed(path) or workspace.saved_by_others(path)


def _restarted(given: Input, draft: SavedDraft) -> Input:
    """The next request still says what was wrong with the draft."""
    attempt = replace(given.attempt, draft=None, failure=draft.reason or given.attempt.failure)
    return given.with_attempt(attempt)


def _shown_whole(given: Input) -> Rejected:
    attempt = replace(given.attempt, wants_whole=True)
    return Rejected(given.with_attempt(attempt), "asked", "the model asked for the whole file")


def _needs_file(given: Input, paths: list[str], reason: str, answer: str) -> Rejected:
    attempt = replace(given.attempt, also_show=tuple(dict.fromkeys([*given.attempt.also_show, *paths])))
    return Rejected(given.with_attempt(attempt), "needs_file", reason, answer=answer)
