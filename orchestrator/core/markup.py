"""Puts users' text into a request in such a way that it cannot pass for the request's own markup."""

import json
import re
from collections.abc import Mapping

# One more backslash after the `<`. Text that already has some gets one more too, so it can always be undone.
_MARKUP = r"(?:item\s+id\s*=|/\s*item\s*>)"
_TO_ESCAPE = re.compile(rf"<(?=\\*{_MARKUP})", re.IGNORECASE)
_ESCAPED = re.compile(rf"<\\(?=\\*{_MARKUP})", re.IGNORECASE)
# json.dumps would build an encoder at every call.
to_json = json.JSONEncoder(ensure_ascii=False).encode
ESCAPE_NOTE = "a backslash was put after < in tags that look like this one; it is taken out of your answer again"


def escape(text: str) -> str:
    return _TO_ESCAPE.sub(r"<\\", text) if "<" in text else text


def unescape(text: str) -> str:
    return _ESCAPED.sub("<", text)


def as_json(value: object) -> str:
    text = to_json(value)
    return _TO_ESCAPE.sub(r"\\u003c", text) if "<" in text else text


def element(tag: str, text: str, attributes: Mapping[str, str | None] | None = None) -> str:
    """Wraps the escaped text in a tag. Attributes that are None are left out."""
    safe = escape(text)
    shown = {**(attributes or {}), "escaped": ESCAPE_NOTE if safe != text else None}
    opening = "".join(f" {name}={_quoted(value)}" for name, value in shown.items() if value is not None)
    ending = "" if safe.endswith("\n") else "\n"
    return f"<{tag}{opening}>\n{safe}{ending}</{tag}>"


def _quoted(value: str) -> str:
    return to_json(value).replace("<", r"\u003c").replace(">", r"\u003e")


def clip(text: str, size: int) -> str:
    """Cuts the text to about `size` bytes. Its start and its end stay, and a mark says how much is left out."""
    data = text.encode(errors="replace")
    if len(data) <= size:
        return text
    keep = max(0, size - 40) // 2
    start, end = data[:keep].decode(errors="ignore"), data[len(data) - keep :].decode(errors="ignore")
    return f"{start}\n[{len(data) - 2 * keep:,} bytes left out]\n{end}"


def size_of(text: str) -> int:
    """Returns the text's size in bytes of UTF-8."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
