r"""Refuses the control characters that come of a lost backslash: in JSON, `\frac` is a form feed and `rac`."""

import re
from collections.abc import Iterator

from orchestrator.core.errors import ItemError

# Tabs and line ends are ordinary text. A carriage return is one only before a line feed.
CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
# Where a file has such a character of its own, only what follows can tell. These are the tails of TeX's commands.
COMMAND_TAIL = re.compile(
    r"\t(?:ext(?:bf|it|tt|rm|sc|sf|color|superscript)?|frac|itle|hanks)(?=\{)"
    r"|\t(?:imes|heta|ilde|riangle|herefore|extwidth|extstyle|ableofcontents)(?![A-Za-z])"
    r"|\n(?:ewcommand|ewline|ewpage|ewtheorem|oindent|onumber)(?![A-Za-z])"
    r"|\f(?:rac|orall|ootnote)(?![A-Za-z])"
    r"|\r(?:ight|ightarrow|angle|ho|ef)(?![A-Za-z])"
)
# These tails are words too, so they count only inside a formula.
TAIL_IN_FORMULA = re.compile(r"\$[^$\n\t]*(\t(?:o|au|an|op|ext)|\n(?:eq|abla|otin))(?![A-Za-z])[^$\n\t]*\$")
ESCAPES = {"\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
SHOWN_AFTER = 12


def refuse_stray_characters(text: str, *given: str) -> None:
    """Raises ItemError for such a character, unless it also stands in a text that the model was `given`."""
    if (start := next(_strays(text, given), None)) is None:
        return
    escape = ESCAPES.get(text[start], f"\\u{ord(text[start]):04x}")
    meant = escape + re.split(r"[\s\x00-\x1f\x7f-\x9f]", text[start + 1 : start + SHOWN_AFTER])[0]
    raise ItemError(
        f"the answer adds the control character U+{ord(text[start]):04X} where it says {meant}; "
        f"to write a backslash, double it, as in \\{meant}"
    )


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from strings_in([*value, *value.values()])
    elif isinstance(value, list):
        for each in value:
            yield from strings_in(each)


def _strays(text: str, given: tuple[str, ...]) -> Iterator[int]:
    for character in dict.fromkeys(CONTROL.findall(text)):
        if not any(character in each for each in given):
            yield next(found.start() for found in CONTROL.finditer(text) if found[0] == character)
    tails = {found[0]: found.start() for found in COMMAND_TAIL.finditer(text)}
    tails |= {found[1]: found.start(1) for found in TAIL_IN_FORMULA.finditer(text)}
    for tail, start in tails.items():
        # A word that was there before may well be given a tab or a line of its own.
        word = re.compile(rf"\b{tail[1:]}(?![A-Za-z])")
        if not any(word.search(each) for each in given):
            yield start
