"""Errors of the disk and the ledger, as every view reports them."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.core.errors import InputError
from orchestrator.ledger.database import disk_trouble


@contextmanager
def plain_errors() -> Iterator[None]:
    """Trouble with the disk or the ledger becomes an error that names the fix."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as trouble:
        raise disk_trouble(trouble) from trouble
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise  # Its subclasses, such as a broken constraint, are bugs.
        raise InputError(
            f"The run's ledger is damaged ({error}). Restore its folder from a backup, or move it away."
        ) from error
