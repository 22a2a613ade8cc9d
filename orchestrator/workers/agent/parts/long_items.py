"""Decides how an item is done in parts, and keeps track of the items that have been begun that way."""

import math
from dataclasses import replace

from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.changes import digest
from orchestrator.core.input import Input
from orchestrator.core.picture import MOST_PICTURES
from orchestrator.core.proposal import Rejected
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.conversation import Json, estimate_tokens
from orchestrator.workers.agent.packing import Forecast
from orchestrator.workers.agent.parts.asking import (
    LEAST_ROOM_TO_SPLIT,
    WHOLE,
    Asker,
    Channel,
    PartFailed,
    Replies,
    TooLarge,
)
from orchestrator.workers.agent.parts.cutting import OVERLAP_BYTES, OVERLAP_SHARE
from orchestrator.workers.agent.parts.editing import edit_in_parts
from orchestrator.workers.agent.parts.fields import Fields
from orchestrator.workers.agent.parts.reading import LEAST_TO_CUT, failure_room
from orchestrator.workers.agent.parts.results import has_overlaps, result_in_parts
from orchestrator.workers.agent.parts.targets import target_in_parts
from orchestrator.workers.agent.request import item_size
from orchestrator.workspace.workspace import Workspace

SENT_DIRECTLY = "An item too long for one request is done in parts. Those are sent directly, at the usual prices."
# Guesses for a forecast: how full a part is, what a request says around it, and the length of a result to merge.
FULLNESS, FRAME_BYTES, RESULT_BYTES = 0.92, 750, 300


class LongItems:
    """`scope` names all that an answer depends on besides its item."""

    def __init__(self, ledger: StepLedger, workspace: Workspace, models: ModelPool, scope: str) -> None:
        self._models = models
        self._recipe, self._requests, self._workspace, self._scope = ledger.recipe, ledger.requests, workspace, scope
        self.fields = Fields(output.result_schema) if (output := ledger.recipe.output) else None
        self.has_lists = bool(self.fields and self.fields.has_lists)

    def _replies(self, given: Input) -> Replies:
        attempt = given.attempt
        basis = f"{self._scope}{given.fingerprint}{attempt.comment}{attempt.decisions}".encode(errors="replace")
        return Replies(self._requests, f"part:{given.item.number}:{digest(basis)[:24]}:")

    def shortens_answer(self, given: Input) -> bool:
        """Whether parts are a cure for an answer that is cut off."""
        grows = self.has_lists if self.fields else given.is_document
        return grows and (len(given.body) >= LEAST_TO_CUT or len(given.pictures) > 1)

    def note_cut_off(self, given: Input, room: int) -> None:
        """Records that the whole item's answer was cut off, so that a resumed run goes straight to its parts."""
        self._requests.name_latest(given.item.number, self._replies(given).key(room, WHOLE, given.attempt.tries))

    def is_begun(self, given: Input) -> bool:
        """Says whether the ledger has replies about its parts. It must then go on in parts, or those are wasted."""
        may_be_cut = len(given.body) >= LEAST_TO_CUT or given.pictures
        return bool(self._is_only_read(given) and may_be_cut and self._replies(given).tries)

    def _is_only_read(self, given: Input) -> bool:
        """Whether it gets a result, or a target that is written anew. Otherwise it is a text file to edit."""
        return bool(self.fields or given.is_document or (given.item.target and not given.item.path))

    def forget(self, given: Input) -> None:
        self._requests.forget_replays(f"part:{given.item.number}:")

    def forecast(self, size: int, pictures: int, room: int) -> Forecast:
        """Estimates the requests for an item of this size. It assumes that each overlap is asked about too."""
        fields, room = self.fields, max(LEAST_TO_CUT, room - FRAME_BYTES - failure_room(room))
        overlaps = fields and has_overlaps(self._recipe, fields) and not pictures
        overlap = min(OVERLAP_BYTES, room * OVERLAP_SHARE) if overlaps else 0
        # A picture cannot be cut, so the room that is less than one stays empty.
        most_pictures = max(1, min(MOST_PICTURES, room * pictures // size))
        parts = max(2, math.ceil(size / (room * FULLNESS - overlap)), math.ceil(pictures / most_pictures))
        cuts = parts - 1 if overlap and self.has_lists else 0
        is_merged = fields.has_single_values if fields else self._recipe.items.kind == "aggregate"
        to_merge = parts * RESULT_BYTES if is_merged else 0
        merges = math.ceil(to_merge / room) + (1 if to_merge > room else 0)
        requests = parts + cuts + merges
        return Forecast(requests, requests * FRAME_BYTES + (parts - 1 + cuts) * overlap + to_merge)

    async def answer(
        self, given: Input, channel: Channel, room: int, seen: dict[str, str], advice_for_more_room: str
    ) -> Json | Rejected:
        """An entry for the whole item, as a model would give it. The other files that are shown go into `seen`."""
        if self._models.in_rounds:
            self._models.tell_once(SENT_DIRECTLY)
        try:
            if self._is_only_read(given):
                return await self._read(given, channel, room)
            return await self._edit(given, channel, room, seen)
        except PartFailed as failure:
            return Rejected(given, failure.kind, str(failure))
        except TooLarge as error:
            if error.names_fix:
                return Rejected(given, "permanent", str(error))
            self.forget(given)  # With more room it is cut anew.
            size = f"it has about {estimate_tokens(item_size(given)):,} tokens"
            return Rejected(given, "permanent", f"{size}, and {str(error).rstrip('.')}; {advice_for_more_room}")

    async def _read(self, given: Input, channel: Channel, room: int) -> Json:
        """An item that was begun is cut as it was then, whatever has been learnt about the room since."""
        replies = self._replies(given)
        with Asker(channel, replies, given.attempt, min(replies.tries, default=room)) as asker:
            if self.fields:
                return await result_in_parts(self._recipe, self.fields, given, asker)
            return await target_in_parts(self._workspace, given, asker)

    async def _edit(self, given: Input, channel: Channel, room: int, seen: dict[str, str]) -> Json:
        given = given.with_attempt(replace(given.attempt, wants_whole=given.may_excerpt))
        room, cause = min([room, *self._replies(given).tries]), TooLarge("that is more than the context budget")
        while given.item.path and room >= LEAST_ROOM_TO_SPLIT:
            try:
                with Asker(channel, self._replies(given), given.attempt, room) as asker:
                    return await edit_in_parts(self._workspace, given, asker, seen)
            except TooLarge as error:
                room, cause = min(room * 2 // 3, asker.room_by_now), error
        raise cause
