"""Finds the occurrences in changed files, and in the places that the recipe's `matching` finds."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from orchestrator.core.changes import FileChange, pair_renames
from orchestrator.core.hunks import Hunk, between_equal_ends
from orchestrator.core.keys import is_secret, keys_read_once, redact
from orchestrator.core.text import split_lines, text_of
from orchestrator.diff.edits import IN_A_COMMENT, IN_A_STRING, edits_between
from orchestrator.diff.files import kind_of, renaming, unseen_edits
from orchestrator.diff.labels import DECISIVE, DROPPED, LabelledEdit, checksum_of
from orchestrator.diff.line_pairs import smallest_hunks
from orchestrator.diff.names import FROM_A_LIST, IMPORT, TO_A_LIST, indent_edit, lines_edit
from orchestrator.diff.patterns import SNIPPET, Occurrence
from orchestrator.diff.rewrites import REWRITES
from orchestrator.diff.shapes import LONGEST_LABEL, general, owner_of, setting_of
from orchestrator.diff.tokens import CLOSING_MARKS, Syntax, open_marks, syntax_of

# Further into a line than this, no guess is made at whether a match is in a string or a comment.
LONGEST_LEAD = 2000
CONTEXT_LINES, LONGEST_CONTEXT = 2, 200
UNCHANGED, NOT_IN_TEXT = "no change", "changed, but not in its text"
SECRETS = "changes a file that holds secrets"
LONGEST_IMPORT = 60
NAMES = re.compile(r"[\w\s,)\\]{,200}")


def occurrences_in(changes: Sequence[FileChange]) -> Iterator[Occurrence]:
    for change in pair_renames(changes):
        path, origin = change.path, change.renamed_from
        if origin:
            yield from (Occurrence(edit.labels, origin, path, path=path) for edit in renaming(origin, path))
        if change.before and change.after:
            for edit in unseen_edits(change.before, change.after):
                yield Occurrence(edit.labels, path=path, subtlety=edit.subtlety)
        if is_secret(f"{path}/{origin}"):
            yield Occurrence((SECRETS,), path=path)
            continue
        # Before the text is cut or split, after which a key would no longer be recognised.
        before, after = redact(text_of(change.before)), redact(text_of(change.after))
        if change.before is None:
            yield Occurrence((f"created {kind_of(path)}",), "", after[:SNIPPET], path=path, checksum=checksum_of(after))
        elif change.after is None:
            yield Occurrence((f"deleted {kind_of(path)}",), before[:SNIPPET], path=path)
        elif before.strip() and not after.strip():
            whole = Hunk(0, len(split_lines(before)), 0, len(split_lines(after)))
            yield Occurrence(("empties a file",), before[:SNIPPET], line=1, path=path, hunk=whole, subtlety=DECISIVE)
        else:
            yield from _in_file(before, after, path)


def occurrences_in_each(items: Sequence[Sequence[FileChange]]) -> list[list[Occurrence]]:
    with keys_read_once():
        return [list(occurrences_in(changes)) for changes in items]


def matches_in(text: str, regex: re.Pattern[str], what: str) -> Iterator[Occurrence]:
    """The places where the recipe's `matching` is found, by what surrounds them."""
    start = searched = quotes = 0
    number = 1
    for found in regex.finditer(text):
        if line_start := text.rfind("\n", searched, found.start()) + 1:
            number += text.count("\n", start, line_start)
            quotes += text.count('"""', start, line_start)
            start = line_start
        searched = found.start()
        end = text.find("\n", max(found.start(), found.end() - 1), start + SNIPPET)
        line = text[start : start + SNIPPET if end < 0 else end + 1]
        lead = text[max(start, found.start() - LONGEST_LEAD) : found.start()]
        setting = setting_of(quotes, lead if len(lead) < LONGEST_LEAD else "")
        matched = general(found[0])[:LONGEST_LABEL]
        # A bracket left open at the end of the line is what line-based scripts get wrong most.
        setting += " over several lines" if line.count("(") > line.count(")") else ""
        owner = owner_of(lead)
        labels = (f"{what}{setting}", f"{what}{setting}: {matched}", f"{what}{setting}: {owner}{matched}")
        stop = start + len(line)
        above, below = split_lines(text[max(0, start - SNIPPET) : start]), split_lines(text[stop : stop + SNIPPET])
        around = _context(above[-CONTEXT_LINES:]), _context(below[:CONTEXT_LINES])
        yield Occurrence(labels, line, line, number, *around, has_owner=True)


def _in_file(before: str, after: str, path: str) -> Iterator[Occurrence]:
    old, new = split_lines(before), split_lines(after)
    syntax, found = syntax_of(path), smallest_hunks(old, new)
    texts = [("".join(old[h.start : h.end]), "".join(new[h.new_start : h.new_end])) for h in found]
    gone, come = {one.strip() for one, two in texts if not two}, {two.strip() for one, two in texts if not one}
    moved = gone & come - {""}
    offsets = [0, *accumulate(map(len, old))]
    marks = open_marks(before, (offsets[hunk.start] for hunk in found), syntax)
    for hunk, (removed, added), mark in zip(found, texts, marks, strict=True):
        if not (removed and added) and (removed + added).strip() in moved:
            edits: Sequence[LabelledEdit] = [_move(removed + added)]
        elif _is_shuffled(old[hunk.start : hunk.end], new[hunk.new_start : hunk.new_end]):
            edits = [_move(removed)]
        else:
            edits = _edits(removed, added, syntax, mark)
            if removed and syntax != "prose" and _is_import(old, hunk, bool(added)):
                edits = [_in_import(edit) for edit in edits]
        above, below = old[max(0, hunk.start - CONTEXT_LINES) : hunk.start], old[hunk.end : hunk.end + CONTEXT_LINES]
        shown = (*_snippets(removed, added), hunk.start + 1, _context(above), _context(below), path, hunk)
        for edit in edits:
            yield Occurrence(edit.labels, *shown, edit.subtlety, bool(edit.owner), edit.checksum)


def _is_shuffled(old: Sequence[str], new: Sequence[str]) -> bool:
    if len(old) < 2 or len(old) != len(new):
        return False
    one, two = list(map(str.strip, old)), list(map(str.strip, new))
    return one != two and sorted(one) == sorted(two)


def _move(text: str) -> LabelledEdit:
    """Imports that are sorted must not hide a statement that moves."""
    if all(IMPORT.match(line) for line in split_lines(text) if line.strip()):
        return LabelledEdit(("moves an import",))
    return LabelledEdit(("moves a line",), DROPPED)


def _edits(removed: str, added: str, syntax: Syntax, mark: str = "") -> Sequence[LabelledEdit]:
    """`mark` has opened a string or a comment on an earlier line."""
    if mark and CLOSING_MARKS[mark] in removed and CLOSING_MARKS[mark] in added:
        return _edits(mark + removed, mark + added, syntax)
    if mark:
        return [edit.placed(IN_A_COMMENT if mark == "/*" else IN_A_STRING) for edit in _edits(removed, added, "prose")]
    if not (removed and added):
        return [lines_edit("removes" if removed else "adds", split_lines(removed or added), syntax)]
    found = []
    if removed.endswith("\n") != added.endswith("\n"):
        found.append(
            LabelledEdit((f"{'adds' if added.endswith(chr(10)) else 'removes'} the newline at the end of the file",))
        )
    one, two = removed.removesuffix("\n"), added.removesuffix("\n")
    if one.strip() and two.strip():
        old_indent, new_indent = one[: -len(one.lstrip())], two[: -len(two.lstrip())]
        one, two = one.lstrip(), two.lstrip()
        if old_indent != new_indent:
            found.append(indent_edit(old_indent, new_indent))
    if one != two:
        found += edits_between(one, two, syntax)
    return found


def _is_import(old: Sequence[str], hunk: Hunk, is_edited: bool) -> bool:
    """Whether the hunk is a part of an import, which may run over several lines."""
    start = hunk.start
    while start > max(0, hunk.start - LONGEST_IMPORT) and NAMES.fullmatch(old[start]) and not IMPORT.match(old[start]):
        start -= 1
    if start == hunk.start:
        return is_edited and bool(IMPORT.match(old[start]))
    return bool(IMPORT.match(old[start])) and old[start].rstrip().endswith(tuple("({,\\"))


def _in_import(edit: LabelledEdit) -> LabelledEdit:
    """Names that leave or join an import must not hide an argument that leaves or joins a call."""
    verb = edit.labels[-1].split()[0]
    if verb in ("removes", "adds") and not edit.labels[0].endswith(("string", "comment", "file", "lines", "of a line")):
        exact = edit.labels[-1].removesuffix(FROM_A_LIST).removesuffix(TO_A_LIST)
        return LabelledEdit((f"{verb} names in an import", f"{exact} in an import"))
    return LabelledEdit(("rewrites an import",)) if edit.labels[0] == REWRITES else edit


def _context(lines: Sequence[str]) -> str:
    if len(text := "".join(lines)) <= LONGEST_CONTEXT:
        return text
    return "".join(line if len(line) <= LONGEST_CONTEXT else f"{line[:LONGEST_CONTEXT]}…\n" for line in lines)


def _snippets(removed: str, added: str) -> tuple[str, str]:
    """In a very long line they start near the change, which they would otherwise miss."""
    same = between_equal_ends(removed, added).start if len(removed) > SNIPPET else 0
    if same < SNIPPET // 2 or same == min(len(removed), len(added)):
        return removed[:SNIPPET], added[:SNIPPET]
    near = slice(same - 40, same - 41 + SNIPPET)
    return f"…{removed[near]}", f"…{added[near]}"
