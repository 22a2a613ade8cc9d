"""Reads a request's pictures into memory, before anything is set aside or recorded for it."""

import asyncio
from dataclasses import replace

from orchestrator.core.errors import ItemError
from orchestrator.core.picture import Picture
from orchestrator.core.threads import off_loop
from orchestrator.ledger.pictures import PictureStore
from orchestrator.models.conversation import Conversation
from orchestrator.models.faults import PictureFault
from orchestrator.models.provider import FaultKind, Usage


class PictureLoader:
    def __init__(self, stored: PictureStore) -> None:
        self._stored, self._drawing = stored, asyncio.Lock()

    async def load(self, conversation: Conversation) -> Conversation:
        """A page that the ledger has is not drawn again. The checkpoint's own pictures are in memory already."""
        new = [picture for turn in conversation.turns for picture in turn.pictures if not self._stored.has(picture)]
        drawn = await self._draw(new) if new else {}

        def loaded(picture: Picture) -> Picture:
            return picture.holding(drawn[picture.digest]) if picture.digest in drawn else self._stored.load(picture)

        turns = (replace(turn, pictures=tuple(map(loaded, turn.pictures))) for turn in conversation.turns)
        return conversation.rewind().add(*turns)

    async def _draw(self, pictures: list[Picture]) -> dict[str, bytes]:
        """One request's pages are drawn together, since the parser holds one document at a time."""
        try:
            async with self._drawing:
                return await off_loop(lambda: {picture.digest: picture.read() for picture in pictures})
        except ItemError as error:
            raise PictureFault(FaultKind.REJECTED, str(error), usage=Usage()) from None
