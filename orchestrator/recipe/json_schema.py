"""The recipe as people write it, shorthands included, as a JSON Schema for editors.

Keys, types, bounds and defaults come from the models that load a recipe, so the two cannot drift apart.
"""

import json
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from orchestrator.recipe.convert import fields_of
from orchestrator.recipe.schema import RECIPE_VERSION, SOURCES, Command, Model, Recipe, Student
from orchestrator.recipe.steps import MOST_STEPS, RUN_BUDGET, RUN_KEYS

Json = dict[str, Any]

DESCRIPTIONS = {
    "Recipe": {
        "version": "The recipe format's version.",
        "task": "What to do with each item, in plain words.",
        "params": "Defaults for --set NAME=VALUE. ${NAME} is filled in for these names only.",
        "items": "What to work on: exactly one of files, rows, list, command, findings and from.",
        "facts": "Statements that go into every request, word for word.",
        "context": "Files or globs that are read once, into the checkpoint.",
        "examples": "Right answers. A script is tried on them, and the sub-agent sees them.",
        "writable": "Globs of what an item may create, change or delete besides its own file.",
        "check": "A shell command that judges one item before it lands. {path} is the item's file.",
        "check_syntax": "Refuse a change that breaks Python, JSON, YAML or TOML that parsed before.",
        "verify": "A shell command run in the workspace after each batch. {paths} is the batch's files.",
        "verify_at_end": "A shell command run when no item is pending. If it fails, the changes are kept.",
        "allow_silencing": "With items.findings or tools: allow a change that silences a finding or skips a test.",
        "excerpts": "In a large file, show the sub-agent only what the findings or items.matching point to.",
        "command": "A shell command that does one item, in a private copy. {path} is its file, {prompt} the briefing.",
        "tools": "Shell commands by name, which the sub-agent may run on its draft. {path} is the item's file.",
        "strategy": "Who does the items: a script, a sub-agent, or the script first (hybrid).",
        "script": "Python that defines transform(item). With it, no planner is called.",
        "script_limits": "What the script may use.",
        "disputed": "Shapes of change that go to the sub-agent instead of the script. Written by plan --save.",
        "instructions": "The sub-agent's instructions. With them, no planner is called.",
        "distil": "Whether a script is learnt from the sub-agent's results during the run.",
        "procedure": "The name of a stored procedure to start from. It is tried before use.",
        "output": "Makes the job give a result per item instead of changing files.",
        "agreement": "The share of all rows that must have the sub-agent's answer, with 95% confidence.",
        "student": "Let a small local classifier learn the labels, and take the rows that it is sure of.",
        "models": "The model of each role: its name, or its name and settings.",
        "batch": "How items are grouped and retried.",
        "budget": "Caps on spending and on the size of a request.",
        "prices": "Prices by model name, in US dollars per million tokens.",
    },
    "Items": {
        "files": "Globs, relative to the workspace. Files that git ignores are left out.",
        "rows": "A .csv, .tsv, .json, .jsonl, .xlsx or .parquet file, or - for standard input. Each row is an item.",
        "list": "The items themselves, as text.",
        "command": "A shell command that prints one path per line.",
        "findings": "A shell command that prints findings, as path:line: message or SARIF. Each file is an item.",
        "from": "The name of an earlier step with output. Each of its finished rows is an item.",
        "exclude": "Globs of files to leave out.",
        "matching": "A Python regular expression. Only files that contain a match are items.",
        "id": "The column that identifies a row.",
        "columns": "The columns that the model or script sees.",
        "sheet": "The workbook's sheet, or the list inside a JSON object.",
        "encoding": "The encoding of the rows' file, or of the files that are not UTF-8, as a Python codec name.",
        "delimiter": "One character, or the word tab.",
        "html": "Whether an HTML file is read as text with heading marks, or as its source.",
        "where": "Columns, each with the value or the values that a row must have there to be an item.",
        "group_by": "Columns. The rows that agree in them are one item, with item.rows. [] makes one item of all.",
        "for_each": "Names with lists of values. Each item is done once per combination.",
        "target": "The file that each item writes instead of its own, as in i18n/{lang}/{path}.",
        "order": "With imports, a file waits for the files that it imports. For Python, JavaScript and TypeScript.",
        "together": "The files of each folder, or all, are checked, verified, landed and undone as one.",
    },
    "Example": {
        "before": "A piece of a file before the change.",
        "after": "The same piece after the change.",
        "input": "A row, or an item's text.",
        "result": "The right result for the input, in a job with output.",
    },
    "Command": {"run": "The command, for /bin/sh.", "timeout": "Seconds after which it is killed."},
    "Check": {
        "run": "The command, for /bin/sh. Exit status 0 passes the item.",
        "timeout": "Seconds after which it is killed.",
        "concurrency": "Checks that run at once. By default the number of cores, up to 8.",
    },
    "WorkerCommand": {
        "run": "The command, for /bin/sh. With exit status 0, what it changed is the item's proposal.",
        "timeout": "Seconds after which it is killed.",
        "concurrency": "Commands that run at once. By default the number of cores, up to 8, or 1 with writable.",
    },
    "Output": {
        "path": "The .csv, .jsonl, .xlsx or .parquet file to write, or - for standard output.",
        "schema": "The JSON Schema of one result: an object.",
        "each": "A field of the result that is a list. Each of its elements becomes a row.",
        "formula_guard": "In CSV, put ' before text that a spreadsheet would run. Turn it off for a program.",
        "provenance": "Add the column _by, which says who gave each result: script, student, agent or user.",
    },
    "Models": {"planner": "The model that plans.", "worker": "The sub-agent's model."},
    "Model": {
        "name": "Such as anthropic/ID, openai/ID, ollama/ID, compatible/ID or local.",
        "effort": "How hard the model thinks. With default, the provider decides.",
        "temperature": "It is left out, with a notice, where the model takes none.",
        "max_output": "The most tokens that a reply may take, thinking included.",
        "window": "The tokens that the server takes for a prompt and its reply together.",
        "rpm": "The most requests a minute.",
        "tpm": "The most tokens a minute.",
    },
    "Student": {"encoder": "A sentence encoder in ONNX form: a model on Hugging Face, or a folder."},
    "Batching": {
        "size": "Items per batch.",
        "concurrency": "Batches in flight at once.",
        "attempts": "Tries that an item gets before it fails.",
    },
    "BudgetSection": {
        "usd": "The most that the run may cost, resumes included.",
        "tokens": "The most tokens that the run may use, resumes included.",
        "context_tokens": "The largest prompt that may be sent.",
        "notes_tokens": "Room for notes in each request. 0 turns notes off.",
    },
    "Price": {
        "input": "Input that is not cached.",
        "output": "Output, thinking included.",
        "cache_read": "Input read from the provider's cache.",
        "cache_write": "Input written to the provider's cache.",
    },
    "Limits": {"seconds": "Time per item.", "memory_mb": "Memory per process, in MB."},
}

# An editor reads `1.10` and `no` as a number and a boolean. The loader takes them as the text that was typed.
_TEXT = ["string", "number", "boolean"]
_PARAMETER = r"\$\{[^}]+\}"
_NUMBER_AS_TEXT = rf"^\s*\+?[0-9.][0-9_,.eE+-]*\s*$|{_PARAMETER}"
_BOOLEAN_AS_TEXT = rf"^([Tt]rue|[Ff]alse|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$|{_PARAMETER}"
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum"}


def recipe_schema() -> Json:
    definitions: Json = {}
    schema = _section(Recipe, definitions)
    schema["properties"]["version"] |= {"minimum": 1, "maximum": RECIPE_VERSION}
    # A parameter with no value has to be given with --set.
    schema["properties"]["params"]["additionalProperties"] = {"type": [*_TEXT, "null"]}
    _add_steps(schema, definitions)
    # Draft 7 is the newest that the common YAML editors all read.
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "orchestrator recipe"}
    return {**head, **schema, "definitions": definitions}


def _add_steps(schema: Json, definitions: Json) -> None:
    """Any key may be a default, or be left to one, so only a recipe without `steps` has keys that it must give."""
    keys = schema["properties"]
    name = {"description": "A short name that no other step has.", "type": _TEXT, "pattern": r"^[^\s./:]{1,40}$"}
    own = {key: value for key, value in keys.items() if key not in RUN_KEYS}
    own |= {key: _or_null(own[key]) for key in schema["required"]}
    own["budget"] = own["budget"] | {"properties": dict.fromkeys(RUN_BUDGET, False)}
    definitions["Step"] = schema | {"properties": {"name": name, **own}, "required": ["name"]}
    keys["steps"] = {
        "description": "Jobs that run in order, under one budget. The other top-level keys are their defaults.",
        "type": "array",
        "items": {"$ref": "#/definitions/Step"},
        "minItems": 1,
        "maxItems": MOST_STEPS,
    }
    one_source = [{"required": [key], "properties": {key: {"not": {"type": "null"}}}} for key in SOURCES]
    schema["if"] = {"not": {"required": ["steps"]}}
    schema["then"] = {"required": schema.pop("required"), "properties": {"items": {"oneOf": one_source}}}


def schema_text() -> str:
    return json.dumps(recipe_schema(), indent=2) + "\n"


def _section(model: type[BaseModel], definitions: Json) -> Json:
    fields = fields_of(model)
    properties = {key: _key(model, key, field, definitions) for key, field in fields.items()}
    schema: Json = {"type": "object", "properties": properties, "additionalProperties": False}
    if required := [key for key, field in fields.items() if field.is_required()]:
        schema["required"] = required
    return schema


def _key(model: type[BaseModel], key: str, field: FieldInfo, definitions: Json) -> Json:
    schema = _value(field.annotation, definitions)
    for bound in field.metadata:
        schema |= {keyword: getattr(bound, name) for name, keyword in _BOUNDS.items() if hasattr(bound, name)}
    if isinstance(field.default, str | int | float):
        schema["default"] = field.default
    if not field.is_required():  # A key with nothing after it counts as left out.
        schema = _or_null(schema)
    description = DESCRIPTIONS.get(model.__name__, {}).get(key)
    return {"description": description, **schema} if description else schema


def _or_null(schema: Json) -> Json:
    if "type" in schema:
        kinds = schema["type"]
        return schema | {"type": [*([kinds] if isinstance(kinds, str) else kinds), "null"]}
    return schema | {"anyOf": [*schema["anyOf"], {"type": "null"}]}


def _value(kind: Any, definitions: Json) -> Json:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        options = [_value(option, definitions) for option in arguments if option is not NoneType]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if origin is list:  # A list of one may be written as its entry alone.
        entry = _value(arguments[0], definitions)
        return {"anyOf": [{"type": "array", "items": entry}, entry]}
    if origin is dict:
        values = {} if arguments[1] is Any else {"additionalProperties": _value(arguments[1], definitions)}
        return {"type": "object", **values}
    if origin is Literal:
        return {"anyOf": [{"enum": list(arguments)}, {"type": "string", "pattern": _PARAMETER}]}
    if issubclass(kind, BaseModel):
        definitions[kind.__name__] = _section(kind, definitions)
        reference = {"$ref": f"#/definitions/{kind.__name__}"}
        if kind is Student:
            return {"anyOf": [_value(bool, definitions), reference]}
        if issubclass(kind, Command | Model):
            return {"anyOf": [{"type": _TEXT}, reference]}
        return {"anyOf": [reference]}  # Draft 7 ignores whatever stands beside a $ref, such as a description.
    scalars: dict[type, Json] = {
        str: {"type": _TEXT},
        int: {"type": ["integer", "string"], "pattern": _NUMBER_AS_TEXT},
        float: {"type": ["number", "string"], "pattern": _NUMBER_AS_TEXT},
        bool: {"type": ["boolean", "string"], "pattern": _BOOLEAN_AS_TEXT},
    }
    return scalars[kind]
