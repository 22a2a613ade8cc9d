"""Validates results and follows a schema's references. jsonschema is slow to import, so it is loaded late."""

import copy
import json
import unicodedata
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache, reduce
from operator import getitem
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

# One value's spelling can decide, through `if`, which enum holds for another.
MOST_PASSES = 4
# The place of a value in a result, and the schema's spelling of it.
Spelling = tuple[tuple[str | int, ...], str]
_Answer = TypeVar("_Answer", bound=Any)


def follow(reference: str, root: Any) -> Any:
    """Returns what the reference points at, or None if that is nothing, or in another document."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    target = root
    try:
        for step in unquote(reference).split("/")[1:]:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return target


def is_valid_json(result: object) -> bool:
    """Python's values can hold what JSON cannot: NaN, infinity and half of a surrogate pair."""
    try:
        json.dumps(result, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return False
    return True


def result_validator(schema: dict[str, Any]) -> "Validator":
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    exact = _with_decimal_multiples(validators.validator_for(schema, Draft202012Validator))
    # A reference to a root that names its draft would bring the library's own keywords back.
    unnamed = {key: value for key, value in schema.items() if key != "$schema"}
    # With an empty registry, a reference to a URL is never fetched.
    validator: Validator = exact(unnamed, registry=Registry())
    return validator


@cache
def _with_decimal_multiples(draft: Any) -> Any:
    """jsonschema divides binary floats, and so finds that 19.99 is no multiple of 0.01."""
    from jsonschema import validators

    def multiple_of(validator: "Validator", step: float, value: Any, part: Any) -> Iterator["ValidationError"]:
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield from draft.VALIDATORS["multipleOf"](validator, step, value, part)

    if "multipleOf" not in draft.VALIDATORS:
        return draft
    return validators.extend(draft, {"multipleOf": multiple_of})  # type: ignore[no-untyped-call]


def respelled(result: _Answer, validator: "Validator") -> tuple[_Answer, list["ValidationError"]]:
    """Respells `Bug` as `bug` wherever only that enum value can be meant. Returns the result and its errors."""
    errors = list(validator.iter_errors(result))
    for _ in range(MOST_PASSES):
        if not (spellings := {each for error in errors for each in _spellings(error)}):
            break
        result = copy.deepcopy(result)
        for (*parents, last), text in spellings:
            reduce(getitem, parents, result)[last] = text
        errors = list(validator.iter_errors(result))
    return result, errors


def _spellings(error: "ValidationError") -> frozenset[Spelling]:
    """Returns the spellings that mend this error. There are none if there is a choice."""
    if error.validator in ("anyOf", "oneOf"):
        branches: dict[object, list[frozenset[Spelling]]] = {}
        for inner in error.context:
            branches.setdefault(inner.relative_schema_path[0], []).append(_spellings(inner))
        ways = {frozenset[Spelling]().union(*found) for found in branches.values() if all(found)}
        return _only(way for way in ways if not any(other < way for other in ways))
    place, given = tuple(error.absolute_path), error.instance
    is_value = place and isinstance(given, str) and "propertyNames" not in error.absolute_schema_path
    if error.validator not in ("enum", "const") or not is_value:
        return frozenset()
    allowed: Any = error.validator_value if error.validator == "enum" else [error.validator_value]
    alike = [value for value in allowed if isinstance(value, str) and _folded(value) == _folded(str(given))]
    return _only(frozenset([(place, value)]) for value in alike)


def _only(ways: Iterable[frozenset[Spelling]]) -> frozenset[Spelling]:
    distinct = set(ways)
    return distinct.pop() if len(distinct) == 1 else frozenset()


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()
