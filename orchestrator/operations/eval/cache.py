"""The result cache as one candidate sees it.

An answer's key does not name the batch size, since a run may use any paid answer. A score may not, so each answer is
kept twice: under its own key for the later run, and under one with the batch size for later evals.
"""

from collections.abc import Iterable, Mapping

from orchestrator.models.cache import ResultCache


class CandidateCache(ResultCache):
    def __init__(self, batch_size: int | None, *, reuse: bool, may_borrow: bool) -> None:
        """With `may_borrow` it also gives the answers of real runs, whose batch size is not known."""
        super().__init__(reuse=reuse)
        self.batch_size, self._may_borrow = batch_size, may_borrow
        self.borrowed: set[str] = set()

    def _own(self, key: str) -> str:
        return f"eval {self.batch_size} {key}"

    def _is_from_eval(self, key: str) -> bool:
        return super().get(f"eval {key}") is not None

    def get(self, key: str) -> bytes | None:
        # What the user has taken back is evicted under the plain key alone.
        if (plain := super().get(key)) is None:
            return None
        if (own := super().get(self._own(key))) is not None:
            return own
        if not self._may_borrow or self._is_from_eval(key):
            return None
        self.borrowed.add(key)
        return plain

    def put_many(self, values: Mapping[str, bytes]) -> None:
        """An answer that is there for runs already stays. Nothing waits to be written, so a kill loses none."""
        entries = {self._own(key): value for key, value in values.items()}
        for key, value in values.items():
            if super().get(key) is None:
                entries |= {key: value, f"eval {key}": b""}
        super().put_many(entries)
        self._write()

    def evict(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        super().evict([*map(self._own, keys), *self.borrowed.intersection(keys)])
        self.borrowed.difference_update(keys)

    def prefer(self, keys: Iterable[str]) -> None:
        """The later run gets this candidate's answers, in place of those from another batch size."""
        for key in keys:
            own, plain = super().get(self._own(key)), super().get(key)
            if own is not None and plain not in (None, own) and self._is_from_eval(key):
                super().put_many({key: own})
        self._write()
