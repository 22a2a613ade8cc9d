"""What a batch did for one item, as the page shows it."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from orchestrator.core.changes import Content, FileChange, Outcome
from orchestrator.core.item import Item
from orchestrator.core.keys import holds_secrets
from orchestrator.core.text import split_lines, text_of
from orchestrator.diff.patch import pair_renames
from orchestrator.report.lines import Line, diff_lines, plain, remark, replaced
from orchestrator.report.text import shown, without_keys
from orchestrator.views.wording import count

MOST_LINES = 1000
WITHHELD = "(This kind of file holds secrets, so its text is not shown.)\n"


class Diff(NamedTuple):
    """For one file or one result."""

    item: int
    title: str
    tags: list[str]
    added: int
    removed: int
    lines: list[Line]


def name_of(item: Item) -> str:
    return shown(replace(item, text=item.text and without_keys(item.text)).name)


def readable(changes: Sequence[FileChange]) -> list[FileChange]:
    """As UTF-8 with plain line ends, and without secrets."""

    def side(path: str, content: Content | None) -> Content | None:
        if content is None:
            return None
        text = WITHHELD if path in secret else without_keys(text_of(content))
        data = text.encode(errors="backslashreplace")
        # Most files are readable as they are, and a large one should not be held twice.
        return Content(content.data if data == content.data else data, content.mode)

    names = [[name for name in (change.path, change.renamed_from) if name] for change in changes]
    secret = {name for pair in names if any(map(holds_secrets, "/".join(pair).split("/"))) for name in pair}
    return [replace(each, before=side(each.path, each.before), after=side(each.path, each.after)) for each in changes]


def diffs_of(outcome: Outcome, changes: Sequence[FileChange], batch: int) -> Iterator[Diff]:
    """`changes` are the outcome's, made `readable`."""
    item = outcome.item
    tags = [] if outcome.undone_after is None else ["undone"]
    if outcome.tries > 1:
        tags.append(f"{outcome.tries} tries")
    if outcome.result is not None:
        yield _diff(item, name_of(item), tags, _result_lines(item, outcome.result), batch)
    for change, stored in zip(pair_renames(changes), pair_renames(outcome.changes), strict=True):
        title = shown(f"{change.renamed_from} → {change.path}" if change.renamed_from else change.path)
        yield _diff(item, title, [*_kind(change), *tags], _file_lines(change, stored), batch)
    if outcome.state == "unchanged":
        yield Diff(item.number, name_of(item), ["unchanged", *tags], 0, 0, [])


def _diff(item: Item, title: str, tags: list[str], source: Iterator[Line], batch: int) -> Diff:
    lines = list(islice(source, MOST_LINES))
    signs = Counter(line.sign for line in chain(lines, source))
    if more := signs.total() - len(lines):
        lines.append(remark(f"{count(more, 'more line')}: orchestrator diff --batch {batch}"))
    return Diff(item.number, title, tags, signs["+"], signs["-"], lines)


def _kind(change: FileChange) -> list[str]:
    if not (change.before and change.after):
        return ["new" if change.after else "deleted"]
    tags = ["renamed"] if change.renamed_from else []
    if change.before.mode != change.after.mode:
        tags.append(f"mode {change.before.mode:o} → {change.after.mode:o}")
    return tags


def _file_lines(change: FileChange, stored: FileChange) -> Iterator[Line]:
    before, after = (side.data.decode() if side else "" for side in (change.before, change.after))
    if before != after:
        yield from diff_lines(before, after)
    elif before == WITHHELD:
        yield remark(WITHHELD.strip("()\n"))
    elif stored.before and stored.after and stored.before.data != stored.after.data:
        yield remark("What changed is not shown as text: line ends, the encoding, binary data or a key.")


def _result_lines(item: Item, result: dict[str, object]) -> Iterator[Line]:
    given: dict[str, object] = item.row or ({} if item.text is None else {"text": item.text})
    for key, value in given.items():
        if key not in result or result[key] == value:
            yield from (plain(" ", 0, line) for line in field_lines(key, value))
    for key, value in result.items():
        if key not in given:
            yield from replaced([], field_lines(key, value))
        elif given[key] != value:
            yield from replaced(field_lines(key, given[key]), field_lines(key, value))


def field_lines(key: str, value: object) -> list[str]:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return split_lines(without_keys(f"{key}: {text}\n").replace("\r\n", "\n"))
