"""A spreadsheet reformats cells when it saves a file, as 007 becomes 7. This tells that from an edit by the user."""

import json
import re
import unicodedata
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T]\d{1,2}(:\d\d){1,2})?|\d{1,2}(:\d\d){1,2}", re.ASCII)
_FAILED_FORMULAS = ("#NAME?", "#VALUE!", "#ERROR!")
# A file that is saved in one of these may be read as Windows-1252.
_ENCODINGS = ("cp1252", "utf-8", "ascii", "latin-1", "cp1250", "cp1251", "mac_roman", "cp850")
# A spreadsheet rounds a number only if it needs more characters than this.
WIDTH_OF_A_NUMBER = 10


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, sort_keys=True)


def loose_form(value: Any) -> str:
    """A form of the cell that reformatting does not change, for matching rows. Different values may share one."""
    text = _tidied(as_text(value))
    if _DATE.fullmatch(text):
        return _date_parts(text)
    if (number := _number(text)) is not None:
        is_kept_whole = number == number.to_integral_value() and abs(number) < 10 ** (WIDTH_OF_A_NUMBER + 1)
        return str(int(number)) if is_kept_whole else f"{number:.5E}"
    return text if text.isascii() else text.encode("cp1252", "replace").decode("cp1252")


def is_reformatted(written: Any, found: Any) -> bool:
    """Whether merely saving the file could have turned the written cell into the one that is found."""
    before, after = as_text(written), as_text(found)
    if before == after or (old := _tidied(before)) == (new := _tidied(after)):
        return True
    if _DATE.fullmatch(old) and _DATE.fullmatch(new):
        # In the same format, a day and a month that have changed places are a correction.
        return _date_parts(old) == _date_parts(new) and re.sub(r"\d", "0", old) != re.sub(r"\d", "0", new)
    if _NUMBER.fullmatch(old) and _NUMBER.fullmatch(new):
        return _is_same_number(old, new)
    if new in _FAILED_FORMULAS:
        return old.startswith(tuple("=+-@"))
    garbled = (before.encode(name, "replace").decode("cp1252", "replace") for name in _ENCODINGS)
    return not before.isascii() and new in map(_tidied, garbled)


def has_more_digits(written: str, found: str) -> bool:
    """Whether digits were added, as in 3.10 for 3.1. A spreadsheet only ever takes such digits away."""
    return found.startswith(written) and bool(_NUMBER.fullmatch(written) and _NUMBER.fullmatch(found))


def _tidied(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).removeprefix("'").split())
    return text.lower() if text in ("TRUE", "FALSE", "True", "False") else text


def _date_parts(text: str) -> str:
    return str(sorted(part % 100 for part in map(int, re.findall(r"\d+", text)) if part % 100))


def _number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _is_same_number(old: str, new: str) -> bool:
    before, after = Decimal(old.replace(",", ".")), Decimal(new.replace(",", "."))
    if before == after:
        return not (re.match(r"0\d", new) and len(new) > len(old))  # Only a person adds zeros in front.
    last_digit = Decimal(1).scaleb(int(after.as_tuple().exponent))
    is_rounded = len(old) > max(len(new), WIDTH_OF_A_NUMBER) and (len(new) >= WIDTH_OF_A_NUMBER or "E" in new.upper())
    is_float_noise = before != before.to_integral_value() and abs(before - after) <= abs(before) / 10**14
    return is_float_noise or (is_rounded and abs(before - after) <= last_digit / 2)
