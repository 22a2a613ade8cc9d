"""Finds what can slip in with a rewrite that keeps all the words: another order, other punctuation, another format."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.diff.labels import DECISIVE, LabelledEdit, code
from orchestrator.diff.tokens import (
    COMPARISONS,
    FIELD,
    String,
    Syntax,
    is_comment,
    is_value,
    is_word,
    string_in,
    tokens_of,
)

REORDERS = "changes the order within a line"
# Code with one of these has an order of its own, as when a loop becomes a comprehension.
OWN_ORDER = frozenset(["for", "lambda", "if", "import", "try", "except"])
PERCENT_STYLE = re.compile(r"%%|%(?:\(\w+\))?([-+#0-9.]*[A-Za-z])")
BRACE_STYLE = re.compile(rf"\{{\{{|\}}\}}|({FIELD})")
NESTED_FIELD = re.compile(r"(?<!\{)\{[^{}]+\{")
FIELD_KEY = re.compile(r"%\((\w+)\)|\{(\w+)")
FIELD_FORMAT = re.compile(r"(?:!([rsa]))?(?::([^\]'\"):}]*))?\}$")


def slips_in(old: Sequence[str], new: Sequence[str], syntax: Syntax) -> Iterator[LabelledEdit]:
    """Both sides are tokens without their white space."""
    # A lone quote means that the tokens start or end inside a string.
    if {"'", '"'}.intersection(new):
        return
    if swapped := _swapped(old, new, syntax):
        yield LabelledEdit((REORDERS, f"puts {code(swapped[1])} before {code(swapped[0])}"), DECISIVE)
    if _has_code(new) or "format" in new:
        yield from _in_placeholders(old, new, syntax)


def _swapped(old: Sequence[str], new: Sequence[str], syntax: Syntax) -> tuple[str, str] | None:
    """Two values that each side has once, and in another order."""
    keys = _keys(old)
    if not OWN_ORDER.isdisjoint((*old, *new)) or keys != [str(number) for number in range(len(keys))]:
        return None
    if COMPARISONS.intersection(old).difference(new):
        return None  # As when `0 < a` becomes `a > 0`, which has a name of its own.
    one, two = Counter(_values(old, syntax)), Counter(_values(new, syntax))
    # A value that moves into an f-string passes the strings that continue it.
    passed = set(filter(string_in, new)) if _has_code(new) else set()
    kept = {value for value in one if one[value] == two[value] == 1} - passed
    pairs = zip(*([value for value in side if value in kept] for side in (one, two)), strict=True)
    return next(((first, second) for first, second in pairs if first != second), None)


def _in_placeholders(old: Sequence[str], new: Sequence[str], syntax: Syntax) -> Iterator[LabelledEdit]:
    """For strings whose placeholders get another style."""
    one, two = ([string.body for string in _strings(side)] for side in (old, new))
    # A string that stays, moves into a field, or was a name or the key of a field is no part of the text.
    in_fields = (each.body for string in _strings(new) for each in _strings(_code_in(string, syntax)))
    others = {*in_fields, *filter(is_word, old), *_keys(old), *set(one).intersection(two)}
    before, after = ("".join(body for body in side if body not in others) for side in (one, two))
    style = BRACE_STYLE if "format" in old and "%" not in old else PERCENT_STYLE
    if not (before and after) or ("format" in old and "%" in old) or NESTED_FIELD.search(after):
        return
    if _text(before, style) != _text(after, BRACE_STYLE):
        yield LabelledEdit(("changes the text around a placeholder",), DECISIVE)
    if syntax == "hash" and _formats(before, style) != _formats(after, BRACE_STYLE):
        yield LabelledEdit(("changes how a value is formatted",), DECISIVE)


def _values(tokens: Sequence[str], syntax: Syntax) -> Iterator[str]:
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        if (string := string_in(token)) and string.has_code:
            yield from _values(_code_in(string, syntax), syntax)
        elif is_value(token, syntax) and following != "(" and not is_comment(token, syntax):
            yield token


def _strings(tokens: Sequence[str]) -> list[String]:
    return [string for token in tokens if (string := string_in(token))]


def _keys(tokens: Sequence[str]) -> list[str]:
    """The names or numbers by which placeholders pick their values."""
    plain = (string.body for string in _strings(tokens) if not string.has_code)
    return ["".join(found) for body in plain for found in FIELD_KEY.findall(body)]


def _has_code(tokens: Sequence[str]) -> bool:
    return any(string.has_code for string in _strings(tokens))


def _code_in(string: String, syntax: Syntax) -> list[str]:
    fields = BRACE_STYLE.findall(string.body) if string.has_code else []
    return [token.strip() for token in tokens_of(" , ".join(field[1:-1] for field in fields), syntax)]


def _text(body: str, style: re.Pattern[str]) -> str:
    """Without the placeholders, and the marks that one style escapes and another does not."""
    return re.sub(r"[{}%$\\]", "", style.sub("", body))


def _formats(body: str, style: re.Pattern[str]) -> list[str]:
    """Widths, precisions and conversions, spelt alike in both styles."""
    found = []
    for field in style.findall(body):
        ending = FIELD_FORMAT.search(field)
        found.append("".join(sorted(re.sub(r"[-<>sdi]", "", "".join(ending.groups("")) if ending else field))))
    return list(filter(None, found))
