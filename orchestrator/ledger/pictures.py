"""The pictures that models were shown, stored once each. Requests, checkpoints and forks name them by digest."""

from collections.abc import Iterable
from functools import partial

from orchestrator.core.errors import InputError
from orchestrator.core.picture import Picture
from orchestrator.ledger.database import Database


class PictureStore:
    def __init__(self, database: Database) -> None:
        self._db = database

    def keep(self, pictures: Iterable[Picture]) -> None:
        for picture in pictures:
            if not self.has(picture):
                row = (picture.digest, picture.media_type, picture.width, picture.height, picture.read())
                self._db.execute("INSERT INTO pictures VALUES (?, ?, ?, ?, ?)", row)

    def measure(self, pictures: Iterable[Picture]) -> None:
        """Fills in the width and height of pictures that were stored while Pillow was not installed."""
        rows = [(each.width, each.height, each.digest) for each in pictures]
        self._db.executemany("UPDATE pictures SET width = ?, height = ? WHERE digest = ? AND width = 0", rows)

    def get(self, digest: str) -> Picture:
        """The picture's bytes stay in the ledger until they are read."""
        row = self._db.execute("SELECT media_type, width, height FROM pictures WHERE digest = ?", (digest,)).fetchone()
        if row is None:
            raise InputError(f"A picture is missing from {self._db.path}. Restore the run's folder from a backup.")
        media_type, width, height = row
        return Picture(digest, media_type, width, height, partial(self._read, digest))

    def load(self, picture: Picture) -> Picture:
        """A stored picture with its bytes in memory."""
        return picture.holding(self._read(picture.digest))

    def has(self, picture: Picture) -> bool:
        return bool(self._db.number("SELECT 1 FROM pictures WHERE digest = ?", picture.digest))

    def _read(self, digest: str) -> bytes:
        data: bytes = self._db.execute("SELECT data FROM pictures WHERE digest = ?", (digest,)).fetchone()[0]
        return data
