"""A caller's class as the schema of a map's results."""

import json
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError

from orchestrator.core.errors import InputError, Misfit
from orchestrator.recipe.results import follow

MOST_ERRORS, LONGEST_REASON = 5, 600
_GIVE_AN_OBJECT = "Give a JSON Schema as a dict, or a Pydantic class with a field for each answer."


class ResultClass:
    def __init__(self, kind: Any) -> None:
        if not (isinstance(kind, type) or hasattr(kind, "__origin__")):
            raise InputError(f"schema is a value of type {type(kind).__name__}, and not a class. {_GIVE_AN_OBJECT}")
        self._name = getattr(kind, "__name__", "the class")
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(kind)
            schema = self._adapter.json_schema()
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            cause = error.message.partition("\n")[0].rstrip(".")
            raise InputError(f"schema: {self._name} has no JSON Schema: {cause}. {_GIVE_AN_OBJECT}") from None
        # The schema of a class that refers to itself is only a reference.
        while reference := schema.pop("$ref", None):
            schema = follow(reference, schema) | schema
        if schema.get("type") != "object":
            raise InputError(f"schema: {self._name} does not describe an object. {_GIVE_AN_OBJECT}")
        self.schema = schema

    def instance(self, result: Mapping[str, Any]) -> Any:
        """Raises `Misfit` with words that the model can act on."""
        try:
            # From JSON, since a strict class takes a date or an enum as text in no other way.
            # By name too, since the schema shows a field's name where its alias is a path.
            instance = self._adapter.validate_json(json.dumps(result), by_name=True)
            self.fields(instance)  # A computed field may raise only now.
            return instance
        except ValidationError as error:
            reason = "; ".join(map(_error_text, error.errors()[:MOST_ERRORS]))
        except Exception as error:
            # Pydantic lets most exceptions of a validator through, and one answer must not end the run.
            reason = f"its code raised {type(error).__name__}: {error}"
        raise Misfit(f"{self._name} rejects the result: {reason[:LONGEST_REASON]}")

    def field_names(self) -> list[str]:
        """Returns the names that `fields` uses, which are not the aliases."""
        schema = self._adapter.json_schema(by_alias=False)
        return list(follow(schema.get("$ref", "#"), schema).get("properties", ()))

    def fields(self, instance: Any) -> dict[str, Any]:
        """Returns the instance's validated values, in types that a frame can hold."""
        fields: dict[str, Any] = _cell(self._adapter.dump_python(instance, by_alias=False, warnings=False))
        return {str(name): value for name, value in fields.items()}


def _error_text(error: Any) -> str:
    return f"{'.'.join(map(str, error['loc']))}: {error['msg']}" if error["loc"] else str(error["msg"])


def _cell(value: Any) -> Any:
    if isinstance(value, Enum):
        return _cell(value.value)
    if isinstance(value, dict):
        return {_cell(key): _cell(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_cell(each) for each in value]
    is_typed = isinstance(value, str | bytes | int | float | date | time | timedelta | Decimal | None)
    return value if is_typed else str(value)
