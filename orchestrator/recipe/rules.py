"""What a recipe's keys must agree on, beyond the type of each."""

import re
import symtable
import warnings
from collections import Counter

from orchestrator.core.frozen import frozen
from orchestrator.recipe import params
from orchestrator.recipe.output_rules import example_problems, output_problems
from orchestrator.recipe.paths import (
    FILE_PLACEHOLDERS,
    STREAM,
    TARGET_PLACEHOLDER,
    in_git,
    leaves_workspace,
    rows_suffix,
    suffix,
)
from orchestrator.recipe.pipeline_rules import each_problems, selection_problems
from orchestrator.recipe.problems import Found, KeyPath, Problems, choices
from orchestrator.recipe.schema import (
    ROW_SUFFIXES,
    SOURCES,
    SOURCES_OF_KEY,
    Command,
    Items,
    Recipe,
    delimiter_of,
    row_format,
)

_ONE_PATH = re.compile(r"(?<!\$)\{path\}")
_TOOL_NAME = re.compile(r"[\w-]{1,40}")
_ANY_PATHS = re.compile(r"(?<!\$)\{paths?\}")
# A backslash before a name separates folders. Before a bracket, say, it is a glob's escape.
_WINDOWS_OR_CONTROL = re.compile(r"\\[\w*.]{2}|[\0-\x1f]")


@frozen
class ScriptProblem:
    fault: str
    """Completes a sentence that starts with "The script"."""
    fix: str
    """For someone who writes the script in a recipe."""
    line: int = 0
    """0 stands for the whole script."""


def script_problem(script: str) -> ScriptProblem | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(script, "<script>", "exec", dont_inherit=True)
            names = symtable.symtable(script, "<script>", "exec").get_symbols()
    except SyntaxError as error:
        line = error.lineno or 0
        fix = "Mend it" if "\n" in script.strip() else "Write 'script: |' and indent the code below, to keep its lines"
        return ScriptProblem(f"is not valid Python: {error.msg} (line {line} of the script)", fix, line)
    except (ValueError, RecursionError, MemoryError) as error:
        return ScriptProblem(f"cannot be compiled: {str(error) or 'it is nested too deeply'}", "Simplify it")
    if not any(name.get_name() == "transform" and (name.is_assigned() or name.is_imported()) for name in names):
        return ScriptProblem(
            "does not define transform(item) at its top level",
            "Write the code itself here, with 'def transform(item):'",
        )
    return None


def check_rules(recipe: Recipe, problems: Problems) -> None:
    # A rule is skipped when a key that it reads is already at fault: it would only echo that.
    rules = (
        (_blanks, ()),
        (_paths, ()),
        (_strategy, ()),
        (_commands, ()),
        (_items, ("items",)),
        (output_problems, ("output",)),
        (selection_problems, ("items",)),
        (example_problems, ("output", "examples")),
        (_html, ("items", "output")),
        (_job_kind, ("items", "output", "writable")),
    )
    applicable = [rule for rule, keys in rules if not any(map(problems.touches, keys))]
    for rule in applicable:
        for place, message in rule(recipe):
            problems.at(place, message)
    # This rule reads the schema, so it runs only once the rules above have found that sound.
    if not problems.touches("output"):
        for place, message in each_problems(recipe):
            problems.at(place, message)
    if recipe.script is not None and (found := script_problem(recipe.script)):
        line, message = found.line, f"{found.fault}. {found.fix}."
        first = problems.lines.get(("script", 0))  # known for a `|` block, whose lines are the file's
        problems.at(("script",), message, first + line - 1 if first and line else None)


def _blanks(recipe: Recipe) -> Found:
    if not recipe.task.strip():
        yield ("task",), "is empty. Say what to do with each item."
    commands: dict[KeyPath, Command | None] = {("tools", name): command for name, command in recipe.tools.items()}
    commands |= {(key,): getattr(recipe, key) for key in ("check", "verify", "verify_at_end", "command")}
    for place, command in (commands | {("items", "findings"): recipe.items.findings}).items():
        if command and not command.run.strip():
            yield place, "the command is empty, so it would always pass. Write one, or remove the key."


def _named_paths(recipe: Recipe) -> Found:
    items = recipe.items
    lists: dict[KeyPath, list[str]] = {
        ("items", "files"): items.files or [],
        ("items", "exclude"): items.exclude,
        ("context",): recipe.context,
        ("writable",): recipe.writable,
    }
    for place, paths in lists.items():
        yield from (((*place, n), path) for n, path in enumerate(paths))
    output = recipe.output.path if recipe.output else None
    single = {("items", "rows"): items.rows, ("items", "target"): items.target, ("output", "path"): output}
    yield from ((place, path) for place, path in single.items() if path is not None)


def _paths(recipe: Recipe) -> Found:
    for place, path in _named_paths(recipe):
        undeclared = [name for _, name in params.REFERENCE.findall(path) if name not in recipe.params]
        if not path.strip():
            yield place, "the path is empty. Write one, or remove it."
        elif undeclared:
            advice = choices(undeclared[0], recipe.params) if recipe.params else "Declare it under params."
            yield place, f"${{{undeclared[0]}}} is not a declared parameter. {advice}"
        elif leaves_workspace(path):
            yield place, f"'{path}' leaves the workspace. Write it relative to the workspace, or choose another --root."
        elif in_git(path) and "exclude" not in place:
            yield place, f"'{path}' is inside .git, which a job never touches. Choose another path."
        elif _WINDOWS_OR_CONTROL.search(path):
            yield place, f"{path!r} holds a backslash or a control character. Separate folders with '/'."
        elif path.startswith("!") and isinstance(place[-1], int):
            yield place, "a leading '!' does not negate a glob. List what to leave out under items.exclude."


def _strategy(recipe: Recipe) -> Found:
    if recipe.procedure and (recipe.script or recipe.instructions):
        yield ("procedure",), "brings its own script and instructions. Remove it, or remove the recipe's."
    if recipe.strategy == "agent" and recipe.script is not None:
        yield ("strategy",), "'agent' never runs the script. Remove the script, or use 'hybrid'."
    if recipe.strategy == "script" and recipe.instructions is not None:
        yield ("strategy",), "'script' has no sub-agent to follow the instructions. Remove them, or use 'hybrid'."
    if recipe.strategy == "script" and recipe.tools:
        yield ("strategy",), "'script' has no sub-agent to use the tools. Remove them, or use 'hybrid'."
    if recipe.command and recipe.strategy in ("agent", "script"):
        yield ("strategy",), f"'{recipe.strategy}' never runs the command. Remove one of the two, or use 'hybrid'."
    if recipe.command and recipe.procedure:
        yield ("procedure",), "brings its own workers, so it cannot go with command. Remove one of the two."


def _commands(recipe: Recipe) -> Found:
    for key, command in (("verify", recipe.verify), ("verify_at_end", recipe.verify_at_end)):
        if command and _ONE_PATH.search(command.run):
            yield (key,), "runs on many files at once, so {path} has no value. Use {paths}, or move it to check."
    items = recipe.items
    for key, text in (("command", items.command), ("findings", items.findings and items.findings.run)):
        if _ANY_PATHS.search(text or ""):
            yield ("items", key), "runs before there are items, so {path} and {paths} have no value. Remove them."
    for name in recipe.tools:
        if not _TOOL_NAME.fullmatch(name):
            yield ("tools", name), "a name takes at most 40 letters, digits, '_' and '-'. Rename it."


def _job_kind(recipe: Recipe) -> Found:
    items = recipe.items
    if recipe.output:
        editing: dict[KeyPath, object] = {
            (key,): getattr(recipe, key) for key in ("verify", "writable", "command", "tools")
        }
        editing |= {("items", key): getattr(items, key) for key in ("target", "findings", "order", "together")}
        for place in [place for place, value in editing.items() if value]:
            instead = "Use check or verify_at_end" if place == ("verify",) else "Remove it"
            yield place, f"is for jobs that change files, and a job with output changes none. {instead}."
    elif "agreement" in recipe.model_fields_set:
        yield ("agreement",), "is a promise about the results of a job with output. Remove it, and use check or verify."
    elif recipe.student:
        yield ("student",), "learns the labels of a job with output. Remove it, or add output (path and schema)."
    elif items.kind != "file" and not (items.target or recipe.writable):
        yield (
            ("items", "rows" if items.rows else "from" if items.from_step else "list"),
            "the results have nowhere to go. Add output (path and schema) for an answer per item, "
            "or items.target or writable for files.",
        )


def _items(recipe: Recipe) -> Found:
    items = recipe.items
    given = items.model_dump(by_alias=True, exclude_defaults=True)
    sources = [key for key in SOURCES if key in given]
    if len(sources) != 1:
        cause = f"has both {' and '.join(sources)}" if sources else "names no items"
        yield ("items",), f"{cause}. Give exactly one of: {', '.join(SOURCES)}."
        return
    if not given[sources[0]]:
        yield ("items", sources[0]), "is empty. Name at least one item."
    for key, owners in SOURCES_OF_KEY.items():
        if key in given and sources[0] not in owners:
            yield ("items", key), f"goes with {' or '.join(owners)}, not with {sources[0]}. Remove it."
    for number, entry in enumerate(items.entries or []):
        if not entry.strip():
            yield ("items", "list", number), "the entry is empty. Remove it, or quote it if it starts with '#'."
    yield from _order(items)
    yield from _matching(items)
    yield from _encoding(items)
    yield from _for_each(recipe)
    if items.rows:
        yield from _rows(items, items.rows)
    if items.target and items.kind in ("file", "entry"):  # a row's placeholders are known once its file is read
        yield from _target(items, items.target)


def _order(items: Items) -> Found:
    if not items.for_each or items.target:
        return
    fault = "cannot go with for_each, whose items change one file in turn. Make each value a step."
    for key in ("order", "together"):
        if getattr(items, key):
            yield ("items", key), fault


def _html(recipe: Recipe) -> Found:
    if recipe.items.html == "text" and not (recipe.output or recipe.items.target):
        yield ("items", "html"), "a page is edited as its source. Remove this key, or add output or items.target."


def _matching(items: Items) -> Found:
    if items.matching is None:
        return
    if "\b" in items.matching:
        yield ("items", "matching"), "in double quotes \\b is a backspace, not a word boundary. Use single quotes."
    try:
        re.compile(items.matching)
    except (re.error, OverflowError, RecursionError) as error:
        yield ("items", "matching"), f"not a valid regular expression: {error}. Put \\ before a literal ( [ * + or ?."


def _built_in(items: Items) -> tuple[str, ...]:
    return ("id", *{"file": FILE_PLACEHOLDERS, "entry": ("item",), "row": (), "aggregate": ()}[items.kind])


def _for_each(recipe: Recipe) -> Found:
    items = recipe.items
    for name, values in items.for_each.items():
        place = ("items", "for_each", name)
        if not params.NAME.fullmatch(name) or name in _built_in(items):
            yield place, f"a name takes letters, digits, '_' and '-', and is none of: {', '.join(_built_in(items))}."
        elif not values or not all(values):
            yield place, "has an empty value, or none. List them, as in [de, fr]."
        elif repeated := [value for value, times in Counter(values).items() if times > 1]:
            yield place, f"lists '{repeated[0]}' twice. Keep one."
        elif items.target and len(values) > 1 and f"{{{name}}}" not in items.target and "{id}" not in items.target:
            yield ("items", "target"), f"is the same file for every {name}. Put {{{name}}} in it."


def _rows_file(items: Items, path: str) -> Found:
    ending, form = rows_suffix(path), row_format(path)
    is_text = form in ("json", "delimited")
    if ending not in ROW_SUFFIXES and not (items.delimiter and is_text):
        fix = "Save it as .csv, .tsv, .json, .jsonl, .xlsx or .parquet; if it is delimited text, set items.delimiter."
        yield ("items", "rows"), f"cannot tell how to read '{path}'. {fix}"
    elif suffix(path) == ".gz" and not is_text:
        yield ("items", "rows"), f"a {ending} file cannot be read while it is gzipped. Unpack it with gunzip."
    applies = {"sheet": form == "workbook" or ending == ".json", "delimiter": form == "delimited", "encoding": is_text}
    for key in [key for key, fits in applies.items() if getattr(items, key) is not None and not fits]:
        yield ("items", key), f"has no meaning for a {ending} file. Remove it."


def _rows(items: Items, path: str) -> Found:
    if path != STREAM:
        yield from _rows_file(items, path)
    if (delimiter := delimiter_of(items)) is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        yield ("items", "delimiter"), "must be one character other than a quote, as in ';', or the word tab."


def _encoding(items: Items) -> Found:
    try:
        "a".encode(items.encoding or "utf-8").decode(items.encoding or "utf-8", errors="replace")
    except (LookupError, ValueError):
        yield ("items", "encoding"), f"'{items.encoding}' is not a known encoding. Try utf-8, cp1252 or utf-16-le."


def _target(items: Items, target: str) -> Found:
    known = [*_built_in(items), *items.for_each]
    for name in TARGET_PLACEHOLDER.findall(params.REFERENCE.sub("", target)):
        if name not in known:
            yield ("items", "target"), f"{{{name}}} is not a placeholder for these items. {choices(name, known)}"
