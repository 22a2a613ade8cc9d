"""Notes on their way into one fork and out of it, and the rule that the first decision wins."""

from collections.abc import Iterable, Iterator, Sequence

from orchestrator.core.markup import size_of
from orchestrator.core.proposal import Input, Proposal, WorkerResult, reject
from orchestrator.ledger.notes import Note, NoteStore, cue_of, folded, stems, words_in
from orchestrator.models.conversation import Json
from orchestrator.notes.selection import NoteDraft, line, note_drafts_in, notes_text, to_tell
from orchestrator.workers.agent.request import item_text

KEEP_TO = "it went against what is already decided. Keep to:"


class Notebook:
    def __init__(self, store: NoteStore, room: int, told: Iterable[Note] = ()) -> None:
        self._store, self._room = store, room
        self._told = {note.number: note for note in told}
        self._jotted: list[NoteDraft] = []

    @property
    def told(self) -> tuple[int, ...]:
        return tuple(self._told)

    def before(self, text: str) -> str:
        """The request's text with the notes ahead of it."""
        if not self._room:
            return text
        own, room = list[NoteDraft](), self._room
        for jotting in dict.fromkeys(self._jotted):
            if room - size_of(line(jotting)) > self._room // 2:
                own.append(jotting)
                room -= size_of(line(jotting))
        notes, left_out = to_tell(self._store, text, room)
        self._told |= {note.number: note for note in notes}
        return "\n".join(filter(None, [notes_text(notes, own, left_out), text]))

    def take(self, answer: Json | None) -> None:
        self._jotted += note_drafts_in(answer) if self._room else []

    def recall(self, words: str) -> Iterator[str]:
        return map(line, dict.fromkeys([*self._store.decisions_for(words), *self._store.search(words)]))

    def for_item(self, source: Input) -> tuple[NoteDraft, ...]:
        """An answer's notes go with each of its items, since any of them may be the one that lands."""
        decisions = [note for note in self._told.values() if note.key]
        words = stems(item_text(source)) if decisions else set()
        relied_on = [NoteDraft(note.text, note.key, True) for note in decisions if cue_of(note.key or "") in words]
        return tuple(dict.fromkeys([*self._jotted, *relied_on]))


def hold_to_decisions(store: NoteStore, facts: Sequence[str], proposals: Sequence[Proposal]) -> list[WorkerResult]:
    """Sets back each proposal that decides otherwise than the ledger, or than one ahead of it in the batch."""
    decided: dict[str, str] = {}
    return [_held(store, facts, proposal, decided) if proposal.notes else proposal for proposal in proposals]


def _held(store: NoteStore, facts: Sequence[str], proposal: Proposal, decided: dict[str, str]) -> WorkerResult:
    own, lost, knew = dict[str, str](), [], False
    for key, text in ((jotting.key, jotting.text) for jotting in proposal.notes if jotting.key):
        if (note := store.decision(key)) and any(_sides_with(fact, key, text, note.text) for fact in facts):
            store.remove(note.number)
            note = None
        winner = note.text if note else decided.get(folded(key)) or own.setdefault(folded(key), text)
        if _bare(winner) != _bare(text):
            lost.append(line(NoteDraft(winner, key)).rstrip())
            knew |= folded(key) in own or (note is not None and note.number in proposal.told)
    if not lost:
        decided |= own
        return proposal
    # Winners named at an earlier try stay named, or two sets of them could take turns for ever.
    earlier = proposal.attempt.failure.splitlines()[1:] if proposal.attempt.failure.startswith(KEEP_TO) else []
    reason = "\n".join([KEEP_TO, *dict.fromkeys([*lost, *earlier])])
    # Only a model that had the winner in view is at fault.
    return reject(proposal, reason, "wrong" if knew or set(lost) <= set(earlier) else "overruled")


def _sides_with(fact: str, key: str, text: str, winner: str) -> bool:
    """A fact that names the key's word and the new value, and not the old one, is stronger than the decision."""
    words = set(words_in(fact))
    return cue_of(key) in stems(fact) and set(words_in(text)) <= words and not set(words_in(winner)) <= words


def _bare(text: str) -> str:
    """A model that repeats a value may quote it, or make a sentence of it."""
    text = text.strip("\"'`.") or text
    return text[:1].lower() + text[1:]


def record_notes(store: NoteStore, batch: int, proposals: Sequence[Proposal]) -> None:
    for jotting in dict.fromkeys(jotting for proposal in proposals for jotting in proposal.notes):
        if not (jotting.relied_on and store.decision(jotting.key or "")):
            store.add(jotting.text, jotting.key, "batch", batch)
    store.record_told(batch, (number for proposal in proposals for number in proposal.told))


class Ramp:
    """Few batches run at once while decisions are being made, since a batch that loses one is paid for again."""

    def __init__(self, store: NoteStore) -> None:
        self._store, self._latest = store, store.latest_decision()
        self._allowed = 1 if self._latest else None

    def limit(self, concurrency: int) -> int:
        return concurrency if self._allowed is None else min(concurrency, self._allowed)

    def after_batch(self, concurrency: int, *, overruled: bool) -> None:
        latest, before = self._store.latest_decision(), self._latest
        self._latest = latest
        if self._allowed is None:
            self._allowed = 2 if latest else None
        elif overruled:
            self._allowed = max(1, self._allowed // 2)
        else:
            self._allowed = min(concurrency, self._allowed + 1 if latest > before else self._allowed * 2)
