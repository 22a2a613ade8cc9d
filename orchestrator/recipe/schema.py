"""What a recipe may hold."""

import json
import re
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator, model_validator

from orchestrator.core.plan import Effort, Strategy
from orchestrator.recipe.paths import rows_suffix

RECIPE_VERSION = 1
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
SOURCES = ("files", "rows", "list", "command", "findings", "from")
SOURCES_OF_KEY = {
    **dict.fromkeys(("exclude", "matching", "order", "together"), ("files", "command", "findings")),
    **dict.fromkeys(("sheet", "delimiter"), ("rows",)),
    **dict.fromkeys(("id", "columns", "where", "group_by"), ("rows", "from")),
    **dict.fromkeys(("for_each", "target"), ("files", "command", "rows", "list", "from")),
    "encoding": ("files", "command", "findings", "rows"),
    "html": ("files", "command"),
}
"""For each of the other keys under `items`, the sources that it can go with."""
ROW_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".parquet")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


class RecipeSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Command(RecipeSection):
    """A shell command. Its `${name}` parameters stay unfilled: they reach the shell as data when it runs."""

    run: str
    timeout: float = Field(default=600, gt=0)


class Items(RecipeSection):
    files: list[str] | None = None
    rows: str | None = None
    entries: list[str] | None = Field(default=None, alias="list")
    command: str | None = None
    findings: Command | None = None
    from_step: str | None = Field(default=None, alias="from")
    exclude: list[str] = []
    matching: str | None = None
    id: str | None = None
    columns: list[str] | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    html: Literal["text", "source"] | None = None
    where: dict[str, list[str]] = {}
    group_by: list[str] | None = None
    for_each: dict[str, list[str]] = {}
    target: str | None = None
    order: Literal["imports"] | None = None
    together: Literal["folder", "all"] | None = None

    @property
    def kind(self) -> Literal["file", "row", "aggregate", "entry"]:
        if self.rows is not None or self.from_step is not None:
            return "row" if self.group_by is None else "aggregate"
        return "entry" if self.entries is not None else "file"

    @property
    def named_columns(self) -> list[tuple[str, str]]:
        """The columns that the rows must have, each as a pair of the key that names it and the column."""
        keys = {"columns": self.columns, "where": self.where, "group_by": self.group_by}
        return [(key, column) for key, columns in keys.items() for column in columns or ()]

    @property
    def is_arranged(self) -> bool:
        """Whether the recipe puts its items in order or in groups."""
        return bool(self.order or self.together)

    @property
    def pattern(self) -> re.Pattern[str] | None:
        return None if self.matching is None else re.compile(self.matching, re.MULTILINE)


class Example(RecipeSection):
    """`before` and `after` in a job that edits; `input` and `result` in a job with `output`."""

    before: str | None = None
    after: str | None = None
    input: dict[str, Any] | str | None = None
    result: dict[str, Any] | None = None


class Check(Command):
    timeout: float = Field(default=120, gt=0)
    concurrency: int | None = Field(default=None, ge=1)


class WorkerCommand(Command):
    concurrency: int | None = Field(default=None, ge=1)


class Output(RecipeSection):
    path: str
    result_schema: dict[str, Any] = Field(alias="schema")
    each: str | None = None
    provenance: bool = False
    formula_guard: bool = True


class Model(RecipeSection):
    """A model with its settings. The name alone may stand for it."""

    name: str | None = None
    effort: Effort | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_output: int | None = Field(default=None, ge=16)
    window: int | None = Field(default=None, ge=256)
    rpm: int | None = Field(default=None, ge=1)
    tpm: int | None = Field(default=None, ge=256)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"name": value} if value is None or isinstance(value, str) else value


class Models(RecipeSection):
    planner: Model = Model()
    worker: Model = Model()

    @property
    def names(self) -> tuple[str | None, str | None]:
        return self.planner.name, self.worker.name


class Student(RecipeSection):
    """`true` stands for the defaults."""

    encoder: str = Field(default=DEFAULT_ENCODER, min_length=1)


class Batching(RecipeSection):
    size: int | None = Field(default=None, ge=1)
    concurrency: int | None = Field(default=None, ge=1)
    attempts: int = Field(default=3, ge=1)


class BudgetSection(RecipeSection):
    usd: float | None = Field(default=None, ge=0)
    tokens: int | None = Field(default=None, ge=0)
    context_tokens: int | None = Field(default=None, ge=1)
    notes_tokens: int = Field(default=1000, ge=0)


class Price(RecipeSection):
    """US dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class Limits(RecipeSection):
    """What a script may use for one item."""

    seconds: float = Field(default=30, gt=0)
    memory_mb: int = Field(default=2048, ge=64)


class Recipe(RecipeSection):
    """One step, with the recipe's defaults filled in. A recipe without `steps` is one step that has no name."""

    name: str | None = None
    version: int = RECIPE_VERSION
    task: str
    params: dict[str, str] = {}
    items: Items
    facts: list[str] = []
    context: list[str] = []
    examples: list[Example] = []
    writable: list[str] = []
    check: Check | None = None
    check_syntax: bool = True
    verify: Command | None = None
    verify_at_end: Command | None = None
    allow_silencing: bool = False
    excerpts: bool = True
    command: WorkerCommand | None = None
    tools: dict[str, Command] = {}
    strategy: Literal["auto", "script", "agent", "hybrid"] = "auto"
    script: str | None = None
    script_limits: Limits = Limits()
    disputed: list[str] = []
    instructions: str | None = None
    procedure: str | None = None
    distil: bool | None = None
    output: Output | None = None
    agreement: float = Field(default=0.99, gt=0, le=1)
    student: Student | None = None
    models: Models = Models()
    batch: Batching = Batching()
    budget: BudgetSection = BudgetSection()
    prices: dict[str, Price] = {}

    @field_validator("student", mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        if not isinstance(value, bool | str):
            return value
        try:
            return {} if TypeAdapter(bool).validate_python(value) else None
        except ValueError:
            raise ValueError("expected true, false or {encoder: NAME}") from None

    @property
    def shows_excerpts(self) -> bool:
        """A result or a target is about the whole item, so only a job that edits in place can do with less."""
        items = self.items
        return self.excerpts and bool(items.findings or items.matching) and not (self.output or items.target)

    @property
    def refuses_silencing(self) -> bool:
        return bool(self.items.findings or self.tools) and not self.allow_silencing

    @property
    def own_strategy(self) -> Strategy | None:
        """The strategy of a recipe that names its own workers. None if it needs a planner."""
        if not (self.script or self.instructions or self.command):
            return None
        has_agent = self.strategy in ("agent", "hybrid") or (
            self.strategy == "auto" and bool(self.instructions or self.tools)
        )
        if not has_agent:
            return "command" if self.command else "script"
        return "hybrid" if self.script or self.command or self.strategy == "hybrid" else "agent"

    def to_json(self) -> str:
        """Returns the stored form, which holds only the keys that were given."""
        return self.model_dump_json(by_alias=True, exclude_unset=True)


def steps_to_json(steps: Sequence[Recipe]) -> str:
    """Returns the stored form: one object for a recipe without `steps`, and otherwise a list of them."""
    if steps[0].name is None:
        return steps[0].to_json()
    return f"[{','.join(step.to_json() for step in steps)}]"


def steps_from_json(text: str) -> list[Recipe]:
    stored = json.loads(text)
    return [Recipe.model_validate(step) for step in (stored if isinstance(stored, list) else [stored])]


def row_format(path: str) -> Literal["workbook", "parquet", "json", "delimited"]:
    ending = rows_suffix(path)
    if ending == ".parquet":
        return "parquet"
    if ending.startswith(".xls"):
        return "workbook"
    return "json" if "json" in ending else "delimited"


def delimiter_of(items: Items) -> str | None:
    return _DELIMITER_NAMES.get((items.delimiter or "").lower(), items.delimiter)
