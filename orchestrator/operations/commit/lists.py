"""Lists of single changes. They may be too long for a commit's message, so they are files in the run's folder."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError, newer_format
from orchestrator.workspace import files

FOLDER = "commits"
FORMAT_VERSION = 1
NAME = re.compile(r"[0-9a-f]{16}")

ChangeKey = tuple[int, str]
"""A batch and a path. An output file has batch 0."""


@dataclass
class ChangeList:
    changes: set[ChangeKey] = field(default_factory=set)
    taken_back: set[ChangeKey] = field(default_factory=set)
    slice_title: str = ""
    """Only a commit that `--by` made has one."""

    def __bool__(self) -> bool:
        return bool(self.changes or self.taken_back or self.slice_title)

    def __or__(self, later: "ChangeList") -> "ChangeList":
        return ChangeList(
            self.changes | later.changes, self.taken_back | later.taken_back, later.slice_title or self.slice_title
        )

    def __sub__(self, other: "ChangeList") -> "ChangeList":
        return ChangeList(self.changes - other.changes, self.taken_back - other.taken_back, self.slice_title)


def store(run_folder: Path, listed: ChangeList) -> str:
    """Stores the list under its hash, and returns that name for a trailer."""
    text = _as_json(listed)
    name = digest(text.encode())[:16]
    _write(run_folder / FOLDER / f"{name}.json", text)
    return name


def load(run_folder: Path, name: str) -> ChangeList | None:
    """None if it is missing or damaged."""
    file = run_folder / FOLDER / f"{name}.json"
    if NAME.fullmatch(name) and file.is_file() and digest(file.read_bytes()).startswith(name):
        return _read(file)
    return None


def store_skipped(run_folder: Path, branch: str, skipped: ChangeList) -> None:
    """For a `--skip` that left nothing to commit, and so no trailer to remember it by."""
    _write(_skipped_file(run_folder, branch), _as_json(load_skipped(run_folder, branch) | skipped))


def load_skipped(run_folder: Path, branch: str) -> ChangeList:
    file = _skipped_file(run_folder, branch)
    return _read(file) if file.exists() else ChangeList()


def _skipped_file(run_folder: Path, branch: str) -> Path:
    return run_folder / FOLDER / f"skipped-{digest(os.fsencode(branch))[:16]}.json"


def _as_json(listed: ChangeList) -> str:
    changes, taken_back = sorted(listed.changes), sorted(listed.taken_back)
    return json.dumps(
        {"version": FORMAT_VERSION, "part": listed.slice_title, "changes": changes, "taken_back": taken_back}
    )


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(exist_ok=True)
    with files.replacing(file) as stream:
        stream.write(text)


def _read(file: Path) -> ChangeList:
    try:
        found = json.loads(file.read_bytes())
        if (version := found["version"]) > FORMAT_VERSION:
            raise newer_format(file, "list", version, FORMAT_VERSION)
        changes, taken_back = ({(batch, path) for batch, path in found[key]} for key in ("changes", "taken_back"))
        return ChangeList(changes, taken_back, found["part"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is damaged. Put back a good copy, or delete it and give any --skip again.") from None
