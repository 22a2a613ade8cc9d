"""Reads a recipe, and refuses it with every problem listed before anything is spent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from orchestrator.core.encodings import has_surrogates, marked_encoding
from orchestrator.core.errors import UPGRADE, InputError
from orchestrator.recipe import params
from orchestrator.recipe.convert import Converter, retype_examples
from orchestrator.recipe.json_values import as_number
from orchestrator.recipe.nodes import MappingNode, ScalarNode, is_null, parse_nodes
from orchestrator.recipe.pipeline_rules import check_sources
from orchestrator.recipe.problems import Problems, choices
from orchestrator.recipe.rules import check_rules
from orchestrator.recipe.schema import RECIPE_VERSION, Recipe, row_format
from orchestrator.recipe.steps import check_outputs, drop_unfit_defaults, split_steps

LARGEST_RECIPE = 2**20
_TOO_LARGE = "a recipe may be at most 1 MiB. Move long lists to a file for items.rows, and long text to context."
_SMALLEST = "A recipe needs 'task: what to do' and 'items:' with files, rows, list, command or findings."


def load_steps(path: Path, settings: Mapping[str, str]) -> list[Recipe]:
    return parse_steps(read_recipe_text(path), str(path), settings)


def read_recipe_text(path: Path) -> str:
    """Returns the file's text, with `\\n` line ends and no BOM."""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_RECIPE + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the recipe: {error.strerror}. Give the path of a YAML file.") from None
    if len(data) > LARGEST_RECIPE:
        raise InputError(f"{path}: {_TOO_LARGE}")
    try:
        return normalized(data.decode(marked_encoding(data) or "utf-8"))
    except UnicodeDecodeError as error:
        # A guessed encoding could garble text that the job then writes into every file.
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this line is not valid UTF-8. Save the recipe as UTF-8.") from None


def normalized(text: str) -> str:
    """Drops the byte-order mark, and makes every line end a line feed."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_steps(text: str, name: str, settings: Mapping[str, str]) -> list[Recipe]:
    """Returns one flat recipe for each step. `name` stands for the file in messages; `settings` are from `--set`."""
    if len(text) > LARGEST_RECIPE:
        raise InputError(f"{name}: {_TOO_LARGE}")
    problems = Problems(name)
    root = parse_nodes(normalized(text), problems)
    if not isinstance(root, MappingNode):
        cause = "the recipe is empty" if root is None else "this is not a set of 'key: value' lines"
        raise InputError(f"{name}:{root.line if root else 1}: {cause}. {_SMALLEST}")
    _check_version(root, name)
    values = _param_values(root, settings, problems)
    if "steps" in root.values:
        steps = _read_steps(root, values, problems)
    else:
        steps = [_validate(_convert(root, values, problems), problems)]
        check_rules(steps[0], problems)
    if problems:
        raise problems.error()
    return steps


def _read_steps(root: MappingNode, values: dict[str, str], problems: Problems) -> list[Recipe]:
    defaults = root.without("steps")
    # The defaults are read by themselves too, so that a slip is found in one that no step inherits.
    _validate({"task": "-", "items": {}, **_convert(defaults, values, problems)}, problems)
    steps = []
    for step in split_steps(root.values["steps"], defaults, problems):
        data = _convert(step.merged, values, step.problems)
        drop_unfit_defaults(data, step.inherited)
        recipe = _validate({**data, "name": step.name}, step.problems)
        check_rules(recipe, step.problems)
        steps.append((recipe, step.problems))
    check_outputs(steps)
    check_sources(steps)
    return [recipe for recipe, _ in steps]


def _convert(node: MappingNode, values: dict[str, str], problems: Problems) -> dict[str, Any]:
    data: dict[str, Any] = Converter(problems, values).convert(node, Recipe, ())
    data["params"] = values
    rows = (data.get("items") or {}).get("rows") or ""
    retype_examples(node, data, rows_are_text=bool(rows) and row_format(rows) not in ("json", "parquet"))
    return data


def declared_params(text: str) -> set[str]:
    root = parse_nodes(normalized(text), Problems("the recipe"))
    node = root.values.get("params") if isinstance(root, MappingNode) else None
    return set(node.values) if isinstance(node, MappingNode) else set()


def _check_version(root: MappingNode, name: str) -> None:
    """Comes first and alone: a newer recipe's keys would all be reported as unknown."""
    node = root.values.get("version")
    version = as_number(node.text) if isinstance(node, ScalarNode) else None
    if node is None or version is None or 1 <= version <= RECIPE_VERSION:
        return
    fix = UPGRADE if version > RECIPE_VERSION else f"Write 'version: {RECIPE_VERSION}'."
    raise InputError(
        f"{name}:{node.line}: the recipe has format version {version}, "
        f"but this orchestrator reads version {RECIPE_VERSION}. {fix}"
    )


def _param_values(root: MappingNode, settings: Mapping[str, str], problems: Problems) -> dict[str, str]:
    node = root.values.get("params")
    declared = node.values if isinstance(node, MappingNode) else {}
    values = {}
    for name, default in declared.items():
        values[name] = settings.get(name, default.text if isinstance(default, ScalarNode) else "")
        if not params.NAME.fullmatch(name):
            problems.at(("params", name), "a name takes letters, digits, '_' and '-'. Rename it.", default.line)
        elif name not in settings and is_null(default) and not values[name]:
            problems.at(("params", name), f"has no default. Pass --set {name}=VALUE, or give it one.", default.line)
    for name, value in settings.items():
        if name not in declared:
            advice = choices(name, declared) if declared else f"Add 'params: {{{name}: DEFAULT}}' to it."
            problems.at_line(node.line if node else 1, f"--set {name}: the recipe declares no such parameter. {advice}")
        elif has_surrogates(value):
            raise InputError(f"--set {name}: the value is not valid UTF-8. Check the terminal's encoding.")
    return values


def _validate(data: dict[str, Any], problems: Problems) -> Recipe:
    """Returns the recipe, or else what is sound of it, so that the rules can still report on that."""
    try:
        return Recipe.model_validate(data)
    except ValidationError as error:
        details = error.errors()
    for detail in details:
        place = detail["loc"]
        if problems.covers(place):
            continue
        if detail["type"] == "missing" and problems.step and len(place) == 1:
            problems.at(place, "is missing or empty. Add it to the step, or at the top level as a default.")
        elif detail["type"] == "missing":
            problems.at(place, f"is missing or empty. {_SMALLEST if len(place) == 1 else 'Add it.'}")
        else:
            problems.at(place, f"{detail['msg'].removeprefix('Input ')}, not {detail['input']!r:.60}.")
    spoilt = {detail["loc"][0] for detail in details}
    sound = {key: value for key, value in data.items() if key not in spoilt}
    return Recipe.model_validate({"task": "-", "items": {}, **sound})
