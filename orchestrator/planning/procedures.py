"""The user's library of procedures: what runs that ended well have left for later ones."""

import json
import re
from collections.abc import Collection
from dataclasses import asdict, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError, newer_format
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import mask, missing_key, unmask
from orchestrator.core.plan import Strategy
from orchestrator.ledger.notes import words_in
from orchestrator.sources.columns import find_column
from orchestrator.workspace.files import replacing

# Format 2 adds `columns`. A procedure of format 1 is read as having none.
FORMAT_VERSION = 2
LEAST_LIKENESS = 0.4
MOST_OFFERED = 2
FILLER = frozenset(("a", "an", "and", "all", "each", "every", "for", "in", "is", "it", "of", "the", "to", "with"))


@frozen
class Procedure:
    name: str
    task: str
    facts: list[str]
    kind: str
    """What its items are and what it makes of them. Only a job of the same kind can use it."""
    basis: str
    """A hash of all that the plan was made from."""
    strategy: Strategy
    script: str | None
    instructions: str | None
    run: str
    saved: str
    items: int
    context: list[str] = field(default_factory=list)
    examples: list[dict[str, Any]] = field(default_factory=list)
    batch_size: int | None = None
    disputed: list[str] = field(default_factory=list)
    lessons: list[str] = field(default_factory=list)
    decisions: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    """The columns that the models saw. Its instructions, examples and lessons may quote any of them."""

    def keeps_to(self, shown: Collection[str] | None) -> bool:
        """Says whether it was made only from columns that are `shown`. None stands for all columns."""
        return not shown or all(find_column(name, shown) for name in self.columns)


def name_for(task: str, facts: list[str], kind: str) -> str:
    """A later run of the same job replaces the procedure."""
    words = [word for word in words_in(task) if word not in FILLER and word.isascii()][:4]
    return "-".join([*(word[:16] for word in words), digest(json.dumps([task.split(), facts, kind]).encode())[:6]])


class Library:
    def __init__(self) -> None:
        self.folder = user_data_path("orchestrator") / "procedures"

    def names(self) -> list[str]:
        return sorted(file.stem for file in self.folder.glob("*.json"))

    def _file(self, name: str) -> Path:
        if name not in (names := self.names()):
            near = get_close_matches(name, names, 1, 0.4)
            hint = f"Did you mean {near[0]}?" if near else "`orchestrator procedures` lists them."
            raise InputError(f"There is no procedure called {name!r}. {hint}")
        return self.folder / f"{name}.json"

    def load(self, name: str) -> Procedure:
        file = self._file(name)
        try:
            text = unmask(file.read_text(encoding="utf-8-sig"))
            if problem := missing_key(text):
                raise InputError(f"The procedure {name} {problem}, or run `orchestrator procedures remove {name}`.")
            data = json.loads(text)
            if (version := data.pop("version")) > FORMAT_VERSION:
                raise newer_format(file, "procedure", version, FORMAT_VERSION)
            return _validated({**data, "name": name})
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{file} is damaged ({error}). Run `orchestrator procedures remove {name}`.") from None

    def all(self, notice: Notify) -> list[Procedure]:
        found = []
        for name in self.names():
            try:
                found.append(self.load(name))
            except InputError as error:
                notice(str(error))
        return found

    def fitting(self, task: str, kind: str, shown: Collection[str] | None, notice: Notify) -> list[Procedure]:
        """Returns those that fit, the most alike first. `shown` are the columns that the job lets a model see."""
        usable = (each for each in self.all(notice) if each.kind == kind and each.keeps_to(shown))
        scored = [(likeness(task, each.task), each) for each in usable]
        scored.sort(key=lambda pair: (pair[0], pair[1].saved), reverse=True)
        return [each for score, each in scored[:MOST_OFFERED] if score >= LEAST_LIKENESS]

    def save(self, procedure: Procedure) -> None:
        if procedure.name in self.names():
            self.load(procedure.name)  # A newer version's file is not ours to replace.
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with replacing(self.folder / f"{procedure.name}.json", private=True) as stream:
            stream.write(mask(json.dumps({"version": FORMAT_VERSION, **asdict(procedure)}, indent=1)))

    def remove(self, name: str) -> None:
        self._file(name).unlink()


def likeness(one: str, other: str) -> float:
    """Gives the share of all their words that two tasks have in common."""
    first, second = ({re.sub(r"s$", "", word) for word in words_in(text)} - FILLER for text in (one, other))
    return len(first & second) / max(1, len(first | second))


def _validated(data: dict[str, Any]) -> Procedure:
    from pydantic import TypeAdapter, ValidationError  # It is slow to import, and `--help` loads this module.

    try:
        procedure = TypeAdapter(Procedure).validate_python(data)
    except ValidationError as error:
        raise ValueError(f"it has no usable {error.errors()[0]['loc'][0]}") from None
    if procedure.strategy == "script" and not procedure.script:
        raise ValueError("it has no usable strategy")
    return procedure
