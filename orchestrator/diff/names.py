"""Says in words what an edit does, first roughly and then exactly."""

import re
from collections.abc import Sequence

from orchestrator.core.hunks import Hunk
from orchestrator.diff.labels import DECISIVE, DROPPED, GAP, LONGEST_CODE, SMALL, Edit, code, replacement
from orchestrator.diff.outlines import form_of, outlines
from orchestrator.diff.rewrites import REARRANGES, REWRITES, rewrite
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
    string_in,
    tokens_of,
)

AFTER = " after "
MOST_WORDS = 8
# What can turn a condition or a sum into another, if it comes, goes or changes on its own.
OPERATORS = frozenset(
    """== != === !== < <= > >= + - * / // % ** += -= *= /= & | ^ ~ ! && || ?? ++ -- not and or is in
    True False None true false null break continue return raise throw yield await""".split()  # noqa: SIM905
)
IMPORT = re.compile(r"\s*(import|from \S+ import|use|using|#include)\b")


def code_edit(old: Sequence[str], new: Sequence[str], group: Sequence[Hunk], syntax: Syntax) -> Edit:
    """`group` holds the hunks of one edit among these tokens."""
    removed = [token.strip() for hunk in group for token in old[hunk.start : hunk.end]]
    added = [token.strip() for hunk in group for token in new[hunk.new_start : hunk.new_end]]
    whole = Hunk(group[0].start, group[-1].end, group[0].new_start, group[-1].new_end)
    before, after = "".join(old[whole.start : whole.end]), "".join(new[whole.new_start : whole.new_end])
    as_written, changed = replacement(before, after), removed + added
    if sorted(removed) == sorted(added):
        return _reordering(old[whole.start : whole.end], new[whole.new_start : whole.new_end])
    if all(is_comment(token, syntax) for token in changed):
        return lines_edit("removes" if len(removed) > len(added) else "adds", max(removed, added, key=len), syntax)
    if len(group) == 1 and len(changed) <= 3 and OPERATORS.issuperset(changed):
        return Edit((as_written,), DECISIVE)
    if len(removed) == len(added) == 1 and all(map(is_word, changed)):
        if all(token[0].isdigit() for token in changed):
            return Edit(("changes a number", as_written), DECISIVE)
        edit = Edit(("replaces one word with another", as_written), DECISIVE)
    elif labels := outlines(old, new, group, syntax):
        edit = _outlined(removed, added, labels, is_one_place=len(group) == 1)
    else:
        return rewrite(removed, added, syntax)
    owner = _owner(old, whole.start)
    return edit._replace(labels=(*edit.labels, edit.labels[-1] + owner)) if owner else edit


def text_edit(old: Sequence[str], new: Sequence[str]) -> Edit:
    if max(len(old), len(new)) > MOST_WORDS:
        return Edit(("rewords text",))
    before, after = "".join(old), "".join(new)
    if len({re.sub(rf"{FIELD}|{PLACEHOLDER}|[\s{{}}]", "", text) for text in (before, after)}) == 1:
        return Edit(("changes placeholders", replacement(before, after)))
    as_written, words = replacement(before, after), [WORDS.findall(text.replace("_", " ")) for text in (before, after)]
    if words[0] == words[1]:
        is_operator = OPERATORS.issuperset((before + " " + after).split())
        return Edit(("changes punctuation", as_written), DECISIVE if is_operator else SMALL)
    if before.strip().casefold() == after.strip().casefold():
        return Edit(("changes upper or lower case", as_written), SMALL)
    if all(word[0].isdigit() for side in words for word in side):
        return Edit(("changes a number", as_written), DECISIVE)
    return Edit(("rewords text", as_written), DECISIVE)


def string_edits(old: String, new: String) -> list[Edit]:
    """What has changed about a string apart from its text."""
    found = []
    if old.prefix and new.prefix and old.prefix != new.prefix:
        found.append(f"{replacement(old.prefix, new.prefix)} before a string")
    elif old.prefix != new.prefix:
        found.append(f"{'removes the' if old.prefix else 'adds'} {code(old.prefix or new.prefix)} before a string")
    if old.quote != new.quote:
        found.append(replacement(f"{old.quote}{GAP}{old.quote}", f"{new.quote}{GAP}{new.quote}"))
    return [Edit((label,)) for label in found]


def space_edit(old: str, new: str) -> Edit:
    """For texts that differ only in white space."""
    if (breaks := new.strip().count("\n") - old.strip().count("\n")) != 0:
        return Edit(("breaks a line" if breaks > 0 else "joins lines",))
    if old.rstrip() == new.rstrip():
        return Edit((f"{'removes' if len(new) < len(old) else 'changes'} white space at the end of a line",))
    return Edit(("changes the spaces within a line",))


def indent_edit(old: str, new: str) -> Edit:
    if ("\t" in old) != ("\t" in new) and old and new:
        return Edit((f"indents with {'spaces instead of tabs' if chr(9) in old else 'tabs instead of spaces'}",))
    return Edit((f"indents a line {'more' if len(new) > len(old) else 'less'}",), DROPPED)


def lines_edit(verb: str, lines: Sequence[str], syntax: Syntax) -> Edit:
    """For whole lines that come or go."""
    if not (filled := [line.strip() for line in lines if line.strip()]):
        return Edit((f"{verb} blank lines",))
    first = tokens_of(filled[0][: 10 * LONGEST_CODE], syntax)
    if all(is_comment(line, syntax) for line in filled):
        return Edit((f"{verb} a comment", f"{verb} the comment {code(filled[0])}"))
    if syntax != "prose" and (string := string_in(first[0])) and len(string.quote) == 3:
        return Edit((f"{verb} a docstring",))
    if syntax != "prose" and IMPORT.match(filled[0]) and (len(filled) == 1 or filled[0].endswith(tuple("({,\\"))):
        return Edit(
            (f"{verb} an import", f"{verb} {'the import' if filled[1:] else 'a line'} {code(' '.join(filled))}")
        )
    if len(filled) > 1:
        return Edit((f"{verb} several lines", f"{verb} several lines, the first being {code(filled[0])}"))
    exact = f"{verb} a line {code(filled[0])}"
    if syntax == "prose":
        return Edit((f"{verb} a line of text", exact), DROPPED)
    form = form_of(first, syntax)
    return Edit((f"{verb} a line", f"{verb} a line of the form {code(form)}", exact), DROPPED)


def _outlined(removed: list[str], added: list[str], labels: list[str], *, is_one_place: bool) -> Edit:
    old, new = (set(WORDS.findall(" ".join(side))) for side in (removed, added))
    changed = removed + added
    if old - new - KEYWORDS and new - old - KEYWORDS and "for" not in old:
        return Edit(("replaces a little code", *labels), DECISIVE)
    if not is_one_place or len(changed) > MOST_WORDS or PUNCTUATION.issuperset(changed) or old & new:
        return Edit((REWRITES, *labels))
    if removed and added:
        return Edit(("replaces a little code", *labels), SMALL)
    is_argument = "," in changed and "self" not in changed
    return Edit((f"{'removes' if removed else 'adds'} a little code", *labels), DROPPED if is_argument else SMALL)


def _reordering(old: Sequence[str], new: Sequence[str]) -> Edit:
    before, after = "".join(old).strip(), "".join(new).strip()
    one, two = ([token.strip() for token in side if token.strip() != "not"] for side in (old, new))
    if one == two:
        return Edit(("moves `not`",))
    if "\n" in before + after or not (is_balanced(before) and is_balanced(after)):
        return Edit((REARRANGES,))
    if "," not in one and {"==", "!=", "===", "!=="}.intersection(one):
        return Edit(("swaps the sides of a test for equality",))
    return Edit(("changes the order within a line", replacement(before, after)), DECISIVE)


def _owner(old: Sequence[str], start: int) -> str:
    """Names what the edit hangs from, since `log.warn` and `catalog.warn` are different things."""
    lead = [token.strip() for token in old[max(0, start - 2) : start]]
    if len(lead) == 2 and lead[1] == "." and is_word(lead[0]):
        return AFTER + code("".join(lead))
    return AFTER + code(lead[-1]) if lead and "." in old[start : start + 1] and is_word(lead[-1]) else ""
