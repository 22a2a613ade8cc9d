"""What the user has said about submissions. This is quick to import, which the rest of the engine is not."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class BatchOptions:
    detach: bool = False
    resubmit: bool = False
    """A submission that is in doubt is sent again."""
    confirm: Callable[[str], bool] | None = None
