"""How many items fit into one request, and how much room their answer needs."""

from collections.abc import Iterable

from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.markup import size_of
from orchestrator.core.picture import MOST_PICTURES
from orchestrator.ledger.notes import Note, NoteStore
from orchestrator.models.conversation import estimate_tokens
from orchestrator.notes.notebook import FRAME_BYTES, fitting
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.labels import LabelForm
from orchestrator.workers.agent.request import explanations, item_size, item_text

RETRY_BYTES, SENT_BACK_BYTES = 600, 300
TOKENS_FOR_NOTES = 1_000


@frozen
class Forecast:
    """An estimate of the requests for an item that must be done in parts."""

    requests: float
    more_bytes: float
    """What they hold besides the items and the checkpoint."""


def count_fitting(inputs: Iterable[Input], room: float, notes: NoteStore, notes_room: int) -> int:
    """Counts how many of the first items fit into `room` bytes, together with their feedback."""
    has_decisions, decisions = bool(notes_room and notes.latest_decision()), set[Note]()
    count = pictures = 0
    for given in inputs:
        room -= item_size(given) + 2 + room_for_feedback(given) + _size_of_other_drafts(given)
        if given.attempt.comment:
            room -= size_of(given.attempt.rejected) + SENT_BACK_BYTES
        pictures += len(given.pictures)
        # A batch that cannot be told all the decisions that it needs would only be overruled.
        decisions.update(notes.decisions_for(item_text(given)) if has_decisions else ())
        is_uninformed = decisions and len(fitting(decisions, notes_room - FRAME_BYTES)) < len(decisions)
        if room < 0 or pictures > MOST_PICTURES or is_uninformed:
            break
        count += 1
    return count


def room_for_feedback(given: Input) -> int:
    attempt = given.attempt
    explained = sum(map(size_of, explanations([given]))) if attempt.draft or given.excerpt else 0
    return explained + (RETRY_BYTES if attempt.failure or attempt.deferral or attempt.draft else 0)


def _size_of_other_drafts(given: Input) -> int:
    texts = given.draft.texts if given.draft else {}
    return sum(size_of(text or "") + 200 for path, text in texts.items() if path != given.item.path)


def has_short_answers(recipe: Recipe) -> bool:
    """Says whether the job gives results for rows or list entries, so that many fit into one answer."""
    return recipe.output is not None and recipe.items.kind in ("row", "entry")


def answer_tokens(recipe: Recipe, labels: LabelForm | None, size: int, items: int, *, has_lists: bool) -> int:
    """Returns the room to ask for the answer. `size` is the bytes of the items, with their pictures."""
    item_tokens, kind = estimate_tokens(size), recipe.items.kind
    if labels:
        return 256 + labels.most_tokens * items + (TOKENS_FOR_NOTES if labels.invites_notes else 0)
    if recipe.output and not (kind == "aggregate" or (kind == "file" and has_lists)):
        return 256 + 200 * items + item_tokens // 2
    may_write_new_text = recipe.output or recipe.items.target or recipe.writable
    return 256 + item_tokens * 3 // 2 + (1024 * items if may_write_new_text else 0)
