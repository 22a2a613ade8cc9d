"""The SQLite file under a ledger: its format, its version and its transactions."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.core.encodings import escape_surrogates
from orchestrator.core.errors import InputError, Paused, newer_format
from orchestrator.core.keys import redact

FORMAT_VERSION = 2
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# Format 1, which stays as it was released. Paths are blobs, since a file's name need not be valid Unicode.
TABLES = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE plans (number INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE checkpoints (hash TEXT PRIMARY KEY, body TEXT NOT NULL);

CREATE TABLE items (number INTEGER PRIMARY KEY, id TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE states (item INTEGER PRIMARY KEY, state TEXT NOT NULL, batch INTEGER, error TEXT);
CREATE INDEX states_by_state ON states (state, item);
CREATE TABLE tallies (state TEXT PRIMARY KEY, count INTEGER NOT NULL);
INSERT INTO tallies VALUES ('pending', 0), ('done', 0), ('unchanged', 0), ('failed', 0), ('undone', 0);
CREATE TRIGGER tally AFTER UPDATE OF state ON states BEGIN
    UPDATE tallies SET count = count - 1 WHERE state = old.state;
    UPDATE tallies SET count = count + 1 WHERE state = new.state;
END;
CREATE TABLE attempts (item INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE answers (item INTEGER, key TEXT, body TEXT NOT NULL, PRIMARY KEY (item, key));

CREATE TABLE batches (
    number INTEGER PRIMARY KEY, worker TEXT NOT NULL, plan INTEGER NOT NULL, flag TEXT, last_request INTEGER
);
CREATE TABLE outcomes (
    batch INTEGER, item INTEGER, result TEXT, tries INTEGER NOT NULL, cache_key TEXT, undone_after INTEGER,
    check_output TEXT NOT NULL, comment TEXT NOT NULL, approved INTEGER NOT NULL,
    PRIMARY KEY (batch, item)
) WITHOUT ROWID;
CREATE INDEX outcomes_by_item ON outcomes (item);
CREATE TABLE changes (
    batch INTEGER NOT NULL, item INTEGER NOT NULL, path BLOB NOT NULL,
    before TEXT, before_mode INTEGER, after TEXT, after_mode INTEGER, renamed_from BLOB
);
CREATE INDEX changes_by_batch ON changes (batch);
CREATE INDEX changes_by_path ON changes (path);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE kept_patterns (label TEXT, batch INTEGER, item INTEGER, PRIMARY KEY (label, batch, item)) WITHOUT ROWID;
CREATE TABLE redos (item INTEGER PRIMARY KEY, batch INTEGER NOT NULL, comment TEXT NOT NULL, rejected TEXT NOT NULL);

CREATE TABLE intent (path BLOB PRIMARY KEY, before TEXT, before_mode INTEGER, after TEXT, after_mode INTEGER);
CREATE TABLE unsynced (
    path BLOB PRIMARY KEY, before TEXT, before_mode INTEGER, after TEXT, after_mode INTEGER, time INTEGER NOT NULL
);
CREATE TABLE folders (path BLOB PRIMARY KEY);

CREATE TABLE notes (
    number INTEGER PRIMARY KEY, text TEXT NOT NULL, key TEXT, source TEXT NOT NULL, batch INTEGER,
    pinned INTEGER NOT NULL DEFAULT 0, state TEXT NOT NULL DEFAULT 'active', said INTEGER, identity TEXT, cue TEXT
);
CREATE INDEX notes_in_use ON notes (pinned, source = 'user', said) WHERE state = 'active';
CREATE INDEX notes_by_identity ON notes (identity);
CREATE INDEX notes_by_cue ON notes (cue) WHERE cue IS NOT NULL;
CREATE INDEX decisions ON notes (number) WHERE key IS NOT NULL;
CREATE TABLE note_batches (note INTEGER, batch INTEGER, PRIMARY KEY (note, batch)) WITHOUT ROWID;
CREATE TABLE note_merges (note INTEGER, part INTEGER, PRIMARY KEY (note, part)) WITHOUT ROWID;
CREATE VIRTUAL TABLE note_words USING fts5 (key, text, content = '', tokenize = 'unicode61 remove_diacritics 0');
CREATE VIRTUAL TABLE note_terms USING fts5vocab (note_words, row);
CREATE TABLE told (batch INTEGER PRIMARY KEY, notes TEXT NOT NULL);

CREATE TABLE requests (
    number INTEGER PRIMARY KEY, role TEXT NOT NULL, model TEXT NOT NULL, checkpoint TEXT NOT NULL, replay_key TEXT,
    input INTEGER, cache_read INTEGER, cache_write INTEGER, output INTEGER, usd REAL, seconds REAL, fault TEXT
);
CREATE INDEX requests_to_replay ON requests (replay_key) WHERE replay_key IS NOT NULL;
CREATE TABLE transcripts (request INTEGER PRIMARY KEY, sent TEXT NOT NULL, reply TEXT);
CREATE TABLE asked (item INTEGER, request INTEGER, PRIMARY KEY (item, request)) WITHOUT ROWID;
CREATE INDEX asked_by_request ON asked (request);
CREATE TABLE totals (
    role TEXT PRIMARY KEY, requests INTEGER, input INTEGER, cache_read INTEGER, cache_write INTEGER, output INTEGER,
    usd REAL, unpriced INTEGER, unconfirmed_tokens INTEGER, unconfirmed_usd REAL, dropped INTEGER, peak INTEGER
);

CREATE TABLE submissions (
    tag TEXT PRIMARY KEY, model TEXT NOT NULL, account TEXT NOT NULL, requests INTEGER NOT NULL, size INTEGER NOT NULL,
    sent REAL NOT NULL, upload TEXT, remote_id TEXT, done INTEGER NOT NULL, open INTEGER NOT NULL
);
CREATE TABLE forks (
    number INTEGER PRIMARY KEY, model TEXT NOT NULL, checkpoint TEXT NOT NULL, briefing TEXT NOT NULL,
    stage TEXT NOT NULL DEFAULT 'waiting', submission TEXT, request INTEGER, tokens INTEGER, usd REAL,
    faults INTEGER NOT NULL DEFAULT 0, kind TEXT, fault TEXT, body TEXT NOT NULL
);
CREATE INDEX forks_by_stage ON forks (stage, submission);
CREATE TABLE seats (
    item INTEGER PRIMARY KEY, key TEXT NOT NULL, target TEXT NOT NULL, restarts INTEGER NOT NULL, role TEXT NOT NULL,
    fork INTEGER NOT NULL
);
CREATE TABLE unshared (key TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE INDEX seats_by_fork ON seats (fork, role, key);
CREATE INDEX leaders ON seats (key) WHERE role = 'leader';
"""

# What each later format adds: new tables and their indexes, in which no rows must mean what an older ledger meant.
ADDITIONS = {
    2: """
-- The key starts with the path, so that a batch writes a few pages of the index and not one for each file.
CREATE TABLE IF NOT EXISTS {schema}.contents (
    path BLOB NOT NULL, hash TEXT NOT NULL, base TEXT, version INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (path, hash)
);
CREATE TABLE IF NOT EXISTS {schema}.samples (number INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS {schema}.covered (
    item INTEGER, fingerprint BLOB, sample INTEGER, PRIMARY KEY (item, fingerprint, sample)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS {schema}.inputs (
    item INTEGER, path BLOB, fingerprint TEXT NOT NULL, PRIMARY KEY (item, path)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS {schema}.positions (item INTEGER PRIMARY KEY, position INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS {schema}.note_steps (note INTEGER PRIMARY KEY, step INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS {schema}.later_tallies (
    step INTEGER, state TEXT, count INTEGER NOT NULL, PRIMARY KEY (step, state)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS {schema}.verdicts (
    position INTEGER PRIMARY KEY, item INTEGER NOT NULL, batch INTEGER NOT NULL, verdict TEXT
);
CREATE TABLE IF NOT EXISTS {schema}.waiting_corrections (
    step INTEGER NOT NULL, key TEXT NOT NULL, twin INTEGER, id TEXT NOT NULL, item TEXT NOT NULL, result TEXT NOT NULL,
    fingerprint TEXT NOT NULL, is_unique INTEGER NOT NULL, UNIQUE (step, key, twin)
);
CREATE TABLE IF NOT EXISTS {schema}.predictions (
    item INTEGER PRIMARY KEY, sample INTEGER NOT NULL, fingerprint TEXT NOT NULL, result TEXT NOT NULL,
    confidence REAL NOT NULL, is_certified INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS {schema}.pictures (
    digest TEXT PRIMARY KEY, media_type TEXT NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    data BLOB NOT NULL
);
""",
}
# `tallies` counts the items of all steps, and `later_tallies` those of each step after the first.
TRIGGERS = """
CREATE TRIGGER IF NOT EXISTS later_tally AFTER UPDATE OF state ON states WHEN new.item >> 32 BEGIN
    UPDATE later_tallies SET count = count - 1 WHERE step = old.item >> 32 AND state = old.state;
    UPDATE later_tallies SET count = count + 1 WHERE step = new.item >> 32 AND state = new.state;
END;
"""


class Database:
    def __init__(self, path: Path, *, write: bool) -> None:
        self.path, self.is_closed = path, False
        self._anchor: tuple[Path, os.stat_result] | None = None
        self._connection = _connect(path, write)
        self.execute = self._connection.execute
        self.executemany = self._connection.executemany
        version = self.number("PRAGMA user_version")
        if version > FORMAT_VERSION:
            self.close()
            raise newer_format(path.parent, "ledger", version, FORMAT_VERSION)
        self.has_tables = version > 0
        self.execute("PRAGMA synchronous = NORMAL")
        if self.has_tables and version < FORMAT_VERSION:
            if write:
                self._migrate(_additions_since(version, "main"))
            else:
                # A reader changes nothing. It finds empty tables in memory in place of those that the file lacks.
                self._connection.executescript(f"ATTACH ':memory:' AS absent; {_additions_since(version, 'absent')}")

    def create_tables(self) -> None:
        self.execute("PRAGMA journal_mode = WAL")
        self._migrate(TABLES + _additions_since(1, "main"))
        self.has_tables = True

    def _migrate(self, script: str) -> None:
        """One transaction, so a kill leaves the old format or the new."""
        try:
            self._connection.executescript(
                f"BEGIN IMMEDIATE; {script} {TRIGGERS} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )
        finally:
            self._connection.rollback()

    def anchor_to(self, root: Path) -> None:
        """Nothing more is recorded once the workspace has left its place, as if the run had been killed then.

        Files would seem deleted, and their items would fail. Since an intent comes first, no batch is written either.
        """
        self._anchor = root, root.stat()

    def number(self, query: str, *values: object) -> int:
        """The one number that a query gives, or 0."""
        row = self.execute(query, values).fetchone()
        return int(row[0] or 0) if row else 0

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """All or nothing; an inner one joins the outer. Each survives a kill, and a durable one a power cut."""
        if self._connection.in_transaction:
            yield
            return
        if self._anchor:
            _require_in_place(*self._anchor)
        if durable:
            self.execute("PRAGMA synchronous = FULL")
        try:
            self.execute("BEGIN IMMEDIATE")
            yield
            self.execute("COMMIT")
        finally:
            self._connection.rollback()
            if durable:
                self.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Shows whether the writes inside would be refused, and keeps none of them."""
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
        finally:
            self._connection.rollback()

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Inside a transaction that is to go on without these writes if they are refused."""
        self.execute("SAVEPOINT trying")
        try:
            yield
        except InputError:
            self.execute("ROLLBACK TO trying")
            raise
        self.execute("RELEASE trying")

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads inside see one state, whatever a run writes meanwhile."""
        self.execute("SAVEPOINT reading")
        try:
            yield
        finally:
            self.execute("RELEASE reading")

    def close(self) -> None:
        self._connection.close()
        self.is_closed = True


def _additions_since(version: int, schema: str) -> str:
    return "".join(script.format(schema=schema) for added_in, script in ADDITIONS.items() if added_in > version)


def _connect(path: Path, write: bool) -> sqlite3.Connection:
    address = path.absolute().as_uri()
    # A reader opens for writing too, so that SQLite can clear its side files away afterwards.
    connection = sqlite3.connect(
        f"{address}?mode={'rwc' if write else 'rw'}", timeout=30, uri=True, isolation_level=None
    )
    try:
        connection.execute("PRAGMA user_version")
    except sqlite3.DatabaseError as error:
        connection.close()
        if write or not isinstance(error, sqlite3.OperationalError):
            raise
        # On a full or read-only disk the side files cannot be made. With no log to miss, they are not needed.
        if (log := path.with_name(f"{path.name}-wal")).exists() and log.stat().st_size:
            raise
        return sqlite3.connect(f"{address}?immutable=1", uri=True, isolation_level=None)
    return connection


def storable(text: str) -> str:
    """Without keys, and without the lone surrogates that SQLite refuses."""
    return escape_surrogates(redact(text))


def disk_trouble(error: OSError | sqlite3.OperationalError, run: Path | None = None) -> Paused:
    if isinstance(error, OSError):
        where, cause, full = error.filename or "A file", error.strerror or str(error), error.errno in NO_ROOM
    else:
        where, cause = f"The ledger in {run}" if run else "The run's ledger", str(error)
        full = "full" in cause or "I/O" in cause
    fix = "Free some disk space" if full else "Check its permissions and its disk"
    return Paused(f"{where} could not be written or read: {cause}. Nothing is lost. {fix}, then try again.")


def _require_in_place(root: Path, known: os.stat_result) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.path.samestat(root.stat(), known):
            return
    raise Paused(f"{root} was moved or replaced during the run. Run `orchestrator resume` in its new place.")
