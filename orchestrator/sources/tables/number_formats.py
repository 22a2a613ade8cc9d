"""Shows a workbook's number as its number format does, such as 007 for 7 under `000`, but never rounds it."""

import re
from functools import lru_cache

from orchestrator.core.frozen import frozen

# A quoted text, an escaped character, padding, a colour or condition or currency, or any one character.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|.', re.DOTALL)
_DIGITS = re.compile(r"[#?,]*(?:(0[0,]*)?(?<!,)(?:\.(0*)[#?]*)?)")
_PLACEHOLDERS = frozenset("0#?,.")


@frozen
class _NumberStyle:
    whole_digits: int = 0
    decimals: int = 0
    factor: int = 1
    sign: str = ""


def number_text(value: float, number_format: str) -> str:
    sections = _sections(number_format)
    # A format's sections are for positive numbers, negative numbers and zero. The first stands in for the others.
    place = 1 if value < 0 else 2 if value == 0 else 0
    style = sections[place if place < len(sections) else 0]
    value *= style.factor
    # A spreadsheet holds 15 digits; more would show the noise of binary fractions.
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    if "e" not in text:
        whole, _, fraction = text.partition(".")
        fraction = fraction.ljust(style.decimals, "0")
        text = whole.zfill(style.whole_digits + whole.startswith("-")) + (f".{fraction}" if fraction else "")
    return text + style.sign


def is_for_numbers(number_format: str) -> bool:
    """Whether it has a place for a digit. The zeros that follow seconds are their decimals."""
    tokens = _TOKEN.findall(re.sub(r"(?i)(s\]?)[.,]0+", r"\1", number_format))
    return not {"0", "#", "?"}.isdisjoint(tokens[: tokens.index(";")] if ";" in tokens else tokens)


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[_NumberStyle]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token.startswith(("[<", "[>", "[=")):
            return [_NumberStyle()]
        if token == ";":
            sections.append([])
        # Padding, colours and locales show nothing. A currency, as in [$€-407], does.
        elif token[0] not in "_*[" or re.match(r"\[\$[^-]", token):
            sections[-1].append(token)
    return [_section(tokens) for tokens in sections]


def _section(tokens: list[str]) -> _NumberStyle:
    """What is not understood, such as a fraction or a comma that divides by a thousand, shows the stored number."""
    places = [place for place, token in enumerate(tokens) if token in _PLACEHOLDERS]
    if not places or not (digits := _DIGITS.fullmatch("".join(tokens[places[0] : places[-1] + 1]))):
        return _NumberStyle()
    around = tokens[: places[0]] + tokens[places[-1] + 1 :]
    words = re.sub(r'[-+()\s"\\]', "", "".join(around))
    whole_digits, decimals = (digits[1] or "").count("0"), len(digits[2] or "")
    # Only a bare % multiplies. One that is quoted or escaped is a label.
    if around.count("%") == 1 == words.count("%"):
        return _NumberStyle(whole_digits, decimals, 100, "%")
    return _NumberStyle(whole_digits, decimals, 1, words) if words in ("", "%") else _NumberStyle()
