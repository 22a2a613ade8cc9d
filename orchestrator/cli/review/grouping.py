"""Sorts a run's changes into patterns, the unusual ones first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

from orchestrator.cli.diff_lines import field_text, line_counts
from orchestrator.core.changes import Batch, Outcome
from orchestrator.diff.patch import pair_renames
from orchestrator.diff.patterns import SNIPPET, WORD, Occurrence, Patterns, occurrences_in
from orchestrator.ledger.batches import BatchStore
from orchestrator.operations.undo import Place

# A deletion is big if an item loses this many lines, and several times what the usual item loses.
BIG_DELETION, TIMES_THE_USUAL = 10, 3
RARE_TIMES, RARE_SHARE = 2, 0.01
# A result field with more values than this, or longer ones, is free text and has no pattern.
MOST_VALUES, LONGEST_VALUE = 30, 100
UNCHANGED, A_RESULT = "no change", "a result"


@dataclass
class PatternGroup:
    label: str
    example: Occurrence
    where: str
    """The item that the example is from."""
    times: int = 0
    places: set[Place] = field(default_factory=set)
    is_warning: bool = False
    """It says how its items came about, not what changed in them."""
    is_rare: bool = False


@dataclass(frozen=True, slots=True)
class _Entry:
    """What is remembered of an outcome. The files' bytes are not."""

    place: Place
    name: str
    example: Occurrence
    lines_lost: int
    fields: dict[str, str]


def find_patterns(batches: BatchStore) -> list[PatternGroup]:
    shapes, entries, warned = Patterns(), dict[int, _Entry](), defaultdict[str, list[_Entry]](list)
    words = Counter[str]()
    for batch, outcomes in batches.kept():
        for outcome in outcomes:
            spots = list(occurrences_in(outcome.changes))
            entries[outcome.item.number] = entry = _entry(batch, outcome, spots)
            shapes.add(outcome.item.number, entry.name, spots if spots or entry.fields else [entry.example])
            words.update(word for spot in spots for word in _changed_words(spot))
            if batch.flag:
                warned[f"flagged: {' '.join(batch.flag.split())}"].append(entry)
            if outcome.tries > 1:
                warned["passed only on a retry"].append(entry)
    usual = median([entry.lines_lost for entry in entries.values()] or [0])
    if big := [each for each in entries.values() if each.lines_lost >= max(BIG_DELETION, TIMES_THE_USUAL * usual)]:
        warned = defaultdict(list, {"big deletion": sorted(big, key=lambda each: -each.lines_lost), **warned})
    found = [
        PatternGroup(each.label, each.example, each.name, each.times, {entries[item].place for item in each.items})
        for each in shapes.rare_first(thorough=True)
    ]
    found += _answers([entry for entry in entries.values() if entry.fields])
    most, total = max((each.times for each in found), default=0), sum(each.times for each in found)
    for pattern in found:
        pattern.is_rare = pattern.times <= max(RARE_TIMES, RARE_SHARE * total) and pattern.times * 5 <= most

    def oddness(pattern: PatternGroup) -> tuple[int, int, str]:
        # A rare shape that changes the same words as a common one is only a variant of it.
        company = min((words[word] for word in _changed_words(pattern.example)), default=0)
        return max(pattern.times, company) if pattern.is_rare else total + pattern.times, pattern.times, pattern.label

    return [*(_of(label, group, is_warning=True) for label, group in warned.items()), *sorted(found, key=oddness)]


def _entry(batch: Batch, outcome: Outcome, spots: list[Occurrence]) -> _Entry:
    item = outcome.item
    fields = {key: field_text(key, value)[:SNIPPET] for key, value in (outcome.result or {}).items()}
    if spots:
        example = max(spots, key=lambda spot: spot.before.count("\n") - spot.after.count("\n"))
    elif fields:
        given = ", ".join(field_text(key, value) for key, value in (item.row or {}).items())[:SNIPPET]
        example = Occurrence((A_RESULT,), given, ", ".join(fields.values())[:SNIPPET])
    else:
        example = Occurrence(("changed, but not in its text" if outcome.changes else UNCHANGED,))
    lost = sum(removed - added for added, removed in map(line_counts, pair_renames(outcome.changes)))
    return _Entry((batch.number, item.number), item.name, example, lost, fields)


def _changed_words(spot: Occurrence) -> set[str]:
    old, new = set(WORD.findall(spot.before)), set(WORD.findall(spot.after))
    return {f"-{word}" for word in old - new} | {f"+{word}" for word in new - old}


def _answers(entries: list[_Entry]) -> Iterator[PatternGroup]:
    """One pattern for each value of a field that has few. Every result is in at least one."""
    values: dict[str, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        for key, text in entry.fields.items():
            values[key][text].append(entry)
    covered = set[Place]()
    for groups in values.values():
        repeats = len(groups) <= MOST_VALUES and any(len(group) > 1 for group in groups.values())
        if repeats and max(map(len, groups)) <= LONGEST_VALUE:
            yield from (_of(text, group) for text, group in groups.items())
            covered.update(entry.place for group in groups.values() for entry in group)
    if rest := [entry for entry in entries if entry.place not in covered]:
        yield _of("a result in free text", rest)


def _of(label: str, entries: list[_Entry], *, is_warning: bool = False) -> PatternGroup:
    return PatternGroup(
        label, entries[0].example, entries[0].name, len(entries), {e.place for e in entries}, is_warning
    )
