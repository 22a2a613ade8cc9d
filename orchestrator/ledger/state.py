"""The single values that a ledger keeps, each under a key of its `meta` table."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, field
from typing import Generic, TypeVar, cast

from orchestrator.core.frozen import frozen
from orchestrator.core.keys import mask, unmask
from orchestrator.ledger.database import Database
from orchestrator.ledger.location import RecordedLocation
from orchestrator.ledger.records import RunState, Setup, Uncommitted
from orchestrator.ledger.spreads import Spread
from orchestrator.models.profile import Profile

T = TypeVar("T")
CONTRADICTED = "made by a learnt script that the sub-agent later contradicted, on "
"""With an item's name after it, the flag of such a script's batches."""


class StoredValues:
    """The base of a class whose attributes are `Stored`. The keys of a later step end in its index."""

    def __init__(self, database: Database, step: int = 0) -> None:
        self.database = database
        self.suffix = f":{step}" if step else ""


class Stored(Generic[T]):
    """An attribute that is read from the ledger and written to it at once.

    `record` is the dataclass of the value, or of each value in a list.
    """

    def __init__(self, key: str, default: T, record: Callable[..., object] | None = None) -> None:
        self._key, self._default, self._record = key, default, record

    def __get__(self, state: StoredValues, owner: type) -> T:
        row = state.database.execute("SELECT value FROM meta WHERE key = ?", (self._key + state.suffix,)).fetchone()
        if row is None or (value := json.loads(unmask(row[0]))) is None:
            return self._default
        if self._record:
            value = [self._record(**each) for each in value] if isinstance(value, list) else self._record(**value)
        return cast(T, value)

    def __set__(self, state: StoredValues, value: T) -> None:
        text = mask(json.dumps(value, default=asdict))
        state.database.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (self._key + state.suffix, text))


@frozen
class Round:
    """How far the batch engine has come with one checkpoint."""

    checkpoint: str
    size: int | None
    """The most new items in a round. None once there is no limit."""
    is_out: bool = False
    on_trial: list[int] = field(default_factory=list)
    """The first round's items, until they have been judged."""
    decision: int = 0
    """The number of the latest decision among the notes when the round went out."""


@frozen
class FindingRounds:
    """What `items.findings` has printed so far."""

    counts: list[int] = field(default_factory=list)
    """The number of findings at each listing."""
    latest: list[str] = field(default_factory=list)
    """A digest of each finding of the latest listing."""
    rounds: int = 0
    lowest: int = 0
    """The lowest count since work last began."""
    setbacks: int = 0
    """How many rounds after that did not lower the count."""
    has_put_off: bool = False
    """Whether an item waits for the next listing, because its file has changed."""
    is_open: bool = False
    """Whether items have been worked on since the latest listing."""


@frozen
class Draw:
    """The random order of `review --sample`, and how far the run had come when the sample was last drawn."""

    seed: str
    batch: int
    """The latest batch at the time."""
    populations: list[int]
    """How many items of each step there were to draw from."""


@frozen
class Lessons:
    """How far the student has been taught. Rows are named by their numbers."""

    after_batch: int = 0
    """The student learns only from later batches, since the earlier ones answered another task."""
    random: list[int] = field(default_factory=list)
    """The latest rows that were drawn at random."""
    latest: list[int] = field(default_factory=list)
    rounds: int = 0
    expected: int = 0
    """How many rows the sample that is out was forecast to earn."""
    failures: int = 0
    """How many samples have failed in a row."""


@frozen
class Contradiction:
    """The item over which a learnt script was dropped, with the two patches."""

    item: str
    paths: list[str]
    script: str
    agent: str


class WholeRunState(StoredValues):
    setup = Stored[Setup | None]("setup", None, Setup)
    location = Stored[RecordedLocation | None]("location", None, RecordedLocation)
    state = Stored[tuple[RunState, str | None]]("state", ("running", None))
    stopped = Stored[float | None]("stopped", None)
    uncommitted = Stored[Sequence[Uncommitted]]("uncommitted", (), Uncommitted)
    current_step = Stored("current_step", 0)
    """The index of the step that wrote last. An intent that was cut off is recovered under its `verify`."""
    keeps_going = Stored("keeps_going", False)
    """The run was started with --keep-going."""
    converts_html = Stored("converts_html", False)
    """The run was started with the packages that read HTML as text."""
    candidate = Stored[str | None]("candidate", None)
    """For a dry run that `eval` has made: the key of the candidate that it scores."""
    profiles = Stored[Sequence[Profile]]("profiles", (), Profile)
    draw = Stored[Draw | None]("draw", None, Draw)
    spreads = Stored[Sequence[Spread]]("spreads", (), Spread.from_data)
    """The open offers to spread a redo, the latest first."""
    power_cut = Stored("power_cut", False)
    """Recovery has found lost writes, and has not restored all of them yet."""


class StepState(StoredValues):
    listed_after = Stored[int | None]("listed_after", None)
    """How much the earlier steps had landed and taken back when the items were last listed."""
    refresh_due = Stored("refresh_due", False)
    """An earlier step has been refreshed, and this one has yet to follow."""
    edits_taken = Stored[Sequence[int]]("edits_taken", ())
    """The items of an earlier run whose edits this step has read from that run's output file."""
    first_notes = Stored("first_notes", "")
    """The mark of the user's notes that the step started with, which were carried over from an earlier run."""
    agreed_plan = Stored("agreed_plan", False)
    models = Stored[list[str] | None]("models", None)
    """Read `agreed_plan` and `models` through the `StepLedger`, because the first step keeps them in the setup."""
    plan = Stored("plan", 0)
    plan_key = Stored[str | None]("plan_key", None)
    """Where the result cache keeps the plan."""
    basis = Stored("basis", "")
    """A hash of all that the plan was made from."""
    rows_digest = Stored[str | None]("rows_digest", None)
    input_types = Stored[str | None]("input_types", None)
    """The Arrow schema of the Parquet file that the rows were listed from."""
    checkpoint_tokens = Stored("checkpoint_tokens", 0)
    notes_room = Stored("notes_room", 0)
    """The bytes that notes may take in a request. A small context budget can make it less than the recipe asks for."""
    next_consolidation = Stored("next_consolidation", 0)
    """The batch after which notes may be merged again."""
    next_lesson = Stored[float | None]("next_lesson", None)
    """How many items the sub-agent must have done before a script is learnt again."""
    contradictions = Stored[Sequence[Contradiction]]("contradictions", (), Contradiction)
    lessons = Stored("lessons", Lessons(), Lessons)
    round = Stored[Round | None]("round", None, Round)
    findings = Stored("findings", FindingRounds(), FindingRounds)
    queue_room = Stored[int | None]("queue_room", None)
    """The bytes that the provider's batch API is thought to take at once."""
    failures_waived = Stored("failures_waived", False)
    """The user has let the run go on past this step as it stands."""
    blame_items = Stored("blame_items", False)
    """Whether items fail even if `verify` turns all of them down alike."""
    checks_changed_after = Stored("checks_changed_after", 0)
    """The latest batch that landed under another `check`, `verify` or `verify_at_end` than the recipe has now."""
    verify_at_end_problem = Stored[str | None]("verify_at_end", None)
    output_problem = Stored[str | None]("output_problem", None)
    results_due = Stored("results_due", False)
    """The output file has yet to follow an undo, a refresh or a correction."""
    output_read = Stored[list[int] | None]("output_read", None)
    """The stamp that the output file had when it was last searched for corrections."""
