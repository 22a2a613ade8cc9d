"""Collects what is wrong with a recipe, so that one message lists it all."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from orchestrator.core.errors import InputError

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""
Found = Iterator[tuple[Place, str]]
"""What a rule yields: each value at fault, with what is wrong with it."""

MOST_SHOWN = 20


class Problems:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[Place, int] = {}
        self._found: list[tuple[int, str]] = []
        self._places: set[Place] = set()

    def at_line(self, line: int, message: str) -> None:
        self._found.append((line, message))

    def at(self, place: Place, message: str, line: int | None = None) -> None:
        self._places.add(place)
        self.at_line(line or self.line_of(place), f"{dotted(place)}: {message}" if place else message)

    def excuse(self, place: Place) -> None:
        """Counts a value as reported, because another message explains it."""
        self._places.add(place)

    def line_of(self, place: Place) -> int:
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)

    def covers(self, place: Place) -> bool:
        """Whether this value, or one that holds it, was already reported."""
        return any(place[:length] in self._places for length in range(1, len(place) + 1))

    def touches(self, key: str) -> bool:
        """Whether anything under a top-level key was reported."""
        return any(place[:1] == (key,) for place in self._places)

    def __bool__(self) -> bool:
        return bool(self._found)

    def error(self) -> InputError:
        found = sorted(dict.fromkeys(self._found), key=lambda problem: problem[0])
        lines = [f"{self.name}:{line}: {message}" for line, message in found[:MOST_SHOWN]]
        if len(found) > MOST_SHOWN:
            lines.append(f"... and {len(found) - MOST_SHOWN} more")
        return InputError("\n".join(lines))


def dotted(place: Place) -> str:
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")


def near_match(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold()[:100], by_folded, n=1, cutoff=0.7)
    return by_folded[close[0]] if close else None


def choices(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = list(known)
    if close := near_match(word, names):
        return f"Did you mean '{close}'?"
    return f"Choose from: {', '.join(names[:40])}." if names else "There are none."
