"""Says in words what an edit does, first roughly and then exactly."""

import re
from collections.abc import Callable, Container, Sequence
from itertools import zip_longest
from typing import NamedTuple

from orchestrator.core.hunks import Hunk
from orchestrator.diff.labels import GAP, LONGEST_CODE, code, replacement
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

SMALL, DECISIVE = 1, 2
AFTER = " after "
MOST_WORDS, MOST_GAPS, MOST_TERMS = 8, 2, 7
REWRITES, REARRANGES = "rewrites code", "rearranges code"
SELF = ("self", "this", "cls")
F_STRING, TEMPLATE = "an f-string", "a template string"
# What can turn a condition or a sum into another, if it comes, goes or changes on its own.
OPERATORS = frozenset(
    """== != === !== < <= > >= + - * / // % ** += -= *= /= & | ^ ~ ! && || ?? ++ -- not and or is in
    True False None true false null break continue return raise throw yield await""".split()  # noqa: SIM905
)
IMPORT = re.compile(r"\s*(import|from \S+ import|use|using|#include)\b")
GAPS = re.compile(rf"{GAP}(?:\s*[.,]?\s*{GAP}|\({GAP}?\)|\[{GAP}?\])+")


class Edit(NamedTuple):
    labels: tuple[str, ...]
    """From the roughest to the most exact."""
    subtlety: int = 0
    """How easily it is missed while it changes what code does: 0, SMALL or DECISIVE."""

    def placed(self, where: str) -> "Edit":
        return Edit(tuple(label + where for label in self.labels), 0 if "comment" in where else self.subtlety)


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
    elif outlines := _outlines(old, new, _with_call(old, group), syntax):
        is_small = len(group) == 1 and len(changed) <= MOST_WORDS and not PUNCTUATION.issuperset(changed)
        is_subtle = is_small and set(WORDS.findall(before)).isdisjoint(WORDS.findall(after))
        verb = "replaces" if removed and added else "removes" if removed else "adds"
        edit = Edit((f"{verb} a little code" if is_subtle else REWRITES, *outlines), SMALL * is_subtle)
    else:
        return _by_terms(removed, added, syntax)
    owner = _owner(old, whole.start)
    return edit._replace(labels=(*edit.labels, edit.labels[-1] + owner)) if owner else edit


def text_edit(old: Sequence[str], new: Sequence[str]) -> Edit:
    if max(len(old), len(new)) > MOST_WORDS:
        return Edit(("rewords text",))
    before, after = "".join(old), "".join(new)
    if not re.sub(rf"{PLACEHOLDER}|[\s{{}}]", "", before + after):
        return Edit(("changes placeholders", replacement(before, after)))
    return Edit(("rewords text", replacement(before, after)), DECISIVE)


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
    return Edit((f"indents a line {'more' if len(new) > len(old) else 'less'}",), DECISIVE)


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
        return Edit((f"{verb} a line of text", exact), DECISIVE)
    form = _form(first, syntax)
    return Edit((f"{verb} a line", f"{verb} a line of the form {code(form)}", exact), DECISIVE)


def _reordering(old: Sequence[str], new: Sequence[str]) -> Edit:
    before, after = "".join(old).strip(), "".join(new).strip()
    one, two = ([token.strip() for token in side if token.strip() != "not"] for side in (old, new))
    if one == two:
        return Edit(("moves `not`",))
    if "\n" in before + after or not is_balanced(before):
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


def _with_call(old: Sequence[str], group: Sequence[Hunk]) -> Sequence[Hunk]:
    """An edit that empties or fills a call's brackets is named with that call."""
    start, end, new_start, new_end = group[0]
    is_enclosed = start >= 2 and old[start - 1] == "(" and ")" in old[end : end + 1] and is_word(old[start - 2].strip())
    if len(group) == 1 and is_enclosed and new_start >= 2 and (start == end or new_start == new_end):
        return [Hunk(start - 2, end + 1, new_start - 2, new_end + 1)]
    return group


def _outlines(old: Sequence[str], new: Sequence[str], group: Sequence[Hunk], syntax: Syntax) -> list[str]:
    """The edit's form, and then the edit less what it only carries over. Empty if that would be hard to read."""
    removed = _with_gaps(old, [(hunk.start, hunk.end) for hunk in group])
    added = _with_gaps(new, [(hunk.new_start, hunk.new_end) for hunk in group])
    in_old, in_new = {token.strip() for token in removed}, {token.strip() for token in added}
    wholes = old[group[0].start : group[-1].end], new[group[0].new_start : group[-1].new_end]
    if any(":\n" in re.sub(r"\s*#.*", "", "".join(whole)) for whole in wholes):
        return []
    if any(map(string_in, in_old - in_new)) and any(map(string_in, in_new - in_old)):
        return []
    call = removed[0].strip() if removed[1:2] == added[1:2] == ["("] else ""
    exact = _outline(removed, in_new - {call}, syntax), _outline(added, in_old - {call}, syntax)
    if exact[0] == exact[1] or not all(map(_is_readable, exact)):
        return []
    form = _form(removed, syntax), _form(added, syntax)
    if not "".join(form).strip(f"{GAP} ,.") or form[0] == form[1]:
        return [replacement(*exact)]
    return list(dict.fromkeys([replacement(*form), replacement(*exact)]))


def _is_readable(outline: str) -> bool:
    is_whole = is_balanced(outline) and not outline.startswith((":", ")", "]", "}", f"{GAP}:"))
    is_whole = is_whole and not re.search(rf"\w{GAP}|{GAP}\w", outline)
    return is_whole and len(outline) <= LONGEST_CODE and outline.count(GAP) <= MOST_GAPS and outline != GAP


def _with_gaps(tokens: Sequence[str], spans: Sequence[tuple[int, int]]) -> list[str]:
    found, position = list[str](), spans[0][0]
    for start, end in spans:
        if between := tokens[position:start]:
            found.append("." if list(between) == ["."] else " " * between[0][0].isspace() + GAP)
        found += tokens[start:end]
        position = end
    return found


def _outline(tokens: Sequence[str], other: Container[str], syntax: Syntax) -> str:
    """A gap stands for each name or string that the `other` side has too."""
    return _closed_up(tokens, lambda token: GAP if token in other and _is_value(token, syntax) else token)


def _form(tokens: Sequence[str], syntax: Syntax) -> str:
    """A gap stands for each name and string, except a function that is called at the start."""
    call = tokens[0].strip() if list(tokens[1:2]) == ["("] else ""

    def shown(token: str) -> str:
        return f'"{GAP}"' if string_in(token) else GAP if token != call and _is_value(token, syntax) else token

    return _closed_up(tokens, shown)


def _is_value(token: str, syntax: Syntax) -> bool:
    return (is_word(token) and token not in KEYWORDS) or bool(string_in(token)) or is_comment(token, syntax)


def _closed_up(tokens: Sequence[str], shown: Callable[[str], str]) -> str:
    text = "".join(" " * token[0].isspace() + shown(token.strip()) for token in tokens)
    while (shorter := GAPS.sub(GAP, text)) != text:
        text = shorter
    return re.sub(r"(?<=[(\[{]) |,? (?=[)\]}])", "", text).strip()


def _by_terms(removed: Sequence[str], added: Sequence[str], syntax: Syntax) -> Edit:
    """Names a rewrite by the keywords, operators and functions that only one side has."""
    old, new = _terms(removed, syntax), _terms(added, syntax)
    in_old, in_new = (set(WORDS.findall(" ".join(side))) for side in (removed, added))
    gone = [term for term in old if term not in new and term not in in_new]
    come = [term for term in new if term not in old and term not in in_old]
    labels = [REWRITES, _exchange([term for term in gone if old[term]], [term for term in come if new[term]])]
    # A name, a number or a word of a string that a rewrite brings in from nowhere is what a reader would miss.
    is_subtle = any(not new[term] for term in come) and len(gone) + len(come) <= MOST_WORDS // 2
    return Edit(tuple(dict.fromkeys([*labels, *[_exchange(gone, come)] * is_subtle])), DECISIVE * is_subtle)


def _exchange(gone: Sequence[str], come: Sequence[str]) -> str:
    if len(gone) + len(come) > MOST_TERMS:
        return REWRITES
    if gone and come:
        return f"replaces {_listed(gone)} with {_listed(come)}"
    return f"{REWRITES} {'without' if gone else 'with'} {_listed([*gone, *come])}" if gone or come else REARRANGES


def _terms(tokens: Sequence[str], syntax: Syntax) -> dict[str, bool]:
    """The words and operators, with those inside strings, and whether each is more than a plain name."""
    terms: dict[str, bool] = {}
    for token, following in zip_longest(tokens, tokens[1:]):
        if string := string_in(token):
            is_filled = "f" in string.prefix.lower() or string.quote == "`"
            if is_filled:
                terms[TEMPLATE if string.quote == "`" else F_STRING] = True
            fields = " ".join(re.findall(r"\{([^{}]*?)(?:![rsa])?(?::[^{}\]]*)?\}", string.body)) if is_filled else ""
            inner = _terms([each.strip() for each in tokens_of(fields, syntax)], syntax)
            words = WORDS.findall(re.sub(rf"\$|{FIELD}|{PLACEHOLDER}", " ", string.body))
            terms = dict.fromkeys(words, False) | inner | terms
        elif token not in PUNCTUATION and token not in ".=\\" and not is_comment(token, syntax):
            terms[token] = (
                terms.get(token, False) or following == "(" or not (_is_value(token, syntax) or token in SELF)
            )
    return terms


def _listed(terms: Sequence[str]) -> str:
    named = [term if term in (F_STRING, TEMPLATE) else code(term) for term in sorted(terms)]
    return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))
