"""How the bytes of a request are shared among the checkpoint, the notes, the items and the results of tools."""

from orchestrator.billing.metered_model import MeteredModel
from orchestrator.core.markup import size_of
from orchestrator.core.picture import MOST_TOKENS
from orchestrator.models.conversation import BYTES_PER_TOKEN, Checkpoint, estimate_tokens
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.parts.asking import LEAST_ROOM_TO_SPLIT
from orchestrator.workers.agent.request import check_text

LEAST_ROOM = 300
# Notes take at most one part in this many of what the checkpoint leaves.
NOTES_SHARE = 3
ITEMS_SHARE_WITH_TOOLS = 0.8
# Where the answer is as long as the items, they must stay within what a model can write at once.
MOST_TO_REWRITE = 48_000


class Room:
    """The sizes are worked out whenever they are needed, since a reply may show that the window is smaller."""

    def __init__(self, recipe: Recipe, checkpoint: Checkpoint, model: MeteredModel) -> None:
        self._recipe, self._checkpoint, self._model = recipe, checkpoint, model
        self.for_check_text = sum(size_of(text) + 2 for text in check_text(recipe))

    @property
    def for_notes(self) -> int:
        spare = max(0, self._model.room - self._checkpoint.size)
        return min(self._recipe.budget.notes_tokens * BYTES_PER_TOKEN, spare // NOTES_SHARE)

    def for_items(self, model: MeteredModel | None = None) -> int:
        """`model` is given where it may not be the sub-agent's own, as on an item's last try."""
        room = (model or self._model).room - self._checkpoint.size - self.for_notes - self.for_check_text
        return min(room, MOST_TO_REWRITE) if self._recipe.items.target else room

    @property
    def for_batch(self) -> float:
        """A batch is not packed full, so that there is room for the results of tools."""
        return self.for_items() * (ITEMS_SHARE_WITH_TOOLS if self._checkpoint.tools else 1)

    def for_part(self, model: MeteredModel | None = None) -> int:
        """A part of a long item also leaves room for tools, unless it would then be too small."""
        room = self.for_items(model)
        if not self._checkpoint.tools:
            return room
        return max(int(room * ITEMS_SHARE_WITH_TOOLS), min(room, LEAST_ROOM_TO_SPLIT))

    def problem(self, conversation: Checkpoint | None) -> str | None:
        """Says why no item fits, if that is so. `conversation` is a Python caller's own start of the checkpoint."""
        if self.for_items() >= LEAST_ROOM:
            return None
        checkpoint, model = self._checkpoint, self._model
        is_callers = conversation is not None and conversation.size > 0
        text = (
            f"The {'conversation, ' if is_callers else ''}task, facts, context and examples take "
            f"{estimate_tokens(checkpoint.size):,} tokens, which leaves no room for items in the context budget of "
            f"{model.room // BYTES_PER_TOKEN:,}. Shorten them, or {model.limits.advice_for_more_room}."
        )
        if is_callers:
            text += " To set a budget or a model's limits, use `run(recipe, checkpoint=...)` in place of `map`."
        if unmeasured := sum(not picture.width for picture in checkpoint.pictures):
            text += (
                f" Its images ({unmeasured:,}) count as {MOST_TOKENS:,} tokens each, since their size is not known. "
                "To have them measured, install Pillow (pip install pillow) and make the same call again."
            )
        return text
