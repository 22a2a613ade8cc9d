"""One SQLite file per run: the only truth about it."""

import json
import os
import sqlite3
import time
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from orchestrator.core.errors import InputError
from orchestrator.core.keys import mask, unmask
from orchestrator.core.plan import Plan
from orchestrator.ledger.anchored import AnchoredDatabase
from orchestrator.ledger.batches import BatchStore
from orchestrator.ledger.blobs import BlobStore
from orchestrator.ledger.intents import IntentStore
from orchestrator.ledger.items import ItemStore
from orchestrator.ledger.location import Location, Locator, Whereabouts
from orchestrator.ledger.notes import NoteStore
from orchestrator.ledger.pending_requests import PendingRequestStore
from orchestrator.ledger.records import RunState, Setup
from orchestrator.ledger.requests import RequestStore
from orchestrator.ledger.reviews import ReviewStore
from orchestrator.ledger.samples import SampleStore
from orchestrator.ledger.state import StepState, WholeRunState
from orchestrator.ledger.submissions import SubmissionStore
from orchestrator.recipe.paths import LEDGER_FILE


class Ledger:
    def __init__(self, folder: Path, *, write: bool = False, near: Path = Path()) -> None:
        """A workspace that has been moved away from its runs is looked for `near` that folder."""
        self.folder, self.name, self._near = folder, folder.name, near
        try:
            self.database = AnchoredDatabase(folder / LEDGER_FILE, write=write)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{folder / LEDGER_FILE} is damaged ({error}). Restore it from a backup, or move its folder away."
            ) from None
        self.transaction = self.database.transaction
        self.run_state, self.step_state = WholeRunState(self.database), StepState(self.database)
        blobs = BlobStore(self.database)
        self.items = ItemStore(self.database)
        self.batches = BatchStore(self.database, blobs, self.items)
        self.intents = IntentStore(self.database, blobs)
        self.notes = NoteStore(self.database)
        self.requests = RequestStore(self.database)
        self.pending_requests = PendingRequestStore(self.database)
        self.submissions = SubmissionStore(self.database)
        self.samples = SampleStore(self.database)
        self.reviews = ReviewStore(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    @property
    def is_set_up(self) -> bool:
        """False if the run was cut off before its items were listed. Nothing was spent or changed by then."""
        return self.database.has_tables and self.run_state.setup is not None

    @property
    def setup(self) -> Setup:
        """With the paths as they are now, wherever the run was started."""
        found = self.whereabouts
        return replace(self.recorded_setup, root=str(found.root), recipe_path=found.recipe_path)

    @cached_property
    def whereabouts(self) -> Whereabouts:
        return Locator(self.database, self.recorded_setup, self.location).find(self._near)

    @property
    def location(self) -> Location | None:
        return self.run_state.location

    @property
    def recorded_setup(self) -> Setup:
        """With the paths as they were when it was last written."""
        setup = self.run_state.setup
        assert setup
        return setup

    def works_on(self, root: Path) -> bool:
        return self.is_set_up and self.whereabouts.root == root and not self.whereabouts.original

    def save_setup(self, setup: Setup) -> None:
        original = self.whereabouts.original if self.is_set_up else None
        with self.transaction():
            self.run_state.setup = setup
            if not original and os.path.isdir(setup.root):
                self.run_state.location = self._location_now(setup)
        self.whereabouts = Whereabouts(Path(setup.root), setup.recipe_path, original)

    def record_location(self) -> None:
        """For a run that has been moved. From then on it needs no search, whatever becomes of its files."""
        setup = self.setup
        if self.location != self._location_now(setup) or self.recorded_setup.root != setup.root:
            self.save_setup(setup)

    def _location_now(self, setup: Setup) -> Location:
        return Location(str(self.folder.resolve()), os.stat(setup.root).st_ino)

    def amend_setup(self, **changes: Any) -> None:
        self.save_setup(replace(self.setup, **changes))

    def set_state(self, state: RunState, reason: str | None = None) -> None:
        with self.transaction():
            self.run_state.state = state, reason
            # A run that was cut off is marked later, so nothing is known of when it stopped.
            self.run_state.stopped = time.time() if state in ("paused", "finished") else None

    @property
    def state(self) -> tuple[RunState, str | None]:
        """As last recorded, with the reason for a pause. A killed run still says `running`."""
        state, reason = self.run_state.state
        return state, reason

    @property
    def plan_number(self) -> int:
        """The plan in force, or 0 if there is none yet."""
        return self.step_state.plan

    def plan(self, number: int | None = None) -> Plan | None:
        query = "SELECT body FROM plans WHERE number = ?"
        row = self.database.execute(query, (self.plan_number if number is None else number,)).fetchone()
        return Plan(**json.loads(unmask(row[0]))) if row else None

    def adopt(self, plan: Plan | None) -> None:
        """Puts a plan in force. Earlier ones stay stored."""
        with self.transaction():
            number = 0
            if plan is not None:
                body = mask(json.dumps(asdict(plan)))
                number = self.database.execute("INSERT INTO plans VALUES (NULL, ?)", (body,)).lastrowid or 0
            self.step_state.plan = number
