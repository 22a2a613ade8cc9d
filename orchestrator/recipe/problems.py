"""Collects what is wrong with a recipe, so that one message lists it all."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen

KeyPath = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""
Found = Iterator[tuple[KeyPath, str]]
"""What a rule yields: each value at fault, with what is wrong with it."""

MOST_SHOWN = 20


@frozen
class Problem:
    line: int
    place: KeyPath
    """It is empty if the problem is with a line and not with a value."""
    message: str


class RecipeError(InputError):
    """A refused recipe. The message lists the problems, and `problems` holds them as data."""

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)


class Problems:
    """The problems of a whole recipe, or of one of its steps."""

    def __init__(self, name: str, step: str = "") -> None:
        self.name = name
        self.step = step
        self.lines: dict[KeyPath, int] = {}
        self._found: list[Problem] = []
        self._places: set[KeyPath] = set()
        self._steps: list[Problems] = []

    def for_step(self, label: str) -> "Problems":
        """Makes the collector for a step. What it finds becomes part of this one's error."""
        self._steps.append(Problems(self.name, label))
        return self._steps[-1]

    def at_line(self, line: int, message: str) -> None:
        self._found.append(Problem(line, (), message))

    def at(self, place: KeyPath, message: str, line: int | None = None) -> None:
        self._places.add(place)
        self._found.append(Problem(line or self.line_of(place), place, message))

    def excuse(self, place: KeyPath) -> None:
        """Counts a value as reported, because another message explains it."""
        self._places.add(place)

    def line_of(self, place: KeyPath) -> int:
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)

    def covers(self, place: KeyPath) -> bool:
        """Says whether this value, or one that holds it, was already reported."""
        return any(place[:length] in self._places for length in range(1, len(place) + 1))

    def touches(self, key: str) -> bool:
        """Says whether anything under a top-level key was reported."""
        return any(place[:1] == (key,) for place in self._places)

    def __bool__(self) -> bool:
        return bool(self._found) or any(self._steps)

    def error(self) -> RecipeError:
        """A problem in a default shows in each step that inherits it, and is listed once."""
        steps: dict[Problem, list[str]] = {problem: [] for problem in self._found}
        in_defaults = {(problem.line, problem.place) for problem in self._found}
        for step in self._steps:
            for problem in dict.fromkeys(step._found):
                if (problem.line, problem.place) not in in_defaults:
                    steps.setdefault(problem, []).append(step.step)
        found = sorted(steps, key=lambda problem: problem.line)
        lines = [self._describe(problem, steps[problem]) for problem in found[:MOST_SHOWN]]
        if len(found) > MOST_SHOWN:
            lines.append(f"... and {len(found) - MOST_SHOWN} more")
        return RecipeError("\n".join(lines), found)

    def _describe(self, problem: Problem, steps: list[str]) -> str:
        parts = [f"{self.name}:{problem.line}"]
        if steps:
            parts.append(f"{'step' if len(steps) == 1 else 'steps'} {', '.join(steps)}")
        if problem.place:
            parts.append(dotted(problem.place))
        return ": ".join([*parts, problem.message])


def dotted(place: KeyPath) -> str:
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")


def near_match(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold()[:100], by_folded, n=1, cutoff=0.7)
    return by_folded[close[0]] if close else None


def choices(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known name, or else all of them."""
    names = list(known)
    if close := near_match(word, names):
        return f"Did you mean '{close}'?"
    return f"Choose from: {', '.join(names[:40])}." if names else "There are none."
