"""A look over the pending items: a sample chosen for variety, and how much there is to do."""

import posixpath
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TypeVar

from orchestrator.core.excerpts import COMMENT, Outline
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.protocols import Source, load_all
from orchestrator.core.text import split_lines
from orchestrator.diff.occurrences import matches_in
from orchestrator.diff.patterns import Pattern, Patterns
from orchestrator.ledger.ledger import StepLedger
from orchestrator.planning.workload import Workload

T = TypeVar("T")

MOST_SURVEYED = 2_000
MOST_SHOWN = 5
HELD_BACK = 5
MOST_CANDIDATES = 48
TRIVIAL = "trivial"
HEAD_LINES, NEAR_LINES = 8, 2
MOST_PLACES = 4
_QUOTED_ON = re.compile(r"""[`'"].*""", re.DOTALL)
GAP = "[...]\n"


@frozen
class Survey:
    total: int
    shown: list[Input]
    """What the planner sees."""
    held_back: list[Input]
    """What its script is judged on."""
    matches: list[Pattern]
    """How `matching` occurs, rare first."""
    workload: Workload
    candidates: list[int]
    """Items that differ from one another, of which the first are `shown` and `held_back`."""


def survey(ledger: StepLedger, source: Source, most: int, also: Sequence[int] = ()) -> Survey:
    """The items with the numbers `also` count as pending."""
    total, pattern = ledger.items.tally().pending + len(also), ledger.recipe.items.pattern
    features: dict[int, set[str]] = {}
    matches, workload = Patterns(), Workload()
    attempts = {attempt.item.number: attempt for attempt in ledger.items.spread(most, sys.maxsize, also)}
    for given in _readable(source, attempts.values()):
        occurrences = list(matches_in(given.text or "", pattern, "found")) if pattern else []
        matches.add(given.item.number, given.item.name, occurrences)
        features[given.item.number] = _features(given) | {
            label for occurrence in occurrences for label in occurrence.labels
        }
        workload.add_item(ledger.recipe, given)
    shown = min(MOST_SHOWN, (len(features) + 1) // 2)
    # An empty `__init__.py` is unlike every other file, and shows nothing.
    telling = {number: found for number, found in features.items() if TRIVIAL not in found}
    is_checked = ledger.recipe.check and not ledger.recipe.output
    candidates = varied(
        telling if len(telling) >= shown else features, MOST_CANDIDATES if is_checked else shown + HELD_BACK
    )
    chosen = list(_readable(source, (attempts[number] for number in candidates[: shown + HELD_BACK])))
    workload = workload.times(total / max(1, len(attempts)))
    return Survey(total, chosen[:shown], chosen[shown:], matches.unusual_first(), workload, candidates)


def _readable(source: Source, attempts: Iterable[Attempt]) -> Iterable[Input]:
    return (given for attempt in attempts for given in load_all(source, [attempt])[0])


def varied(features: dict[int, set[str]], count: int) -> list[int]:
    """Picks the item with the most features not seen yet, again and again. A tie goes to the one farthest away."""
    left, seen, chosen = dict(features), set[str](), list[int]()
    while left and len(chosen) < count:
        best = max(left, key=lambda n: (len(left[n] - seen), min((abs(n - other) for other in chosen), default=-n)))
        seen |= left.pop(best)
        chosen.append(best)
    return chosen


def spaced(values: Sequence[T], count: int) -> list[T]:
    """Picks up to `count` values, evenly spaced from the first to the last."""
    if len(values) <= count:
        return list(values)
    return [values[step * (len(values) - 1) // max(1, count - 1)] for step in range(count)]


def _features(given: Input) -> set[str]:
    item = given.item
    found = {f"value {value}" for value in item.values.values()}
    if given.row is not None:
        return found | {f"{name} {_shape_of(str(value))}" for name, value in given.row.items()}
    if item.path is None:
        return found | {_shape_of(given.text or "")}
    found |= {f"finding {_QUOTED_ON.sub('', finding.message)[:40]}" for finding in item.findings}
    if is_trivial(given.text or "") and not (item.findings or given.pictures):
        found.add(TRIVIAL)
    folder, suffix = posixpath.dirname(item.path), posixpath.splitext(item.path)[1]
    size = len(given.text or "").bit_length() // 2
    return found | {f"top {folder.partition('/')[0]}", f"folder {folder}", f"suffix {suffix}", f"size {size}"}


def is_trivial(text: str) -> bool:
    """Whether a file has nothing but comments and blank lines."""
    return len(text) < 5_000 and all(line.lstrip().startswith(COMMENT) for line in split_lines(text) if line.strip())


def _shape_of(value: str) -> str:
    """Gives the shape of a short value, such as 0-0-0 for a date, or the rough length of a long one."""
    if len(value) > 24:
        return f"length {len(value).bit_length()}"
    return re.sub(r"[^\W\d]+( [^\W\d]+)*", "a", re.sub(r"\d+", "0", value))


def abridged(given: Input, pattern: re.Pattern[str] | None, size: int) -> str:
    """Shortens a text to whole lines: its start, and a few unlike matches or findings with their blocks."""
    text = given.body if given.text is None else given.text
    outline = Outline(lines := split_lines(text))
    occurrences = list(matches_in(text, pattern, "")) if pattern else []
    firsts = {occurrence.labels: occurrence for occurrence in reversed(occurrences)}
    chosen = list(dict.fromkeys([*reversed(firsts.values()), *occurrences[-1:]]))[:MOST_PLACES]
    places = [
        occurrence.line - 1 + offset for occurrence in chosen for offset in range(len(split_lines(occurrence.before)))
    ]
    places += [finding.line - 1 for finding in given.item.findings[:MOST_PLACES] if finding.line]
    # Of a licence, the first line is enough.
    code = next((n for n, line in enumerate(lines) if line.strip() and not line.lstrip().startswith(COMMENT)), 0)
    head = [0, *range(code if code > HEAD_LINES else 1, code + HEAD_LINES if places else len(lines))]
    around = [
        n for place in places for n in (*range(place - NEAR_LINES, place + NEAR_LINES + 1), *outline.openers(place))
    ]
    kept: set[int] = set()
    for number in dict.fromkeys(n for n in (*places, *around, *head) if 0 <= n < len(lines)):
        size -= len(lines[number]) + 2
        if size < 0 and kept:
            break
        kept.add(number)
    # Of each stretch that is left out, the first line stands for the gap.
    return "".join(line if n in kept else GAP for n, line in enumerate(lines) if n in kept or n - 1 in kept or n == 0)
