"""What the keys under `items` must agree on."""

import re
from collections import Counter

from orchestrator.recipe import params
from orchestrator.recipe.paths import FILE_PLACEHOLDERS, TARGET_PLACEHOLDER, suffix
from orchestrator.recipe.problems import Found, choices
from orchestrator.recipe.row_formats import ROW_SUFFIXES, delimiter_of, row_format
from orchestrator.recipe.schema import SOURCES, Items, Recipe

_ONLY_WITH = {
    **dict.fromkeys(("exclude", "matching"), ("files", "command")),
    **dict.fromkeys(("id", "columns", "sheet", "delimiter"), ("rows",)),
    "encoding": ("files", "command", "rows"),
}


def item_problems(recipe: Recipe) -> Found:
    items = recipe.items
    given = items.model_dump(by_alias=True, exclude_defaults=True)
    sources = [key for key in SOURCES if key in given]
    if len(sources) != 1:
        cause = f"has both {' and '.join(sources)}" if sources else "names no items"
        yield ("items",), f"{cause}. Give exactly one of: {', '.join(SOURCES)}."
        return
    if not given[sources[0]]:
        yield ("items", sources[0]), "is empty. Name at least one item."
    for key, owners in _ONLY_WITH.items():
        if key in given and sources[0] not in owners:
            yield ("items", key), f"goes with {' or '.join(owners)}, not with {sources[0]}. Remove it."
    for number, entry in enumerate(items.entries or []):
        if not entry.strip():
            yield ("items", "list", number), "the entry is empty. Remove it, or quote it if it starts with '#'."
    yield from _matching(items)
    yield from _encoding(items)
    yield from _for_each(recipe)
    if items.rows:
        yield from _rows(items, items.rows)
    if items.target and items.kind != "row":  # a row's placeholders are known once its file is read
        yield from _target(items, items.target)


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
    return ("id", *{"file": FILE_PLACEHOLDERS, "entry": ("item",), "row": ()}[items.kind])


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


def _rows(items: Items, path: str) -> Found:
    ending, form = suffix(path), row_format(path)
    if ending not in ROW_SUFFIXES and not (items.delimiter and form != "workbook"):
        fix = "Save it as .csv, .tsv, .json, .jsonl or .xlsx; if it is delimited text, set items.delimiter."
        yield ("items", "rows"), f"cannot tell how to read '{path}'. {fix}"
    applies = {
        "sheet": form == "workbook" or ending == ".json",
        "delimiter": form == "delimited",
        "encoding": form != "workbook",
    }
    for key in [key for key, fits in applies.items() if getattr(items, key) is not None and not fits]:
        yield ("items", key), f"has no meaning for a {ending} file. Remove it."
    if (delimiter := delimiter_of(items)) is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        yield ("items", "delimiter"), "must be one character other than a quote, as in ';', or the word tab."
    if items.columns == []:
        yield ("items", "columns"), "is empty. Name the columns to show, or remove it to show all."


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
