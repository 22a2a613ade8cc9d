"""Opens a run's SQLite file. `Ledger` is the whole run, and `StepLedger` is one step's view of it."""

import json
import os
import sqlite3
import time
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from orchestrator.core.errors import InputError
from orchestrator.core.keys import mask, unmask
from orchestrator.core.plan import Plan
from orchestrator.ledger.answers import AnswerStore
from orchestrator.ledger.batch_api import PendingRequestStore, SubmissionStore
from orchestrator.ledger.batches import BatchStore
from orchestrator.ledger.blobs import BlobStore
from orchestrator.ledger.database import Database
from orchestrator.ledger.intents import IntentStore
from orchestrator.ledger.items import ItemStore
from orchestrator.ledger.listing import ListingStore
from orchestrator.ledger.location import Locator, PresentLocation, RecordedLocation
from orchestrator.ledger.notes import NoteStore
from orchestrator.ledger.predictions import PredictionStore
from orchestrator.ledger.records import RunState, Setup, StepOutline
from orchestrator.ledger.requests import RequestStore
from orchestrator.ledger.reviews import ReviewStore
from orchestrator.ledger.samples import SampleStore
from orchestrator.ledger.scope import WHOLE_RUN, Scope
from orchestrator.ledger.state import StepState, WholeRunState
from orchestrator.models.conversation import Checkpoint
from orchestrator.recipe.paths import LEDGER_FILE

if TYPE_CHECKING:
    from orchestrator.recipe.schema import Recipe


class Ledger:
    """The whole run. Its stores cover all steps."""

    def __init__(self, folder: Path, *, write: bool = False, near: Path = Path()) -> None:
        """A workspace that has been moved away from its runs is looked for `near` that folder."""
        self.folder, self.name, self._near = folder, folder.name, near
        try:
            self.database = Database(folder / LEDGER_FILE, write=write)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{folder / LEDGER_FILE} is damaged ({error}). Restore it from a backup, or move its folder away."
            ) from None
        self.transaction = self.database.transaction
        self.run_state = WholeRunState(self.database)
        self.blobs = BlobStore(self.database)
        self.items = ItemStore(self.database, WHOLE_RUN)
        self.batches = BatchStore(self.database, self.blobs, self.items, WHOLE_RUN)
        self.intents = IntentStore(self.database, self.blobs)
        self.notes = NoteStore(self.database, WHOLE_RUN)
        self.requests = RequestStore(self.database)
        self.submissions = SubmissionStore(self.database)
        self.reviews = ReviewStore(self.database, WHOLE_RUN)
        self._steps: list[StepLedger] = []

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
        """What the run was started with. Its paths are those of today, even if the folders have been moved."""
        found = self.present_location
        return replace(self.recorded_setup, root=str(found.root), recipe_path=found.recipe_path)

    @property
    def steps(self) -> list["StepLedger"]:
        """One view for each step. Saving the setup with an edited recipe replaces them with new objects."""
        if not self._steps:
            outlines = self.recorded_setup.outlines
            scopes = map(Scope, range(len(outlines))) if len(outlines) > 1 else [WHOLE_RUN]
            self._steps = [StepLedger(self, *each) for each in zip(scopes, outlines, strict=True)]
        return self._steps

    @property
    def is_unsettled(self) -> bool:
        """Whether a command was cut off while it wrote to the workspace."""
        return self.intents.is_unsettled() or any(step.step_state.results_due for step in self.steps)

    @cached_property
    def present_location(self) -> PresentLocation:
        return Locator(self.database, self.recorded_setup, self.recorded_location).find(self._near)

    @property
    def recorded_location(self) -> RecordedLocation | None:
        return self.run_state.location

    @property
    def recorded_setup(self) -> Setup:
        """The setup as it is stored, with the paths that it had when it was last written."""
        setup = self.run_state.setup
        assert setup
        return setup

    def works_on(self, root: Path) -> bool:
        return self.is_set_up and self.present_location.root == root and not self.present_location.original

    def save_setup(self, setup: Setup) -> None:
        original = self.present_location.original if self.is_set_up else None
        if self.is_set_up and self.recorded_setup.recipe_json != setup.recipe_json:
            self._steps = []
        with self.transaction():
            self.run_state.setup = setup
            if not original and os.path.isdir(setup.root):
                self.run_state.location = self._location_now(setup)
        self.present_location = PresentLocation(Path(setup.root), setup.recipe_path, original)

    def record_location(self) -> None:
        """Stores where a moved run is now, so that its workspace need not be searched for again."""
        setup = self.setup
        if self.recorded_location != self._location_now(setup) or self.recorded_setup.root != setup.root:
            self.save_setup(setup)

    def _location_now(self, setup: Setup) -> RecordedLocation:
        return RecordedLocation(str(self.folder.resolve()), os.stat(setup.root).st_ino)

    def amend_setup(self, **changes: Any) -> None:
        self.save_setup(replace(self.setup, **changes))

    def set_state(self, state: RunState, reason: str | None = None) -> None:
        with self.transaction():
            self.run_state.state = state, reason
            # A run that was cut off is marked later, so nothing is known of when it stopped.
            self.run_state.stopped = time.time() if state in ("paused", "finished") else None

    @property
    def state(self) -> tuple[RunState, str | None]:
        """The state as last recorded, and the reason for a pause. A killed run still says `running`."""
        state, reason = self.run_state.state
        return state, reason


class StepLedger:
    """The same ledger, narrowed to one step."""

    def __init__(self, run: Ledger, scope: Scope, outline: StepOutline) -> None:
        self.run, self.scope, self.outline = run, scope, outline
        self.index, self.step_name = scope.step or 0, outline.name
        self.folder, self.name, self.database, self.transaction = run.folder, run.name, run.database, run.transaction
        self.intents, self.submissions = run.intents, run.submissions
        self.step_state = StepState(self.database, self.index)
        self.items = ItemStore(self.database, scope)
        self.answers = AnswerStore(self.database, scope)
        self.listing = ListingStore(self.database, scope)
        self.batches = BatchStore(self.database, run.blobs, self.items, scope)
        self.notes = NoteStore(self.database, scope)
        self.requests = RequestStore(self.database, scope)
        self.pending_requests = PendingRequestStore(self.database, scope)
        self.samples = SampleStore(self.database, scope)
        self.predictions = PredictionStore(self.database, scope)
        self.reviews = ReviewStore(self.database, scope)

    @property
    def setup(self) -> Setup:
        return self.run.setup

    @property
    def conversation(self) -> Checkpoint | None:
        """The conversation that a Python caller gave as the start of every batch, with its pictures in memory."""
        saved, pictures = self.setup.conversation, self.requests.pictures
        return Checkpoint.from_json(saved, lambda digest: pictures.load(pictures.get(digest))) if saved else None

    @cached_property
    def recipe(self) -> "Recipe":
        # Pydantic is slow to import, and most of `status` can spare it.
        from orchestrator.recipe.schema import steps_from_json

        return steps_from_json(self.run.recorded_setup.recipe_json)[self.index]

    @property
    def is_listed(self) -> bool:
        """A ledger of format 1 has no record of its listing but the items."""
        return self.step_state.listed_after is not None or self.items.last_number() > self.scope.base

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier step has landed, taken back or refreshed something since this one listed its items."""
        state = self.step_state
        return state.refresh_due or (state.listed_after or 0) != self.batches.work_before(self.index)

    def mark_listed(self) -> None:
        """Records that the step's list of items is up to date, even if it is empty."""
        with self.transaction():
            self.step_state.listed_after = self.batches.work_before(self.index)
            self.step_state.refresh_due = False

    @property
    def source_step(self) -> "StepLedger | None":
        """The step that `items.from` names."""
        name = self.outline.from_step
        return next(each for each in self.run.steps if each.step_name == name) if name else None

    def last_written(self, name: str) -> Path:
        """The run's copy of what it last wrote to the output file of this name."""
        return self.folder / self.scope.file_name(f"written-{name}")

    @property
    def agreed_plan(self) -> bool:
        return self.step_state.agreed_plan if self.index else self.run.recorded_setup.agreed_plan

    @agreed_plan.setter
    def agreed_plan(self, agreed: bool) -> None:
        if self.index:
            self.step_state.agreed_plan = agreed
        else:
            self.run.amend_setup(agreed_plan=agreed)

    @property
    def models(self) -> list[str] | None:
        """The names of the planner's model and the worker's, once they have been chosen."""
        return self.step_state.models if self.index else self.run.recorded_setup.models

    @models.setter
    def models(self, names: list[str] | None) -> None:
        if self.index:
            self.step_state.models = names
        else:
            self.run.amend_setup(models=names)

    @property
    def plan_number(self) -> int:
        """The plan in force, or 0 if there is none yet."""
        return self.step_state.plan

    def plan(self, number: int | None = None) -> Plan | None:
        query = "SELECT body FROM plans WHERE number = ?"
        row = self.database.execute(query, (self.plan_number if number is None else number,)).fetchone()
        return Plan(**json.loads(unmask(row[0]))) if row else None

    def plans(self) -> list[tuple[int, Plan]]:
        """Returns every plan that the step has had, with its number, oldest first."""
        query = f"SELECT number, body FROM plans WHERE {self.scope.holds('number')} ORDER BY number"
        return [(number, Plan(**json.loads(unmask(body)))) for number, body in self.database.execute(query)]

    def adopt(self, plan: Plan | None) -> None:
        """Puts a plan in force. Earlier ones stay stored."""
        with self.transaction():
            number = 0
            if plan is not None:
                latest = self.database.number(f"SELECT max(number) FROM plans WHERE {self.scope.holds('number')}")
                number = (latest or self.scope.base) + 1
                self.database.execute("INSERT INTO plans VALUES (?, ?)", (number, mask(json.dumps(asdict(plan)))))
            self.step_state.plan = number

    @property
    def has_first_notes(self) -> bool:
        """Whether the user's notes are still those that the step started with."""
        return self.notes.users_mark() == self.step_state.first_notes

    def labelled(self, message: str) -> str:
        """The message, with the step's name if it has one."""
        return f"Step {self.step_name}: {message}" if self.step_name else message
