"""An image that a model is shown: a file, a page with no text, or one from a caller's conversation."""

import base64
from collections.abc import Callable
from dataclasses import field, replace
from typing import Self

from orchestrator.core.changes import digest
from orchestrator.core.frozen import frozen

PATCH_PIXELS = 28
MOST_TOKENS = 4_784
# A document's pictures are made to fit these, so that a request with the most of them is within every provider's limit.
LONGEST_SIDE, LARGEST_PICTURE, MOST_PICTURES = 1_568, 2**20, 20


@frozen
class Picture:
    digest: str
    """Two pictures with the same digest are the same picture."""
    media_type: str
    width: int
    height: int
    """Both are 0 if the size is not known."""
    read: Callable[[], bytes] = field(compare=False, repr=False)
    """Gives the bytes. It is a function so that the pages of a long scan are drawn only when they are sent."""
    caption: str = ""
    """What a model is told that it is, such as `page 3`."""
    offset: int = 0
    """The place in its item's text that it belongs to."""

    @classmethod
    def of(cls, data: bytes, media_type: str, width: int, height: int) -> Self:
        return cls(digest(data), media_type, width, height, lambda: data)

    def holding(self, data: bytes) -> Self:
        """The same picture with its bytes at hand, so that it can be sent again or to another machine."""
        return replace(self, read=lambda: data)

    @property
    def tokens(self) -> int:
        """The picture's size in tokens, as Anthropic counts them: one for each square patch."""
        patches = -(-self.width // PATCH_PIXELS) * -(-self.height // PATCH_PIXELS)
        return min(MOST_TOKENS, patches or MOST_TOKENS)

    def base64(self) -> str:
        return base64.b64encode(self.read()).decode()

    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64()}"
