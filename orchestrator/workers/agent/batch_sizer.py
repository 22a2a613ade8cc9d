"""Finds how many items the sub-agent can do at once, from how its answers turn out."""

from collections.abc import Callable

# Answers are packed to a fraction of what a model may write, since their length varies.
SHARE_OF_OUTPUT = 1 / 3
WEIGHT_OF_LATEST = 0.3
OMITTED_SHARE = 0.25
BAD_BATCHES_TO_SHRINK, GOOD_BATCHES_TO_GROW = 2, 4


class BatchSizer:
    def __init__(self, most: int, output_room: Callable[[], int]) -> None:
        self.most = self.size = most
        self._output_room = output_room
        self._output_per_byte = 0.0
        self._bad = self._good = 0

    @property
    def room(self) -> float:
        """The bytes of items whose answers are expected to fit."""
        return self._output_room() * SHARE_OF_OUTPUT / self._output_per_byte if self._output_per_byte else float("inf")

    def answered(self, items: int, omitted: int, item_bytes: int, output_tokens: int) -> None:
        latest = output_tokens / max(1, item_bytes)
        self._output_per_byte += (latest - self._output_per_byte) * (WEIGHT_OF_LATEST if self._output_per_byte else 1)
        if omitted > max(1, items * OMITTED_SHARE):
            self.failed(items)
        elif items >= self.size:
            self._bad, self._good = 0, self._good + 1
            if self._good >= GOOD_BATCHES_TO_GROW:
                self.size, self._good = min(self.most, self.size + max(1, self.size // 4)), 0

    def failed(self, items: int) -> None:
        """One failure may be chance. Retries, and batches of an earlier size, say nothing of this size."""
        if not self.size * 2 // 3 < items <= self.size:
            return
        self._bad, self._good = self._bad + 1, 0
        if self._bad >= BAD_BATCHES_TO_SHRINK:
            self.size, self._bad = max(1, items // 2), 0
