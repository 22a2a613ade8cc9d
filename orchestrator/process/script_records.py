"""What goes to a script and what comes back, with their form on the wire."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NoReturn

from orchestrator.core.encodings import escape_surrogates
from orchestrator.process.output import tidy


@dataclass(frozen=True)
class ScriptInput:
    """The script's `item`."""

    id: str
    path: str | None = None
    text: str | None = None
    row: Mapping[str, Any] | None = None
    values: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None


@dataclass(frozen=True)
class ScriptOutcome:
    kind: Literal["none", "text", "result", "change", "defer", "error"]
    text: str | None = None
    result: dict[str, Any] | None = None
    rename_to: str | None = None
    delete: bool = False
    files: dict[str, str | None] = field(default_factory=dict)  # None deletes that file
    reason: str = ""  # why it deferred, or the error


_FIELDS: dict[str, dict[str, Any]] = {
    "none": {},
    "text": {"text": str},
    "result": {"result": dict},
    "change": {"text": str | None, "rename_to": str | None, "delete": bool, "files": dict},
    "defer": {"reason": str},
    "error": {"reason": str},
}


def encode_request(item: ScriptInput) -> bytes:
    return f"{json.dumps(vars(item), default=_plain)}\n".encode()


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


def decode_reply(line: bytes | bytearray, number: int, root: Path) -> ScriptOutcome | None:
    """Returns None unless this is a sound reply to request `number`, since a script can write anything to the pipe."""
    try:
        reply = json.loads(line, parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return None
    if not isinstance(reply, dict) or reply.pop("n", None) != number:
        return None
    types = _FIELDS.get(str(reply.get("kind")))
    if types is None or reply.keys() != {"kind", *types}:
        return None
    if not all(isinstance(reply[name], expected) for name, expected in types.items()):
        return None
    outcome = ScriptOutcome(**reply)
    if not all(isinstance(text, str | None) for text in outcome.files.values()):
        return None
    if outcome.reason:
        return replace(outcome, reason=tidy(escape_surrogates(outcome.reason), root))
    return outcome


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
