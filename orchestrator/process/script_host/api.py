"""What a script sees, and how what it returns becomes a reply."""

import os
from types import SimpleNamespace
from typing import Any

Reply = dict[str, Any]


class Defer(Exception):
    """Hands the item to the next worker. `draft` is its text with the part of the work that the script could do."""

    draft: object = None

    def __init__(self, *reason: object, draft: object = None) -> None:
        super().__init__(*reason)
        self.draft = draft


class BadReturn(Exception):
    """`transform` returned something that has no meaning."""


class Finding(dict[str, Any]):
    """Both `finding.line` and `finding["line"]` work."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"a finding has no attribute {name!r}; it has {', '.join(self)}")
        return self[name]


class Item(SimpleNamespace):
    def __init__(self, **fields: Any) -> None:
        # Without any, the name is left free for a `for_each` value.
        if findings := fields.pop("findings", None):
            fields["findings"] = [Finding(each) for each in findings]
        if fields.get("rows") is None:
            fields.pop("rows", None)
        super().__init__(**fields)

    def __getattr__(self, name: str) -> str:
        values: dict[str, str] = vars(self).get("values", {})
        if name in values:
            return values[name]
        raise AttributeError(f"item has no attribute {name!r}; it has {', '.join([*vars(self), *values])}")


class Change:
    """New text, a new name or deletion for the item's file, and the whole text of other files (None deletes one)."""

    __slots__ = ("delete", "files", "rename_to", "text")

    def __init__(self, text: object = None, rename_to: object = None, delete: object = False, files: object = None):
        self.text = text
        self.rename_to = rename_to
        self.delete = delete
        self.files = {} if files is None else files


def reply_for(value: object) -> Reply:
    if value is None:
        return {"kind": "none"}
    if isinstance(value, str):
        return {"kind": "text", "text": value}
    if isinstance(value, dict):
        return {"kind": "result", "result": value}
    if isinstance(value, Change):
        return _change(value)
    if isinstance(value, Defer):
        raise value
    raise BadReturn(
        f"transform returned {type(value).__name__}. "
        "It must return the new text (str), a result (dict), a Change, or None for no change."
    )


def deferral_reply(deferral: Defer) -> Reply:
    return {
        "kind": "defer",
        "reason": str(deferral) or "no reason given",
        "text": _text(deferral.draft, "Defer(draft=)"),
    }


def _change(change: Change) -> Reply:
    if not isinstance(change.delete, int | None):
        raise BadReturn("Change(delete=) must be True or False. To delete another file, use files={path: None}.")
    if change.delete and (change.text is not None or change.rename_to is not None):
        raise BadReturn("Change(delete=True) cannot also have text or rename_to.")
    return {
        "kind": "change",
        "text": _text(change.text, "Change(text=)"),
        "rename_to": None if change.rename_to is None else _path(change.rename_to, "Change(rename_to=)"),
        "delete": bool(change.delete),
        "files": _files(change.files),
    }


def _files(files: object) -> dict[str, str | None]:
    if isinstance(files, dict):
        pairs = list(files.items())
    elif isinstance(files, list | tuple) and all(isinstance(f, dict) and f.keys() == {"path", "text"} for f in files):
        pairs = [(file["path"], file["text"]) for file in files]
    else:
        raise BadReturn('Change(files=) must be a dict of path to text, such as {"a.py": "..."}.')
    return {_path(path, "A path in Change(files=)"): _text(text, "A text in Change(files=)") for path, text in pairs}


def _text(value: object, place: str) -> str | None:
    if value is None or isinstance(value, str):
        return value
    raise BadReturn(f"{place} must be a str, not {type(value).__name__}.")


def _path(value: object, place: str) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(path, str) and path:
        return path
    raise BadReturn(f"{place} must be a file's path, not {value!r}.")
