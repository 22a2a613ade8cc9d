"""Splits code and prose into whole words, operators, strings and comments. It is a guess that serves most languages."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from functools import cache
from typing import Literal, NamedTuple

from orchestrator.core.hunks import between_equal_ends

Syntax = Literal["prose", "hash", "slash"]
"""The two kinds of code are named after the mark that starts their comments."""

PROSE_FILES = (".md", ".mdx", ".rst", ".txt", ".html", ".adoc", ".csv", ".tsv", ".tex", ".xml")
SLASH_FILES = re.compile(r"\.([cm]?[jt]sx?|vue|c|cc|[ch]pp|h|cs|java|kt|scala|go|rs|swift|dart|php|s?css|json5?)$")
# Unlike \w, this keeps a letter's accents and vowel signs in its word.
WORD = r"[^\s!-/:-@\[-^`{-~«»\u2010-\u2027\u3001-\u3011\uff01-\uff0f]+"
APOSTROPHE = r"(?:['\u2019](?:[stdm]|re|ve|ll)\b(?!'))?"
NUMBER = r"\d+(?:\.\d+)+\w*"
# These scripts have no spaces between words, so in prose each sign is a token.
IDEOGRAPHS = "\u3041-\u30ff\u3400-\u9fff"
OPERATOR = r"[=!]==|\*\*=?|//=?|<<=?|>>>?=?|[-+*/%&|^<>=!:]=|&&|\|\||->|=>|<>|::|\+\+|--|\?\?|\.\.\."
TRIPLE_QUOTED = r'"""(?s:.*?)(?:"""|\Z)|' + r"'{3}(?s:.*?)'{3}"
# An escaped quote opens nothing. Otherwise a line of them would be searched to its end once for each.
QUOTED = TRIPLE_QUOTED + r"""|(?<!\\)(?:"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|`(?:\\.|[^`\\]){,2000}+`)"""
PERCENT_FIELD = r"%(?:\(\w+\))?[-#0-9.]*[A-Za-z]"
PLACEHOLDER = r"\{\w*(?:[!:][^\s{}]*)?\}|" + PERCENT_FIELD
REGEX = r"(?:(?<=[(,=:])|(?<=[(,=:] ))/(?![*/ ])(?:\\.|\[(?:\\.|[^]\\\n]){,100}+\]|[^/\\\n]){1,300}+/"
# A regular expression is no comment, but it may hold what looks like the start of one.
COMMENTS = {"hash": r"(?<![\w/{$])#.*", "slash": rf"{REGEX}|(?<!:)//.*|/\*(?s:.*?)(?:\*/|\Z)"}
CLOSING_MARKS = {'"""': '"""', "'''": "'''", "`": "`", "/*": "*/"}
STRING = re.compile(r"""([A-Za-z]{,2})("{3}|'{3}|["'`])(.*?)(?:\2)?""", re.DOTALL)
FIELD = r"\{[^{}]*\}"
WORDS = re.compile(WORD)
OPENING, CLOSING = frozenset("([{"), frozenset(")]}")
COMPARISONS = frozenset(["==", "!=", "===", "!==", "<", "<=", ">", ">="])
PUNCTUATION = frozenset("()[]{},:;")
# The words that give a statement its form in the usual languages. Any other word is a name.
KEYWORDS = frozenset(
    """and as assert async await break case catch class cls const continue def del elif else except export false False
    finally for from func function if import in is lambda let new nil None not null or pass raise require return self
    static super switch this throw true True try typeof undefined var void while with yield""".split()  # noqa: SIM905
)


class String(NamedTuple):
    prefix: str
    quote: str
    body: str

    @property
    def has_code(self) -> bool:
        """Whether it is an f-string or a template string."""
        return "f" in self.prefix.lower() or self.quote == "`"


def syntax_of(path: str) -> Syntax:
    return "prose" if path.lower().endswith(PROSE_FILES) else "slash" if SLASH_FILES.search(path) else "hash"


def tokens_of(text: str, syntax: Syntax) -> list[str]:
    """Each token includes the white space ahead of it."""
    return _token(syntax).findall(text.rstrip())


def string_in(token: str) -> String | None:
    found = STRING.fullmatch(token) if len(token) > 1 and not token.isalnum() else None
    return String(*found.groups()) if found else None


def is_comment(token: str, syntax: Syntax) -> bool:
    return token.startswith(("#",) if syntax == "hash" else ("//", "/*")) and syntax != "prose"


def is_word(token: str) -> bool:
    return token[:1].isdigit() or WORDS.fullmatch(token.replace("$", "_")) is not None


def is_value(token: str, syntax: Syntax) -> bool:
    """Whether it is a name, a number, a string or a comment, and so not a part of the code's form."""
    return (is_word(token) and token not in KEYWORDS) or bool(string_in(token)) or is_comment(token, syntax)


def is_balanced(text: str) -> bool:
    opened = []
    for mark in re.findall(r"[][(){}]", text):
        if mark in OPENING:
            opened.append(mark)
        elif not opened or opened.pop() + mark not in ("()", "[]", "{}"):
            return False
    return not opened


def lost_and_gained(old: str, new: str, ignored: Set[str]) -> tuple[set[str], set[str]]:
    """The words of which `new` has fewer, and those of which it has more."""
    removed, added = (WORDS.findall(re.sub(r"%[-#0-9.]*[A-Za-z]", " ", text)) for text in (old, new))
    start, end, _, new_end = between_equal_ends(removed, added)
    counts = Counter(removed[start:end])
    counts.subtract(added[start:new_end])
    changed = counts.keys() - ignored
    return {word for word in changed if counts[word] > 0}, {word for word in changed if counts[word] < 0}


def open_marks(text: str, offsets: Iterable[int], syntax: Syntax) -> Iterator[str]:
    """For each of these rising offsets, what opened the string or comment that it is in, or an empty text."""
    is_possible = syntax != "prose" and any(mark in text for mark in CLOSING_MARKS)
    spans = _spans(syntax).finditer(text) if is_possible else iter(())
    span = next(spans, None)
    for offset in offsets:
        while span and span.end() <= offset:
            span = next(spans, None)
        is_inside = span and span.start() < offset
        yield next(filter(span[0].startswith, CLOSING_MARKS), "") if span and is_inside else ""


@cache
def _spans(syntax: Syntax) -> re.Pattern[str]:
    return re.compile(f"{QUOTED}|{COMMENTS[syntax]}")


@cache
def _token(syntax: Syntax) -> re.Pattern[str]:
    if syntax == "prose":
        word = WORD.replace("]+", f"{IDEOGRAPHS}]+")
        rules = "`+|#+|={4,}|-{3,}|~{3,}"
        return re.compile(
            rf"\s*(?:{PLACEHOLDER}|\\[nrt](?![a-z])|{NUMBER}|\\?{word}{APOSTROPHE}|{rules}|{OPERATOR}|\S)"
        )
    return re.compile(rf"\s*(?:[bBfFrRuU]{{,2}}(?:{QUOTED})|{COMMENTS[syntax]}|{NUMBER}|(?:{WORD}|\$)+|{OPERATOR}|\S)")
