"""Records the notes of each batch that lands, under the rule that the first decision wins."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.core.proposal import Proposal, Rejected
from orchestrator.core.protocols import LandingHook
from orchestrator.ledger.notes import NoteStore, cue_of, folded, stems, words_in
from orchestrator.notes.notebook import NoteDraft, line

KEEP_TO = "it went against what is already decided. Keep to:"


@dataclass(frozen=True, slots=True)
class ProposalWithNotes(Proposal):
    notes: tuple[NoteDraft, ...] = ()
    told: tuple[int, ...] = ()
    """The numbers of the notes that its request held."""


class NoteKeeper(LandingHook):
    def __init__(self, store: NoteStore, facts: Sequence[str]) -> None:
        self._store, self._facts = store, facts

    def admit(self, proposals: Sequence[Proposal]) -> list[Proposal | Rejected]:
        """Rejects each proposal that decides otherwise than the ledger, or than one ahead of it in the batch."""
        decided: dict[str, str] = {}
        return [
            self._hold_to_decisions(each, decided) if isinstance(each, ProposalWithNotes) and each.notes else each
            for each in proposals
        ]

    def _hold_to_decisions(self, proposal: ProposalWithNotes, decided: dict[str, str]) -> Proposal | Rejected:
        """`decided` has the decisions of the proposals ahead of it in the batch, and gains its own if it passes."""
        store, own, lost, knew = self._store, dict[str, str](), [], False
        for key, text in ((draft.key, draft.text) for draft in proposal.notes if draft.key):
            if (note := store.decision(key)) and any(_sides_with(fact, key, text, note.text) for fact in self._facts):
                store.remove(note.number)
                note = None
            winner = note.text if note else decided.get(folded(key)) or own.setdefault(folded(key), text)
            if _comparable(winner) != _comparable(text):
                lost.append(line(NoteDraft(winner, key)).rstrip())
                knew |= folded(key) in own or (note is not None and note.number in proposal.told)
        if not lost:
            decided |= own
            return proposal
        # Winners named at an earlier try stay named, or two sets of them could take turns for ever.
        winners = tuple(dict.fromkeys([*lost, *proposal.attempt.decisions]))
        # Only a model that had the winner in view is at fault.
        is_at_fault = knew or set(lost) <= set(proposal.attempt.decisions)
        reason = "\n".join([KEEP_TO, *winners])
        return Rejected(proposal.input, "wrong" if is_at_fault else "overruled", reason, proposal, decisions=winners)

    def record(self, batch: int, proposals: Sequence[Proposal]) -> None:
        store, noted = self._store, [each for each in proposals if isinstance(each, ProposalWithNotes)]
        for draft in dict.fromkeys(draft for proposal in noted for draft in proposal.notes):
            if not (draft.relied_on and store.decision(draft.key or "")):
                store.add(draft.text, draft.key, "batch", batch)
        store.record_told(batch, (number for proposal in noted for number in proposal.told))


def _sides_with(fact: str, key: str, text: str, winner: str) -> bool:
    """A fact that names the key's word and the new value, and not the old one, is stronger than the decision."""
    words = set(words_in(fact))
    return cue_of(key) in stems(fact) and set(words_in(text)) <= words and not set(words_in(winner)) <= words


def _comparable(text: str) -> str:
    """A model that repeats a value may quote it, or make a sentence of it."""
    text = text.strip("\"'`.") or text
    return text[:1].lower() + text[1:]


class Ramp:
    """Few batches run at once while decisions are being made, since a batch that loses one is paid for again."""

    def __init__(self, store: NoteStore, most: int) -> None:
        self._store, self._most, self._latest = store, most, store.latest_decision()
        self._allowed = 1 if self._latest else None

    @property
    def limit(self) -> int:
        return min(self._most, self._allowed or self._most)

    def after_batch(self, *, overruled: bool) -> None:
        """The limit halves at a clash, grows by one while new decisions come, and doubles once they have stopped."""
        latest, before = self._store.latest_decision(), self._latest
        self._latest = latest
        if self._allowed is None:
            self._allowed = 2 if latest else None
        elif overruled:
            self._allowed = max(1, self._allowed // 2)
        else:
            self._allowed = min(self._most, self._allowed + 1 if latest > before else self._allowed * 2)
