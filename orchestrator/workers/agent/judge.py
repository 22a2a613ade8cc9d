"""Judges one entry of the sub-agent's answer: it becomes a proposal, or the item's next try is told why not."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from orchestrator.core.changes import digest, fingerprint
from orchestrator.core.errors import ItemError, Misfit
from orchestrator.core.excerpts import LARGE_FILE
from orchestrator.core.input import Input
from orchestrator.core.item import SavedDraft
from orchestrator.core.keys import mask
from orchestrator.core.markup import as_json
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Draft, Proposal, Rejected
from orchestrator.core.protocols import Sink
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.notes import MARK_LENGTH
from orchestrator.models.conversation import Json
from orchestrator.notes.decisions import ProposalWithNotes
from orchestrator.notes.notebook import NoteDraft
from orchestrator.workers.agent.answers import (
    NotSeenWhole,
    gives_work,
    read_entry,
    redoes_the_draft,
    without_misfits,
)
from orchestrator.workers.agent.edits import NoMatch
from orchestrator.workspace.drafts import loss_text, lost_files, without_files
from orchestrator.workspace.tree import matches
from orchestrator.workspace.workspace import Moment, Workspace

NAME = "agent"


@dataclass(frozen=True, slots=True)
class Origin:
    """What went into an entry, and what came with it."""

    seen: Mapping[str, str]
    """The fingerprints of other files as the model saw them."""
    cacheable: bool
    notes: tuple[NoteDraft, ...] = ()
    told: tuple[int, ...] = ()
    since: int | None = None
    """When the model was asked, which with a batch API was before this process began."""


@dataclass(frozen=True, slots=True)
class AgentProposal(ProposalWithNotes):
    stored: str = ""
    """The model's entry, in the form in which the ledger and the cache keep it."""
    from_cache: bool = False

    @property
    def entry_text(self) -> str:
        return as_json(json.loads(self.stored)["entry"])


def users_mark_in(key: str) -> str:
    """Of the notes that a cached answer was given with. No key without them is longer than a digest."""
    return key[-MARK_LENGTH:] if len(key) > len(digest(b"")) else ""


class Judge:
    """`scope` names all that an answer depends on besides its item."""

    def __init__(self, ledger: StepLedger, workspace: Workspace, sink: Sink, scope: str, plan: Plan) -> None:
        self._ledger, self._workspace, self._sink, self.scope = ledger, workspace, sink, scope
        recipe = ledger.recipe
        self.cheaper_workers = digest(
            json.dumps([plan.script, recipe.command and recipe.command.run, recipe.params]).encode()
        )
        """An answer that holds their work is no answer once one of them has been changed."""

    def key(self, given: Input) -> str:
        """An answer to an excerpt holds only for the same excerpt."""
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
        return needs_file(given.with_draft(draft), lost, loss_text(lost), "")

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
            return needs_file(given.with_draft(proposal.as_draft(reason, blind)), blind, reason, as_json(entry))
        if proposal.result is not None:
            entry = {**entry, "result": proposal.result}  # It has the schema's spelling.
        notes = [(note.text, note.key, note.relied_on) for note in origin.notes]
        stored = {"entry": entry, "seen": replaced, "cacheable": origin.cacheable, "notes": notes, "told": origin.told}
        # Edits on a draft or on a later excerpt mean nothing to a fresh try, so their outcome is stored instead.
        if given.draft or (given.may_excerpt and not given.attempt.is_fresh):
            outcome = proposal.saved() or SavedDraft(NAME, ())
            stored["draft"] = mask(json.dumps(asdict(outcome)))
            stored["built_on"] = self.cheaper_workers if given.attempt.passed else None
        # An answer to a comment is no answer for another run, which has not heard it.
        # One that leaves findings as they are has proved nothing, and a later try is to ask again.
        is_idle = given.item.findings and not proposal.changes
        is_shared = origin.cacheable and not (given.attempt.comment or is_idle)
        key = self.key(given) + self._ledger.notes.users_mark(origin.told) if is_shared else None
        return AgentProposal(
            given, NAME, proposal.changes, proposal.result, key,
            notes=origin.notes, told=origin.told, stored=json.dumps(stored),
        )  # fmt: skip

    def _replaced(self, proposal: Proposal, entry: Json) -> dict[str, str]:
        """The other files that it writes whole. An edit proves by its `old` that it fits, and a whole text does not."""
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
            return needs_file(given, [misfit.path], reason, answer)
        return Rejected(given, "wrong", reason, answer=answer)

    def _must_see(self, given: Input, path: str, seen: Mapping[str, str]) -> bool:
        workspace = self._workspace
        if not (matches(path, self._ledger.recipe.writable) and workspace.may_show(path)):
            return False
        return seen[path] != fingerprint(workspace.read(path)) if path in seen else path not in given.attempt.also_show

    def _is_blind(self, path: str, now: str, origin: Origin) -> bool:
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


def needs_file(given: Input, paths: list[str], reason: str, answer: str) -> Rejected:
    attempt = replace(given.attempt, also_show=tuple(dict.fromkeys([*given.attempt.also_show, *paths])))
    return Rejected(given.with_attempt(attempt), "needs_file", reason, answer=answer)
