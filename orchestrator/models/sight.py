"""Finds out whether a model sees pictures. Some servers drop them without a word, and the model makes an answer up."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable

from orchestrator.core.errors import Paused
from orchestrator.core.events import Notify
from orchestrator.core.picture import Picture
from orchestrator.models.conversation import Checkpoint, Conversation, Turn, size_of_pictures
from orchestrator.models.faults import BadRequest, PictureFault
from orchestrator.models.probes import TEST
from orchestrator.models.profile import ProfileKeeper
from orchestrator.models.provider import Abilities, FaultKind, Reply, Usage

# A PNG of three upright stripes, in an order that a guess is unlikely to hit.
STRIPES, STRIPES_SIDE = ["green", "yellow", "blue"], 336
STRIPES_PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAVAAAAFQAgMAAACUhs5KAAAACVBMVEUAoAD//wAAAP8qjI2BAAAAhElEQVR42u3MoQ0AMAgAQWDH7r9KJQ5Bgru3"
    "n1zG0Fu+ioOgUCgUCoVCoVAoFAqFQqFQKBQKhUKhUCgUCoVCoVAoFAqFQqFQKBQKhUKhUCgUCoVCoVAoFAqFQqFQKBQKhUKhUCgUCoVCoVAoFAqF"
    "QqFQKBQKhUKhUCgUCoVCoVAoFArtPuKGA0o7dBsEAAAAAElFTkSuQmCC"
)
QUESTION = "Name the colours of the picture's stripes from left to right, in English. If you see no picture, say NONE."
# With these words more, a server that drops the picture counts fewer tokens with it than without it.
IN_PLACE_OF_PICTURE = "The picture is left out this time."
COLOUR = re.compile(r"\b(?:black|blue|brown|gr[ae]y|green|orange|pink|purple|red|white|yellow)\b")
FEWEST_TOKENS_FOR_STRIPES = 32
# Many models shrink a picture until it takes about this many tokens.
SHRUNK_TOKENS = 1_600
USUAL_BYTES_PER_TOKEN = 4

AskModel = Callable[[Conversation], Awaitable[Reply]]


class Sight:
    """A passed test holds for the run. A failed one is repeated on a resume, since the user may mend the server."""

    def __init__(self, abilities: Abilities, profile: ProfileKeeper, notice: Notify) -> None:
        self._is_said_to_see, self._profile, self._notice = abilities.sees, profile, notice
        self._why_blind = "its server says that it has no vision" if abilities.sees is False else None
        self._one_at_a_time = asyncio.Lock()

    @property
    def is_trusted(self) -> bool:
        sight = self._profile.now.sight
        return not self._why_blind and (sight == "shown" or (sight == "untested" and bool(self._is_said_to_see)))

    @property
    def problem(self) -> str | None:
        """Why an item with pictures fails, once the model is known to be blind."""
        return self._why_blind and f"{self._cause} Name a model that can, with `resume --retry --model NAME`."

    @property
    def _cause(self) -> str:
        return f"{self._profile.now.name} cannot see pictures: {self._why_blind}."

    def doubt(self) -> None:
        if self._profile.now.sight == "untested":
            self._profile.update(sight="doubted")

    def check_count(self, conversation: Conversation, usage: Usage) -> None:
        """A count that leaves no room for the pictures calls for the test, whatever is said of the model."""
        if pictures := conversation.pictures:
            text = (conversation.size - size_of_pictures(pictures)) // USUAL_BYTES_PER_TOKEN
            if usage.prompt < text + sum(min(picture.tokens, SHRUNK_TOKENS) for picture in pictures) // 2:
                self.doubt()

    async def require(self, conversation: Conversation, ask: AskModel) -> None:
        """Raises `PictureFault` if the model would not see the pictures, or `Paused` if the checkpoint holds some."""
        if self.is_trusted or not conversation.pictures:
            return
        async with self._one_at_a_time:
            if not (self.is_trusted or self._why_blind):
                self._why_blind = await self._test(ask)
                self._profile.update(sight="doubted" if self._why_blind else "shown")
        if self.problem and conversation.base.pictures:
            raise Paused(f"{self._cause} The checkpoint holds some. Name a model that can, or leave them out.")
        if self.problem:
            raise PictureFault(FaultKind.REJECTED, self.problem, usage=Usage())

    async def _test(self, ask: AskModel) -> str | None:
        """Shows a small picture that any model with vision takes. Returns the evidence if this one is blind."""
        stripes = Picture.of(base64.b64decode(STRIPES_PNG), "image/png", STRIPES_SIDE, STRIPES_SIDE)
        with_picture = Checkpoint(TEST).fork().add(Turn("user", QUESTION, pictures=(stripes,)))
        without = Checkpoint(TEST).fork().add(Turn("user", f"{IN_PLACE_OF_PICTURE} {QUESTION}"))
        try:
            shown = await ask(with_picture)
        except BadRequest:
            await ask(without)  # If the cause is something else, this finds and mends it.
            try:
                shown = await ask(with_picture)
            except BadRequest as refusal:
                return f"its server refuses even a small one ({str(refusal).rstrip('.')})"
        named = list(dict.fromkeys(COLOUR.findall(shown.turn.text.lower())))
        if named == STRIPES:
            return None
        if "NONE" in shown.turn.text:
            return "it was sent a test picture, and says that it has got none"
        # A small model may see the picture and still get it wrong.
        if shown.usage and (plain := (await ask(without)).usage) and (more := shown.usage.prompt - plain.prompt):
            return None if more >= FEWEST_TOKENS_FOR_STRIPES else "its server counts no tokens for a test picture"
        if named:
            return "it names the wrong colours for a test picture"
        self._notice(f"A test could not show whether {self._profile.now.name} sees pictures. Check its first answers.")
        return None
