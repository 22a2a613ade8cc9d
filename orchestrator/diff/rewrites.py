"""Names an edit that is too tangled to show as code, by the words that only one of its sides has."""

import re
from collections.abc import Sequence

from orchestrator.diff.labels import DECISIVE, DROPPED, SMALL, LabelledEdit, code
from orchestrator.diff.tokens import (
    COMPARISONS,
    FIELD,
    KEYWORDS,
    PLACEHOLDER,
    PUNCTUATION,
    WORDS,
    Syntax,
    is_comment,
    is_value,
    is_word,
    string_in,
    tokens_of,
)

REWRITES, REARRANGES = "rewrites code", "rearranges code"
F_STRING, TEMPLATE = "an f-string", "a template string"
MOST_TERMS = 7
# Code with one of these makes up names of its own, which a rewrite may do without.
BINDING = frozenset(["for", "lambda", "=", "import", "elif"])
SELF = ("self", "this", "cls")
NO_NAMES = KEYWORDS | {"format", F_STRING, TEMPLATE}
NO_TERMS = PUNCTUATION | {".", "=", "\\", "$", "`", '"', "'"}


def rewrite(removed: Sequence[str], added: Sequence[str], syntax: Syntax) -> LabelledEdit:
    """Names a rewrite by the keywords, operators and functions that only one side has."""
    old, new = _terms(removed, syntax), _terms(added, syntax)
    in_old, in_new = (set(re.findall(r"\w+", " ".join(side))) for side in (removed, added))
    # The key of a placeholder is no word of the text.
    in_new.update(re.findall(r"(?:%\(|\{)(\w+)[)}!:]", " ".join(removed)))
    gone = [term for term in old if term not in new and term not in in_new]
    come = [term for term in new if term not in old and term not in in_old]
    labels = [REWRITES, _exchange([term for term in gone if old[term]], [term for term in come if new[term]])]
    # A name, a number or a word of a string that comes from nowhere, or goes there, is what a reader would miss.
    is_lost = "not" in gone or (BINDING.isdisjoint(removed) and any(not old[term] for term in gone))
    is_new = any(not new[term] for term in come)
    is_swap = all(any(map(_is_meaningful, side)) for side in (gone, come))
    if len(gone) + len(come) > MOST_TERMS or not (is_lost or is_new or is_swap):
        return LabelledEdit(tuple(dict.fromkeys(labels)))
    if "for" in removed:
        subtlety = SMALL  # A rewritten loop often loses or gains a name.
    elif is_swap:
        subtlety = DECISIVE
    else:
        subtlety = DROPPED if is_new or "not" in gone else SMALL
    return LabelledEdit(tuple(dict.fromkeys([*labels, _exchange(gone, come)])), subtlety)


def _is_meaningful(term: str) -> bool:
    return term in COMPARISONS or (is_word(term) and term not in NO_NAMES)


def _exchange(gone: Sequence[str], come: Sequence[str]) -> str:
    if len(gone) + len(come) > MOST_TERMS:
        return REWRITES
    if gone and come:
        return f"replaces {_listed(gone)} with {_listed(come)}"
    return f"{REWRITES} {'without' if gone else 'with'} {_listed([*gone, *come])}" if gone or come else REARRANGES


def _terms(tokens: Sequence[str], syntax: Syntax) -> dict[str, bool]:
    """The words and operators, with those inside strings, and whether each is more than a plain value."""
    terms: dict[str, bool] = {}
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        if string := string_in(token):
            if string.has_code:
                fields = " ".join(re.findall(r"\{([^{}]*?)(?:![rsa])?(?::[^{}\]]*)?\}", string.body))
                terms = _terms([each.strip() for each in tokens_of(fields, syntax)], syntax) | terms
                terms[TEMPLATE if string.quote == "`" else F_STRING] = True
            terms = (
                dict.fromkeys(WORDS.findall(re.sub(rf"\$|\\[nrt]|{FIELD}|{PLACEHOLDER}", " ", string.body)), False)
                | terms
            )
        elif token not in NO_TERMS and not is_comment(token, syntax):
            is_called = following == "("
            is_plain = (is_value(token, syntax) or token in SELF) and not is_called
            terms[token] = terms.get(token, False) or not is_plain
    return terms


def _listed(terms: Sequence[str]) -> str:
    named = [term if term in (F_STRING, TEMPLATE) else code(term) for term in sorted(terms)]
    return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))
