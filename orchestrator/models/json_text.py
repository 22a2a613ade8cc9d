"""Reads and writes JSON for servers and models that do not always keep to it."""

import json
import math
import re
from collections.abc import Collection
from typing import Any

from orchestrator.core.encodings import has_surrogates, replace_surrogates
from orchestrator.core.nesting import refuse_deep_nesting
from orchestrator.models.conversation import Json

ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# What opens a model's reasoning, and what closes it, where a server leaves it in the text.
REASONING_TAGS = {
    **{
        f"<{name}>": f"</{name}>"
        for name in ("think", "thinking", "thought", "reasoning", "reflection", "scratchpad", "analysis")
    },
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "\u25c1think\u25b7": "\u25c1/think\u25b7",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis": "<|channel|>final",
    "<|channel>thought": "<channel|>",
}
# Where a server strips gpt-oss's special tokens, this is all that is left of the end of its reasoning.
BARE_FINAL = "assistantfinal"
_CLOSING = {opening.lower(): closing.lower() for opening, closing in REASONING_TAGS.items()}
_TAG = "|".join(map(re.escape, [*_CLOSING, *_CLOSING.values(), BARE_FINAL]))
# An object's start, a key outside any whole object, a tag that prose only quotes, or a tag.
LANDMARK = re.compile(
    rf"""\{{(?=\s*")|["'](?P<key>\w+)["']\s*(?::|$)|(?<![`\w])`(?:{_TAG})`(?!`)|{_TAG}""", re.IGNORECASE
)
# Bounds the search through a reply that is all braces.
MOST_BROKEN = 1000
COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    text = COMPACT.encode(value)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return replace_surrogates(text).encode()


def without_surrogates(value: Any) -> Any:
    """Returns a JSON value that can be sent and stored."""
    return json.loads(encode(value)) if has_surrogates(COMPACT.encode(value)) else value


def decode_body(raw: bytes) -> Any:
    """Parses what a server sent, and replaces lone surrogates so that it can be stored. Bad JSON gives None."""
    try:
        text = raw.decode("utf-8-sig")
        value = json.loads(text)
        return without_surrogates(value) if ESCAPED_SURROGATE.search(text) else value
    except (ValueError, RecursionError):
        return None


def parse(text: str) -> Any:
    """Returns the JSON value that a model wrote. Raises `ValueError` unless it can be written out again in UTF-8."""
    value, end = _parse_at(text := text.strip(), 0)
    if end < len(text):
        raise ValueError("text follows the JSON value")
    return value


def find_object(text: str, keys: Collection[str] = ()) -> Json | None:
    """Returns the object that `text` is, or else its last one that has one of `keys` and is outside any reasoning.

    The keys tell an answer from an example in the prose around it, and from the inside of a broken answer.
    """
    try:
        whole = parse(text)
    except ValueError:
        pass
    else:
        return whole if isinstance(whole, dict) else None
    found, end, broken, awaited = None, 0, 0, None
    # Each object is passed over whole, so a tag in one of its strings is only text.
    while mark := LANDMARK.search(text, end):
        end, tag = mark.end(), mark[0].lower()
        if tag in _CLOSING:
            awaited = awaited or _CLOSING[tag]
        elif tag in (*_CLOSING.values(), BARE_FINAL):
            # A chat template may have put the opening tag into the prompt.
            if awaited in (None, tag):
                found, awaited = None, None
        elif mark["key"] in keys:
            found = None  # This is a broken answer, and the earlier one was its draft.
        elif tag == "{":
            try:
                value, end = _parse_at(text, mark.start())
            except ValueError:
                if (broken := broken + 1) > MOST_BROKEN:
                    return None
                continue
            if not awaited and (not keys or any(key in value for key in keys)):
                found = value
    return found


def answer_part(text: str) -> str:
    """Returns the answer as far as it goes in a reply that may have broken off, without the reasoning before it."""
    start, is_reasoning = None, False
    for mark in LANDMARK.finditer(text):
        tag = mark[0].lower()
        if tag in _CLOSING and start is None:
            is_reasoning = True
        elif tag in (*_CLOSING.values(), BARE_FINAL):
            start, is_reasoning = None, False
        elif tag == "{" and start is None and not is_reasoning:
            start = mark.start()
    return "" if start is None else text[start:]


def read_arguments(sent: object) -> Json | None:
    """Returns a tool call's arguments, which some servers send as an object and others as its text."""
    if sent is None or sent == "":
        return {}
    try:
        value = parse(sent) if isinstance(sent, str) else sent
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _parse_at(text: str, start: int) -> tuple[Any, int]:
    # Not strict: a model without a grammar often leaves line ends in strings unescaped.
    decoder = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)
    try:
        value, end = decoder.raw_decode(text, start)
        refuse_deep_nesting(value, end - start)
        if ESCAPED_SURROGATE.search(text, start, end) and has_surrogates(json.dumps(value, ensure_ascii=False)):
            raise ValueError("half of a surrogate pair")
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return value, end


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number
