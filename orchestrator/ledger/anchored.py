"""Stops a run whose workspace is moved while it works."""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from orchestrator.core.errors import Paused
from orchestrator.ledger.database import Database


class AnchoredDatabase(Database):
    """Records nothing more once the workspace has left its place, as if the run had been killed at that moment.

    Files would seem deleted, and their items would fail. Since an intent comes first, no batch is written either.
    """

    _anchor: tuple[Path, os.stat_result] | None = None

    def anchor_to(self, root: Path) -> None:
        self._anchor = root, root.stat()

    def transaction(self, *, durable: bool = False) -> AbstractContextManager[None]:  # type: ignore[override]
        if self._anchor and not self._connection.in_transaction:
            _require_in_place(*self._anchor)
        return super().transaction(durable=durable)


def _require_in_place(root: Path, known: os.stat_result) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.path.samestat(root.stat(), known):
            return
    raise Paused(f"{root} was moved or replaced during the run. Run `orchestrator resume` in its new place.")
