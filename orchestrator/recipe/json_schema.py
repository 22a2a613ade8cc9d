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
        "version": "The version of the recipe format.",
        "task": "What to do with each item, in plain words. Say what must stay as it is, too.",
        "params": "Values that --set NAME=VALUE can change, each with its default. Write ${NAME} to use one.",
        "items": "What to work on. Give exactly one of files, rows, list, command, findings and from.",
        "facts": "Rules and background for the model. Every request contains them word for word.",
        "context": "Files or globs that the model reads before it sees an item, such as a style guide.",
        "examples": "Correct answers. The model sees them, and a script has to reproduce them.",
        "writable": "Globs of the files that an item may create, change or delete besides its own.",
        "check": "A shell command that must pass for each item before its change is written. {path} is its file.",
        "check_syntax": "Whether to refuse a change that breaks the syntax of Python, JSON, YAML, TOML or XML.",
        "verify": "A shell command that must pass after each batch, or the batch is rolled back. {paths} is its files.",
        "verify_at_end": "A shell command that runs when no item is left. If it fails, the changes are still kept.",
        "allow_silencing": "Whether a job with findings or tools may hide a problem, as with noqa or a skipped test.",
        "excerpts": "Whether the model sees only the parts of a large file that findings or items.matching point to.",
        "command": "A shell command that does one item. {path} is its file, and {prompt} is a file with the task.",
        "tools": "Shell commands by name, which the model may run to try its work. {path} is the item's file.",
        "strategy": "Who does the items: a script, a model (agent), or a script with a model for the rest (hybrid).",
        "script": "Python code that defines transform(item). With it, no planner is called.",
        "script_limits": "The time and memory that the script may use.",
        "disputed": "Kinds of change that the model does because the script is not trusted. plan --save writes it.",
        "instructions": "Instructions for the model that does the items. With them, no planner is called.",
        "distil": "Whether the planner tries to learn a script from the model's results during the run.",
        "procedure": "The name of a plan that an earlier run stored. It is tried on the items before it is used.",
        "output": "Makes the job collect a result for each item in one file. It then changes no other file.",
        "agreement": "The share of all rows that must get the answer that the model would give, with 95% confidence.",
        "student": "Whether a small local classifier learns the model's labels and takes the rows that it is sure of.",
        "models": "The models to use. Give each by its name, or by its name and settings.",
        "batch": "How many items are worked on at once, and how often each is tried.",
        "budget": "Limits on the run's cost and on the size of a request.",
        "prices": "Prices by model name, in US dollars per million tokens.",
    },
    "Items": {
        "files": "Globs, relative to the workspace. Each file is an item, unless git ignores it.",
        "rows": "A .csv, .tsv, .json, .jsonl, .xlsx or .parquet file, or - for standard input. Each row is an item.",
        "list": "A list of texts, each of which is an item.",
        "command": "A shell command that prints one path on each line. Each file is an item.",
        "findings": "A shell command, such as a linter, that prints path:line: message or SARIF. Each file is an item.",
        "from": "The name of an earlier step with output. Each of its finished rows is an item.",
        "exclude": "Globs of files and folders to leave out.",
        "matching": "A Python regular expression. Only files that contain a match are items.",
        "id": "The column that identifies a row. Its values must be unique.",
        "columns": "The columns that the model or the script sees. The output keeps the others too.",
        "sheet": "The sheet of a workbook, or the key under which a JSON object holds the rows.",
        "encoding": "The Python name of the encoding of the rows' file, or of the files that are not UTF-8.",
        "delimiter": "The character between the cells, or one of the words tab, comma, semicolon, pipe and space.",
        "html": "Whether an HTML file is converted to Markdown (text), or read with its markup (source).",
        "where": "Keeps only the rows in which each of these columns has the given value, or one of the given values.",
        "group_by": "Makes one item of all rows with the same values in these columns. [] makes one item of all rows.",
        "for_each": "Repeats each item once for each value, as in {lang: [de, fr]}.",
        "target": "The new file that each item writes, as in i18n/{lang}/{path}. The item's source stays as it is.",
        "order": "With imports, a Python, JavaScript or TypeScript file waits for the files that it imports.",
        "together": "The files of each folder, or all files, are checked, written and undone as one.",
    },
    "Example": {
        "before": "A piece of a file before the change.",
        "after": "The same piece after the change.",
        "input": "A row, or an item's text.",
        "result": "The right result for the input, in a job with output.",
    },
    "Command": {"run": "The command, which /bin/sh runs.", "timeout": "The seconds after which the command is killed."},
    "Check": {
        "run": "The command, which /bin/sh runs. Exit status 0 passes the item.",
        "timeout": "The seconds after which the command is killed.",
        "concurrency": "How many checks may run at once. The default is the number of cores, up to 8.",
    },
    "WorkerCommand": {
        "run": "The command, which /bin/sh runs. If it exits with 0, its changes are checked and written.",
        "timeout": "The seconds after which the command is killed.",
        "concurrency": "How many may run at once. The default is the number of cores, up to 8, or 1 with writable.",
    },
    "Output": {
        "path": "The .csv, .jsonl, .xlsx or .parquet file to write, or - for standard output.",
        "schema": "The JSON Schema of one result, which must be an object.",
        "each": "The name of a list in the result. Each of its elements becomes a row of the output.",
        "formula_guard": "Whether CSV text that a spreadsheet would run gets a ' in front. Turn it off for programs.",
        "provenance": "Adds the column _by, which says who gave each result: script, student, agent or user.",
    },
    "Models": {"planner": "The model that writes the plan.", "worker": "The model that does the items."},
    "Model": {
        "name": "The model's name, such as anthropic/ID, openai/ID, ollama/ID, compatible/ID or local.",
        "effort": "How hard the model thinks. With default, the provider decides.",
        "temperature": "The sampling temperature. If the model takes none, it is left out with a notice.",
        "max_output": "The most tokens that a reply may take, thinking included.",
        "window": "The model's context window: the most tokens for a prompt and its reply together.",
        "rpm": "The most requests to send in a minute.",
        "tpm": "The most tokens to use in a minute.",
    },
    "Student": {"encoder": "A sentence encoder in ONNX form: a model on Hugging Face, or a folder."},
    "Batching": {
        "size": "How many items a worker gets at once.",
        "concurrency": "How many batches are worked on at the same time.",
        "attempts": "How often an item is tried before it fails.",
    },
    "BudgetSection": {
        "usd": "The most US dollars that the run may cost, with planning and every resume included.",
        "tokens": "The most tokens that the run may use, with planning and every resume included.",
        "context_tokens": "The most tokens that one prompt may have.",
        "notes_tokens": "The room in each request for notes from earlier batches, in tokens. 0 turns notes off.",
    },
    "Price": {
        "input": "The price of input that is not cached.",
        "output": "The price of output, thinking included.",
        "cache_read": "The price of input that is read from the provider's cache.",
        "cache_write": "The price of input that is written to the provider's cache.",
    },
    "Limits": {"seconds": "The seconds that one item may take.", "memory_mb": "The memory of each process, in MB."},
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
