"""What `output` and `examples` must satisfy. jsonschema is slow to import, so only jobs with output load it."""

from collections.abc import Iterator
from typing import Any

from orchestrator.recipe.paths import STREAM, folded_path, is_stream, suffix
from orchestrator.recipe.problems import Found, KeyPath, choices, dotted, near_match
from orchestrator.recipe.results import follow, result_validator
from orchestrator.recipe.schema import Recipe

_SCHEMA = ("output", "schema")
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
# jsonschema lists only the keywords that have a validator of their own.
_ANNOTATIONS = ("title", "description", "default", "examples", "definitions")
_DEPENDENT_KEYWORDS = ("then", "else", "required", "minContains", "maxContains")


def output_problems(recipe: Recipe) -> Found:
    if recipe.output is None:
        return
    path = recipe.output.path
    if is_stream(path):
        if suffix(path) not in ("", ".csv", ".jsonl"):
            yield ("output", "path"), f"standard output takes JSON Lines, as '-', or CSV, as '-.csv', and not '{path}'."
    elif suffix(path) not in (".csv", ".jsonl", ".xlsx", ".parquet"):
        yield (
            ("output", "path"),
            f"'{path}' must end in .csv, .jsonl, .xlsx or .parquet, or be '-' for standard output.",
        )
    if not recipe.output.formula_guard and suffix(path) != ".csv":
        fix = "Remove it, or write '-.csv' for CSV" if path == STREAM else "Remove it"
        yield ("output", "formula_guard"), f"only CSV has that guard, and '{path}' keeps text as it is. {fix}."
    for read in (recipe.items.rows, *recipe.context):
        if read and not is_stream(path) and folded_path(read) == folded_path(path):
            yield ("output", "path"), f"would overwrite the job's input, {read}. Choose another name."
    yield from _schema_problems(recipe.output.result_schema)


def _validator(schema: dict[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, validators

    named = isinstance(schema.get("$schema"), str)
    return validators.validator_for(schema, Draft202012Validator) if named else Draft202012Validator


def _schema_problems(schema: dict[str, Any]) -> Found:
    validator = _validator(schema)
    meta = validator(validator.META_SCHEMA, format_checker=validator.FORMAT_CHECKER)
    errors = list(meta.iter_errors(schema))
    for error in errors:
        place = (*_SCHEMA, *error.absolute_path)
        if place[-1] == "type" and isinstance(error.instance, str):
            yield place, f"'{error.instance}' is not a JSON Schema type. {choices(error.instance, _TYPES)}"
        else:
            yield place, f"not valid JSON Schema: {error.message:.200}. {_shape(place)}"
    if errors:
        return
    if schema.get("type", "object" if "properties" in schema else None) != "object":
        yield _SCHEMA, "must describe an object, as in {type: object, properties: {label: {type: string}}}."
    known = {*validator.VALIDATORS, *_ANNOTATIONS, *_DEPENDENT_KEYWORDS}
    for place, part in _parts(schema, _SCHEMA):
        yield from _part_problems(part, place, schema, known)


def _shape(place: KeyPath) -> str:
    if place[-1] in ("required", "enum"):
        return "Write a list, as in [a, b]."
    return "A field is described as in {type: string} or {enum: [a, b]}."


def _parts(schema: Any, place: KeyPath) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """Yields the schema and each one inside it."""
    if isinstance(schema, list):
        for number, entry in enumerate(schema):
            yield from _parts(entry, (*place, number))
    if not isinstance(schema, dict):
        return
    yield place, schema
    for key, value in schema.items():
        if key in ("properties", "patternProperties", "$defs", "definitions") and isinstance(value, dict):
            for name, inner in value.items():
                yield from _parts(inner, (*place, key, name))
        elif key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "if", "then", "else"):
            yield from _parts(value, (*place, key))


def _part_problems(part: dict[str, Any], place: KeyPath, root: dict[str, Any], known: set[str]) -> Found:
    # JSON Schema ignores a keyword that it does not know, so a misspelt one would silently check nothing.
    for key in part:
        if key not in known and not key.startswith(("$", "x-")) and (close := near_match(key, known)):
            yield (*place, key), f"is not a JSON Schema keyword. Did you mean '{close}'?"
    reference = part.get("$ref")
    if reference and follow(reference, root) is None:
        yield (*place, "$ref"), f"'{reference}' is not in this schema. Put it under $defs and use '#/$defs/NAME'."
    if part.get("enum") == []:
        yield (*place, "enum"), "is empty, so no answer could pass. List the allowed values."
    described, required = part.get("properties"), part.get("required")
    if described and isinstance(required, list) and not part.keys() & {"allOf", "$ref", "patternProperties"}:
        for name in [name for name in required if name not in described]:
            yield (*place, "required"), f"'{name}' is not among the properties. {choices(name, described)}"


def example_problems(recipe: Recipe) -> Found:
    wanted = {"input", "result"} if recipe.output else {"before", "after"}
    schema = recipe.output.result_schema if recipe.output else None
    sound = schema is not None and bool(recipe.examples) and not any(_schema_problems(schema))
    for number, example in enumerate(recipe.examples):
        given = {key for key, value in example if value is not None}
        # A row or entry that becomes a file has an input, but no text before.
        if given != wanted and not (given == {"input", "after"} and not recipe.output and recipe.items.kind != "file"):
            keys = "with output takes input and result" if recipe.output else "without output takes before and after"
            yield ("examples", number), f"an example in a job {keys}. Give both, and nothing else."
        elif schema is not None and sound:
            yield from _misfits(example.result, schema, ("examples", number, "result"))


def _misfits(result: Any, schema: dict[str, Any], place: KeyPath) -> Found:
    try:
        for error in result_validator(schema).iter_errors(result):
            where = f" at {dotted(tuple(error.absolute_path))}" if error.absolute_path else ""
            yield place, f"does not fit output.schema{where}: {error.message:.200}. Mend one of the two."
    except RecursionError:
        yield _SCHEMA, "its $ref goes round in a circle. Make it point at another schema."
