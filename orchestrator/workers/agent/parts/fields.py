"""The fields of a result as the schema has them, so that the parts' results can be put together field by field."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.models.conversation import Json
from orchestrator.models.schemas.reading import alternatives, flatten, kinds_of
from orchestrator.recipe.results import respelled, result_validator

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

FieldPath = tuple[str, ...]
"""The names that lead from a result to one of its fields."""
Values = dict[FieldPath, Any]
"""A result with its nested objects flattened."""
# A schema may hold itself.
DEEPEST = 6


@frozen
class Field:
    schema: Any
    """The field's schema as the recipe has it."""
    plain: Json
    """The same with its references written out, and without the choice of null."""
    is_choice: bool
    """Whether it has several forms, whose pieces must not be mixed."""

    @cached_property
    def kinds(self) -> list[str]:
        return kinds_of(self.plain)

    @property
    def is_list(self) -> bool:
        is_tuple = "prefixItems" in self.plain or isinstance(self.plain.get("items"), list)
        return self.kinds == ["array"] and not (is_tuple or self.is_choice)

    @property
    def is_untyped(self) -> bool:
        return not (self.kinds or self.is_choice)

    @property
    def is_object(self) -> bool:
        return self.kinds == ["object"] and not self.is_choice


class Fields:
    def __init__(self, schema: Json) -> None:
        self._root = schema
        self._known: dict[FieldPath, Field] = {(): self._field(schema)}

    def _field(self, schema: Any) -> Field:
        plain, branches = {}, [schema]
        while len(branches) == 1:
            plain, _ = flatten(branches[0], self._root, frozenset()) or ({}, None)
            branches = [branch for branch in alternatives(plain) if kinds_of(branch) != ["null"]]
        return Field(schema, plain, is_choice=bool(branches))

    def __getitem__(self, path: FieldPath) -> Field:
        if path not in self._known:
            parent = self[path[:-1]].plain
            others = True if "patternProperties" in parent else parent.get("additionalProperties", True)
            self._known[path] = self._field(parent.get("properties", {}).get(path[-1], others))
        return self._known[path]

    def _listed(self, path: FieldPath = ()) -> Iterator[Field]:
        yield self[path]
        if self[path].is_object and len(path) < DEEPEST:
            for name in self[path].plain.get("properties", {}):
                yield from self._listed((*path, name))

    @cached_property
    def has_lists(self) -> bool:
        return any(field.is_list for field in self._listed())

    @cached_property
    def has_single_values(self) -> bool:
        return any(not (field.is_list or field.is_object) for field in self._listed())

    @cached_property
    def has_numbers(self) -> bool:
        numbers = (field for field in self._listed() if {"integer", "number"} & set(field.kinds))
        return any("enum" not in field.plain for field in numbers)

    @cached_property
    def _validator(self) -> "Validator":
        return result_validator(self._root)

    def misfit(self, schema: Any, value: Any) -> str | None:
        error = next(self._validator.evolve(schema=schema).iter_errors(value), None)
        return None if error is None else f"{error.json_path[1:]}: {error.message[:300]}"

    def taken_apart(self, result: object) -> Values:
        """Flattens a part's result. Raises ItemError if its shape, or an entry of a list, does not fit the schema."""
        if not isinstance(result, dict):
            raise ItemError('its entry has no "result" that is an object')
        values = dict(self._leaves((), respelled(result, self._validator)[0]))
        for path, value in values.items():
            field = self[path]
            if is_blank(value):
                continue
            if field.schema is False or field.is_object or (field.is_list and not isinstance(value, list)):
                raise ItemError(f"the result does not fit the schema at {dotted(path)}")
            for index, entry in enumerate(value if field.is_list else ()):
                if misfit := self.misfit(field.plain.get("items", True), entry):
                    raise ItemError(f"the result does not fit the schema at {dotted(path)}[{index}]{misfit}")
        return values

    def _leaves(self, path: FieldPath, result: Json) -> Iterator[tuple[FieldPath, Any]]:
        for name, value in result.items():
            field = self[inner := (*path, name)]
            if isinstance(value, dict) and value and (field.is_object or field.is_untyped):
                yield from self._leaves(inner, value)
            else:
                yield inner, value

    def completed(self, result: Json, path: FieldPath = ()) -> Json:
        """Adds each missing required field as an empty value, and drops the empty values that the schema refuses."""
        required, whole = self[path].plain.get("required", ()), {}
        for name in dict.fromkeys([*result, *required]):
            field, value = self[inner := (*path, name)], result.get(name)
            if not is_blank(value):
                whole[name] = self.completed(value, inner) if field.is_object and isinstance(value, dict) else value
                continue
            empty = self.completed({}, inner) if field.is_object and len(path) < DEEPEST else []
            blanks = [*([value] if name in result else []), *([empty, None] if name in required else [])]
            if fitting := [blank for blank in blanks if not self.misfit(field.schema, blank)]:
                whole[name] = fitting[0]
            elif name in required and name in result:
                whole[name] = value
        return whole


def is_blank(value: object) -> bool:
    return value is None or value in ("", [], {})


def dotted(path: FieldPath) -> str:
    return ".".join(path)


def put_together(values: Mapping[FieldPath, Any]) -> Json:
    """Nests flat values again. If one part left an object blank and another gave its fields, the fields count."""
    result: Json = {}
    for (*parents, name), value in values.items():
        inner = result
        for parent in parents:
            if not (isinstance(inner.get(parent), dict) and inner[parent]):
                inner[parent] = {}
            inner = inner[parent]
        if not (is_blank(value) and name in inner):
            inner[name] = value
    return result
