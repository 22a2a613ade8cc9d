"""Reads JSON and JSON Lines, one row at a time."""

import json
import math
import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, TextIO

from orchestrator.core.nesting import refuse_deep_nesting
from orchestrator.recipe.problems import choices
from orchestrator.sources.columns import find_column
from orchestrator.sources.tables.rows_file import LARGEST_ROW, Row, RowsFile

_CHUNK = 2**16
_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class _TooLarge(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def json_rows(source: RowsFile) -> Iterator[Row]:
    with source.open_text(source.encoding()) as file:
        stream = _Stream(file, source)
        try:
            for line, value in _array(stream, source) if stream.peek() == "[" else _values(stream, source):
                if isinstance(value, list):
                    raise source.error(line, 'a row is a list. Write each as an object, as in {"text": "..."}.')
                if value not in (None, {}):
                    yield Row(line, value if isinstance(value, dict) else {"value": value})
        except _TooLarge as error:
            raise source.too_large(error.line) from None


def _array(stream: "_Stream", source: RowsFile) -> Iterator[tuple[int, Any]]:
    yield from _elements(stream, source)
    if stream.peek():
        raise source.error(stream.line, "more follows the list of rows. Use one list, or one object per line.")


def _elements(stream: "_Stream", source: RowsFile) -> Iterator[tuple[int, Any]]:
    stream.take("[")
    while not stream.take("]"):
        yield stream.value()
        if not stream.take(",") and stream.peek() != "]":
            cause = "a comma is missing before this" if stream.peek() else "the file ends before the list's ']'"
            raise source.error(stream.line, f"not valid JSON: {cause}. Add it.")


def _values(stream: "_Stream", source: RowsFile) -> Iterator[tuple[int, Any]]:
    """One value after another. In a .json file, a lone object may be a wrapper around the rows."""
    may_wrap = stream.peek() == "{" and source.ending == ".json"
    while stream.peek():
        try:
            line, value = stream.value()
        except _TooLarge:
            if not may_wrap:
                raise
            yield from _large_wrapper(stream, source)
            return
        stream.take(",")
        if may_wrap and not stream.peek():
            key = _key_of_rows(value, source)
            if key is None and not source.is_piped:
                source.notice(f"{source.name}: read as one row.")
            yield from ((line, row) for row in ([value] if key is None else value[key]))
        else:
            yield line, value
        may_wrap = False


def _key_of_rows(wrapper: dict[str, Any], source: RowsFile) -> str | None:
    lists = {key: value for key, value in wrapper.items() if isinstance(value, list)}
    if wanted := source.options.sheet:
        if (key := find_column(wanted, lists)) is None:
            raise source.error(None, f"it has no list called '{wanted}' for items.sheet. {choices(wanted, lists)}")
        return key
    tables = [key for key, value in lists.items() if len(wrapper) == 1 or any(isinstance(v, dict) for v in value)]
    if tables and source.is_piped:
        # It may as well be JSON Lines of one row, which must be read as it would be among several.
        source.notice(f"{source.name}: read as one row. If the rows are in '{tables[0]}', name that with items.sheet.")
        return None
    if len(tables) > 1:
        raise source.error(None, f"it holds several lists: {', '.join(tables)}. Name one with items.sheet.")
    if tables:
        source.notice(f"{source.name}: the rows are taken from '{tables[0]}'.")
    return tables[0] if tables else None


def _large_wrapper(stream: "_Stream", source: RowsFile) -> Iterator[tuple[int, Any]]:
    """The limit is for a row, not for the object around the rows. That is read twice: first to find their list."""
    line = stream.line
    outline: dict[str, Any] = {}
    for key, elements in _members(stream, source):
        if key in outline:
            raise source.error(stream.line, f"the key {key!r} occurs twice in one object. Keep one.")
        # Of a list, only whether it holds objects is kept.
        outline[key] = None
        if elements:
            outline[key] = [{}] if any(isinstance(value, dict) for _, value in elements) else []
    if stream.peek() or (wanted := _key_of_rows(outline, source)) is None:
        raise _TooLarge(line)
    stream.rewind()
    for key, elements in _members(stream, source):
        if elements and key == wanted:
            yield from elements


def _members(stream: "_Stream", source: RowsFile) -> Iterator[tuple[str, Iterator[tuple[int, Any]] | None]]:
    """The keys of an object, each with its elements if its value is a list."""
    stream.take("{")
    while True:
        line, key = stream.value()
        if not isinstance(key, str) or not stream.take(":"):
            raise source.error(line, "not valid JSON: a key in double quotes and a colon belong here. Mend this line.")
        if stream.peek() == "[":
            elements = _elements(stream, source)
            yield key, elements
            deque(elements, maxlen=0)
        else:
            stream.value()
            yield key, None
        if stream.take("}"):
            return
        if not stream.take(","):
            raise source.error(stream.line, "not valid JSON: a comma or '}' is missing before this. Add it.")


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {key!r} occurs twice in one object")
    return values


def _fraction(text: str) -> float | str:
    """A float, unless that would lose digits."""
    number = float(text)
    digits = len(text.lower().partition("e")[0].replace(".", "").strip("-0"))
    return number if math.isfinite(number) and digits <= 17 else text


class _Stream:
    """JSON values from a file, holding little more than one of them."""

    def __init__(self, file: TextIO, source: RowsFile) -> None:
        self.line = 1
        self._file = file
        self._source = source
        self._text = ""
        self._at = 0
        # Python writes NaN for a missing number, and no provider takes it.
        self._decoder = json.JSONDecoder(
            object_pairs_hook=_unique_keys, parse_float=_fraction, parse_constant=lambda _: None
        )

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def rewind(self) -> None:
        self._file.seek(0)
        self.line, self._text, self._at = 1, "", 0

    def take(self, sign: str) -> bool:
        found = self.peek() == sign
        self._at += found
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        line = self.line
        try:
            value, end = self._decode()
            if end - self._at > LARGEST_ROW:
                raise _TooLarge(line)
            refuse_deep_nesting(value, end - self._at)
            if _SURROGATE_ESCAPE.search(self._text, self._at, end):
                # Half an emoji, as left by cutting text short, cannot be stored or sent.
                value = json.loads(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False)))
        except json.JSONDecodeError as error:
            line += self._text.count("\n", self._at, min(error.pos, len(self._text.rstrip())))
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            if self._text.startswith(("//", "/*", "#", "`"), error.pos):
                cause = "it has no place for a comment or a code fence"
            elif "property name" in cause:
                cause = "a key is not in double quotes, or a comma comes before '}'"
            raise self._source.error(line, f"not valid JSON: {cause}. Mend this line, or the one before.") from None
        except RecursionError:
            raise self._source.error(line, "this row is nested too deeply. Flatten it.") from None
        except ValueError as error:
            raise self._source.error(line, f"{str(error).partition(';')[0]}. Mend this row.") from None
        self._advance(end)
        return line, value

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if not (cut_short and self._read_more()):
                    raise
            else:
                # A number near the end of what was read may go on.
                if len(self._text) - end > 2 or not self._read_more():
                    return value, end

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held >= LARGEST_ROW + _CHUNK:
            raise _TooLarge(self.line)
        more = self._file.read(max(_CHUNK, min(held, LARGEST_ROW + _CHUNK - held)))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
