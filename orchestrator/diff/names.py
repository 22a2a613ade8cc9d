"""Says in words what an edit does, first roughly and then exactly."""

import re
from collections.abc import Sequence
from itertools import pairwise

from orchestrator.core.hunks import Hunk
from orchestrator.diff.labels import (
    AFTER,
    DECISIVE,
    DROPPED,
    GAP,
    LONGEST_CODE,
    SMALL,
    LabelledEdit,
    checksum_of,
    code,
    replacement,
)
from orchestrator.diff.outlines import form_of, outlines
from orchestrator.diff.rewrites import REARRANGES, REWRITES, rewrite
from orchestrator.diff.slips import REORDERS
from orchestrator.diff.tokens import (
    FIELD,
    KEYWORDS,
    PLACEHOLDER,
    PUNCTUATION,
    WORDS,
    String,
    Syntax,
    is_balanced,
    is_comment,
    is_word,
    tokens_of,
)

REPLACES_CODE, ADDS_A_HINT = "replaces a little code", "adds a type hint"
FROM_A_LIST, TO_A_LIST = " from a call or list", " to a call or list"
MOST_WORDS = 8
# A longer block of lines is not looked into for whether it is all comment.
LONGEST_BLOCK = 20_000
TYPE_HINT = re.compile(r"""(?:: |\s*-> ?)(['"]?[A-Za-z_][\w\s.,|\[\]'"]*)""")
# What can turn a condition or a sum into another, if it comes, goes or changes on its own.
OPERATORS = frozenset(
    """== != === !== < <= > >= + - * / // % ** += -= *= /= & | ^ ~ ! && || ?? ++ -- not and or is in
    True False None true false null break continue return raise throw yield await""".split()  # noqa: SIM905
)
TYPESCRIPT_TYPE = re.compile(r"(string|number|boolean|any|void|unknown)\b|[A-Z][a-z]")
DOCSTRING = re.compile(r"""[rRuU]?("{3}|'{3}).*\1""", re.DOTALL)
IMPORT = re.compile(r"\s*(import|from \S+ import|use|using|#include)\b")


def code_edit(old: Sequence[str], new: Sequence[str], group: Sequence[Hunk], syntax: Syntax) -> LabelledEdit:
    """Names one edit to code. `group` holds its hunks, among the tokens `old` and `new`."""
    removed = [token.strip() for hunk in group for token in old[hunk.start : hunk.end]]
    added = [token.strip() for hunk in group for token in new[hunk.new_start : hunk.new_end]]
    whole = Hunk(group[0].start, group[-1].end, group[0].new_start, group[-1].new_end)
    before, after = "".join(old[whole.start : whole.end]), "".join(new[whole.new_start : whole.new_end])
    as_written, changed = replacement(before, after), removed + added
    if sorted(removed) == sorted(added):
        return _reordering(old[whole.start : whole.end], new[whole.new_start : whole.new_end])
    if all(is_comment(token, syntax) for token in changed):
        return lines_edit("removes" if len(removed) > len(added) else "adds", max(removed, added, key=len), syntax)
    if edit := _commenting(before, after, syntax):
        return edit
    hint = TYPE_HINT.fullmatch(after) if not removed and len(group) == 1 else None
    if hint and (syntax == "hash" or TYPESCRIPT_TYPE.match(hint[1])):
        return LabelledEdit((ADDS_A_HINT, f"adds the type hint {code(hint[1])}"))
    if sorted(changed) == ["(", ")"] and len(group) == 2 and not (removed and added):
        return LabelledEdit((f"{'removes' if removed else 'adds'} a pair of brackets",), SMALL)
    if len(group) == 1 and len(changed) <= 3 and OPERATORS.issuperset(changed):
        return LabelledEdit((as_written,), DECISIVE)
    if len(removed) == len(added) == 1 and all(map(is_word, changed)):
        if all(token[0].isdigit() for token in changed):
            return LabelledEdit(("changes a number", as_written), DECISIVE)
        edit = LabelledEdit(("replaces one word with another", as_written), DECISIVE)
    elif labels := outlines(old, new, group, syntax):
        edit = _outlined(removed, added, labels, is_one_place=len(group) == 1)
    else:
        return rewrite(removed, added, syntax)
    return with_owner(edit, old, whole.start)


def text_edit(old: Sequence[str], new: Sequence[str]) -> LabelledEdit:
    """Names one edit to prose, to a string or to a comment."""
    if max(len(old), len(new)) > MOST_WORDS:
        return LabelledEdit(("rewords text",))
    before, after = "".join(old), "".join(new)
    as_written, words = replacement(before, after), [WORDS.findall(text.replace("_", " ")) for text in (before, after)]
    if "".join(before.split()) == "".join(after.split()):
        return LabelledEdit(("changes the spaces within a line", as_written), SMALL)
    if len({re.sub(rf"{FIELD}|{PLACEHOLDER}|[\s{{}}]", "", text) for text in (before, after)}) == 1:
        is_other_name = all(re.search(r"\{[A-Za-z_]", text) for text in (before, after))
        return LabelledEdit(("changes placeholders", as_written), DECISIVE if is_other_name else 0)
    if words[0] == words[1]:
        is_operator = OPERATORS.issuperset((before + " " + after).split())
        return LabelledEdit(("changes punctuation", as_written), DECISIVE if is_operator else SMALL)
    if before.strip().casefold() == after.strip().casefold():
        return LabelledEdit(("changes upper or lower case", as_written), SMALL)
    if all(word[0].isdigit() for side in words for word in side):
        return LabelledEdit(("changes a number", as_written), DECISIVE)
    is_cut = max(len(before), len(after)) > LONGEST_CODE
    return LabelledEdit(("rewords text", as_written), DECISIVE, checksum_of(f"{before} {after}") if is_cut else 0)


def string_edits(old: String, new: String) -> list[LabelledEdit]:
    """What has changed about a string apart from its text."""
    found = []
    if old.prefix and new.prefix and old.prefix != new.prefix:
        found.append(f"{replacement(old.prefix, new.prefix)} before a string")
    elif old.prefix != new.prefix:
        found.append(f"{'removes the' if old.prefix else 'adds'} {code(old.prefix or new.prefix)} before a string")
    if old.quote != new.quote:
        found.append(replacement(f"{old.quote}{GAP}{old.quote}", f"{new.quote}{GAP}{new.quote}"))
    return [LabelledEdit((label,)) for label in found]


def space_edit(old: str, new: str) -> LabelledEdit:
    """Names the edit between texts that differ only in white space."""
    if (breaks := new.strip().count("\n") - old.strip().count("\n")) != 0:
        return LabelledEdit(("breaks a line" if breaks > 0 else "joins lines",))
    if old.rstrip() == new.rstrip():
        return LabelledEdit((f"{'removes' if len(new) < len(old) else 'changes'} white space at the end of a line",))
    return LabelledEdit(("changes the spaces within a line",))


def indent_edit(old: str, new: str) -> LabelledEdit:
    if ("\t" in old) != ("\t" in new) and old and new:
        # A line that has changed its depth on the way then has another ratio than the rest.
        tabs, spaces = abs(old.count("\t") - new.count("\t")), abs(old.count(" ") - new.count(" "))
        width = f"{spaces / tabs:.3g} spaces"
        return LabelledEdit(
            (f"indents with {width} for each tab" if "\t" in old else f"indents with a tab for {width}",), SMALL
        )
    return LabelledEdit((f"indents a line {'more' if len(new) > len(old) else 'less'}",), DROPPED)


def lines_edit(verb: str, lines: Sequence[str], syntax: Syntax) -> LabelledEdit:
    """Names whole lines that come or go. `verb` is "adds" or "removes"."""
    if not (filled := [line.strip() for line in lines if line.strip()]):
        return LabelledEdit((f"{verb} blank lines",))
    text, first = "\n".join(filled), code(filled[0])
    is_cut = len(filled) > 1 or len(text) > LONGEST_CODE
    return _lines_edit(verb, filled, first, syntax)._replace(checksum=checksum_of(text) if is_cut else 0)


def _lines_edit(verb: str, lines: Sequence[str], first: str, syntax: Syntax) -> LabelledEdit:
    text = "\n".join(lines)
    tokens = tokens_of(text, syntax) if syntax != "prose" and len(text) < LONGEST_BLOCK else []
    if tokens and all(_is_whole_comment(token.strip(), syntax) for token in tokens):
        return LabelledEdit((f"{verb} a comment", f"{verb} the comment {code(text)}"))
    if len(tokens) == 1 and DOCSTRING.fullmatch(text):
        return LabelledEdit((f"{verb} a docstring",))
    if tokens and _is_one_import(lines):
        return LabelledEdit((f"{verb} an import", f"{verb} {'the import' if lines[1:] else 'a line'} {code(text)}"))
    if len(lines) > 1:
        return LabelledEdit((f"{verb} several lines", f"{verb} several lines, the first being {first}"))
    if syntax == "prose":
        return LabelledEdit((f"{verb} a line of text", f"{verb} a line {first}"), DROPPED)
    form = form_of(tokens[:LONGEST_CODE], syntax)
    forms = [f"{verb} a line of the form {code(form)}"] if form.strip(GAP) else []
    return LabelledEdit((f"{verb} a line", *forms, f"{verb} a line {first}"), DROPPED)


def _is_whole_comment(token: str, syntax: Syntax) -> bool:
    """A block comment that is left open does not count, since it takes in the code after it."""
    return is_comment(token, syntax) and (not token.startswith("/*") or token.endswith("*/"))


def _is_one_import(lines: Sequence[str]) -> bool:
    return bool(IMPORT.match(lines[0])) and all(
        line.partition("#")[0].rstrip().endswith(tuple("({,\\")) or following.startswith((")", "}"))
        for line, following in pairwise(lines)
    )


def _commenting(old: str, new: str, syntax: Syntax) -> LabelledEdit | None:
    for verb, active, inactive in (("comments out", old, new), ("uncomments", new, old)):
        is_code = active.strip() and not is_comment(active.strip(), syntax)
        if is_code and is_comment(inactive.strip(), syntax) and "".join(active.split()) in "".join(inactive.split()):
            return LabelledEdit((f"{verb} code", f"{verb} {code(active)}"), DECISIVE)
    return None


def _outlined(removed: list[str], added: list[str], labels: list[str], *, is_one_place: bool) -> LabelledEdit:
    old, new = (set(WORDS.findall(" ".join(side))) for side in (removed, added))
    changed = removed + added
    if old - new - KEYWORDS and new - old - KEYWORDS and "for" not in old:
        return LabelledEdit((REPLACES_CODE, *labels), DECISIVE)
    if not is_one_place or len(changed) > MOST_WORDS or PUNCTUATION.issuperset(changed) or old & new:
        return LabelledEdit((REWRITES, *labels))
    if removed and added:
        return LabelledEdit((REPLACES_CODE, *labels), SMALL)
    if "," in (changed[0], changed[-1]):
        where = FROM_A_LIST if removed else TO_A_LIST
        labels = [re.sub(r"(?<=`), ?|,(?=`$)", "", label, count=1) + where for label in labels]
    is_argument = "," in changed and "self" not in changed
    return LabelledEdit(
        (f"{'removes' if removed else 'adds'} a little code", *labels), DROPPED if is_argument else SMALL
    )


def _reordering(old: Sequence[str], new: Sequence[str]) -> LabelledEdit:
    before, after = "".join(old).strip(), "".join(new).strip()
    one, two = ([token.strip() for token in side if token.strip() != "not"] for side in (old, new))
    if one == two:
        # Only `not a in b` and `not a is b` keep their sense when the `not` moves.
        if {"and", "or"}.isdisjoint(one):
            return LabelledEdit(("moves `not`",))
        return LabelledEdit((REORDERS, replacement(before, after)), DECISIVE)
    if "\n" in before + after or not (is_balanced(before) and is_balanced(after)):
        return LabelledEdit((REARRANGES,))
    if "," not in one and {"==", "!=", "===", "!=="}.intersection(one):
        return LabelledEdit(("swaps the sides of a test for equality",))
    return LabelledEdit((REORDERS, replacement(before, after)), DECISIVE)


def with_owner(edit: LabelledEdit, old: Sequence[str], start: int) -> LabelledEdit:
    """Names what the edit hangs from, since `log.warn` and `catalog.warn` are different things."""
    lead = [token.strip() for token in old[max(0, start - 2) : start]]
    if len(lead) == 2 and lead[1] == "." and is_word(lead[0]):
        owner = "".join(lead)
    elif lead and "." in old[start : start + 1] and is_word(lead[-1]):
        owner = lead[-1]
    else:
        return edit
    return edit._replace(labels=(*edit.labels, edit.labels[-1] + AFTER + code(owner)))
