"""Groups changes into patterns, so that a thousand like changes read as one and the odd one stands out."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.core.hunks import Hunk
from orchestrator.diff.labels import AFTER, DECISIVE, DROPPED, pieces_of
from orchestrator.diff.tokens import KEYWORDS, WORDS

SNIPPET = 600
# An edit that occurs this often is no accident.
RECURS = 5
# Edits with at most this many lines between them may be pieces of one rewrite.
NEAR = 2
# If this many variants hardly recur, and they are such a share of their kind, they are listed as one pattern.
SEVERAL_VARIANTS, MANY_VARIANTS, LARGE_SHARE = 3, 8, 0.1
RARE_TIMES, RARE_SHARE = 2, 0.01
# A few names or one text count as the usual ones if they have this share of the occurrences.
MAJORITY = 0.8
DIFFERENT = ", with differences"
Labels = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Occurrence:
    """One edit in one item. A line with several edits is the place of several occurrences."""

    labels: Labels
    """Its pattern, from the roughest description to the most exact."""
    before: str = ""
    after: str = ""
    line: int = 0
    """Where `before` starts."""
    above: str = ""
    below: str = ""
    """The lines around it."""
    path: str = ""
    """The file's name after the change."""
    hunk: Hunk | None = None
    """None if it is about the file as a whole."""
    subtlety: int = 0
    """Above 0 if it is small, and of a kind that changes what code does. The more so, the higher."""
    has_owner: bool = False
    """Whether the last label only adds the name that the edit hangs from."""
    checksum: int = 0
    """Tells apart texts of which the labels show only the start."""

    @property
    def exact_label(self) -> str:
        """Stands for this very edit in what is stored. It is not shown."""
        return f"{self.labels[-1]} #{self.checksum:x}" if self.checksum else self.labels[-1]

    @property
    def possible_patterns(self) -> set[str]:
        """Every label that it may be listed under, depending on the rest of the run."""
        differing = self.labels if self.checksum else self.labels[:-1]
        return {*self.labels, *(label + DIFFERENT for label in differing)}

    @property
    def new_line(self) -> int:
        """Where `after` starts."""
        return self.hunk.new_start + 1 if self.hunk else self.line


class Location(NamedTuple):
    """Where an occurrence is, without its text."""

    item: int
    path: str = ""
    """Empty for the item as a whole."""
    hunk: Hunk | None = None


@dataclass
class Pattern:
    label: str
    example: Occurrence
    name: str
    """The item that the example is from."""
    times: int = 0
    items: set[int] = field(default_factory=set)
    first: int = 0
    """The number of the example's item."""
    locations: list[Location] = field(default_factory=list)
    """In order, and so the example's first."""
    variants: dict[str, list[Location]] = field(default_factory=dict)
    """The same by their most exact labels, which do not depend on what else the run has changed."""
    is_rare: bool = False


@dataclass(slots=True)
class _Variant:
    """The occurrences that have all their labels in common."""

    example: Occurrence
    name: str
    beside: list[Labels]
    """The labels of the edits near the example, or about the same names."""
    sites: list[int] = field(default_factory=list)


class Patterns:
    """Collects the occurrences of a step's items, and then groups and ranks them."""

    def __init__(self, *, with_locations: bool = False) -> None:
        self._variants: dict[tuple[Labels, int], _Variant] = {}
        # A site is a place with one or more occurrences. Each is known by its index in these.
        self._items, self._locations = array("q"), list[Location]() if with_locations else None

    def add(self, item: int, name: str, occurrences: Sequence[Occurrence]) -> None:
        last = None
        for index, occurrence in enumerate(occurrences):
            if not occurrence.hunk or last != (occurrence.path, occurrence.hunk):
                last = (occurrence.path, occurrence.hunk)
                self._items.append(item)
                if self._locations is not None:
                    self._locations.append(Location(item, *last))
            if (variant := self._variants.get(key := (occurrence.labels, occurrence.checksum))) is None:
                beside = _beside(occurrence, occurrences[max(0, index - 3) : index + 4])
                variant = self._variants[key] = _Variant(occurrence, name, beside)
            variant.sites.append(len(self._items) - 1)

    def unusual_first(self) -> list[Pattern]:
        groups = defaultdict[str, list[_Variant]](list)
        for members in _by_label(self._variants.values(), 0).values():
            for label, group in _grouped(members, 0, len(self._items)):
                groups[label] += group
        patterns = {label: self._pattern(label, group) for label, group in groups.items()}
        mark_rare(list(patterns.values()))
        ranking = _Ranking(patterns, groups)
        return sorted(patterns.values(), key=lambda pattern: (ranking.place_of(pattern), pattern.label))

    def _pattern(self, label: str, group: Sequence[_Variant]) -> Pattern:
        first = min(group, key=lambda variant: variant.sites[0])
        sites = sorted({site for variant in group for site in variant.sites})
        items = {self._items[site] for site in sites}
        pattern = Pattern(label, first.example, first.name, len(sites), items, self._items[sites[0]])
        if locations := self._locations:
            pattern.locations = [locations[site] for site in sites]
            for variant in group:
                pattern.variants.setdefault(variant.example.exact_label, []).extend(locations[n] for n in variant.sites)
        return pattern


class _Ranking:
    """Orders the rare patterns. benchmarks/odd_edits.py measures what a change to it does."""

    def __init__(self, patterns: dict[str, Pattern], groups: dict[str, list[_Variant]]) -> None:
        self._groups = groups
        self._rare, self._times_by_form, self._times_by_word = set[Labels](), Counter[Labels](), Counter[str]()
        for label, pattern in patterns.items():
            self._times_by_word.update(dict.fromkeys(_words(label), pattern.times))
            for variant in groups[label]:
                self._times_by_form[variant.example.labels[:2]] += len(variant.sites)
                if pattern.is_rare:
                    self._rare.add(variant.example.labels)

    def place_of(self, pattern: Pattern) -> tuple[int, ...]:
        """The key to sort by. Rare patterns come first, and of those the subtlest."""
        if not pattern.is_rare:
            return 1, pattern.times
        example, group, words = pattern.example, self._groups[pattern.label], _words(pattern.label)
        # One that has only the words of common edits is a variant of those.
        rarest_word = min((self._times_by_word[word] for word in words), default=0)
        if example.has_owner and rarest_word > RECURS * pattern.times:
            return 0, pattern.times, rarest_word
        if any(each.example.subtlety == DECISIVE for each in group):
            return -DECISIVE if pattern.times == 1 else -DROPPED, pattern.times, len(words), rarest_word
        # An edit among other rare ones is a piece of a rewrite.
        is_piece = any(not self._rare.isdisjoint(each.beside) for each in group if each.example is example)
        return (
            0 if is_piece else -example.subtlety,
            max(pattern.times, self._times_by_form[example.labels[:2]]),
            rarest_word,
        )


def mark_rare(patterns: Sequence[Pattern]) -> None:
    """Among many patterns of one size none is rare, however small its share."""
    total, most = sum(each.times for each in patterns), max((each.times for each in patterns), default=0)
    for pattern in patterns:
        limit = max(RARE_TIMES, min(RARE_SHARE * total, total / len(patterns) / 5))
        pattern.is_rare = pattern.times <= limit and pattern.times * 5 <= most


def _beside(occurrence: Occurrence, others: Iterable[Occurrence]) -> list[Labels]:
    if (own := occurrence.hunk) is None:
        return []
    return [
        each.labels
        for each in others
        if each.hunk and each.path == occurrence.path and each.labels != occurrence.labels
        if (each.hunk.start <= own.end + NEAR and own.start <= each.hunk.end + NEAR)
        or _words(each.labels[-1]) & _words(occurrence.labels[-1]) - KEYWORDS
    ]


def _grouped(members: list[_Variant], level: int, run_total: int) -> Iterator[tuple[str, list[_Variant]]]:
    """Splits variants that share their label at this level by their finer labels, unless nearly all of those differ."""
    finer = _by_label((each for each in members if len(each.example.labels) > level + 1), level + 1)
    merged = _too_varied(finer, sum(len(each.sites) for each in members), level, run_total)
    label = members[0].example.labels[level]
    usual, different = _by_text([each for each in members if len(each.example.labels) == level + 1])
    # Under a name that says all of an edit, one that does more would hide. The roughest names do not claim to.
    is_exact = level > 0 and bool(usual)
    for finer_label, group in finer.items():
        if finer_label not in merged:
            yield from _grouped(group, level + 1, run_total)
        elif is_exact and not finer_label.startswith(label + AFTER):
            different += group
        else:
            usual += group
    yield from ((name, group) for name, group in ((label, usual), (label + DIFFERENT, different)) if group)


def _by_text(variants: list[_Variant]) -> tuple[list[_Variant], list[_Variant]]:
    """Of variants with the same labels: the one with the usual text and the others, or all if no text is usual."""
    commonest = max(variants, key=lambda each: len(each.sites), default=None)
    if commonest and len(commonest.sites) >= MAJORITY * sum(len(each.sites) for each in variants):
        return [commonest], [each for each in variants if each is not commonest]
    return variants, []


def _too_varied(finer: dict[str, list[_Variant]], total: int, level: int, run_total: int) -> set[str]:
    """The finer labels that are not worth a pattern each."""
    times = Counter({label: sum(len(each.sites) for each in group) for label, group in finer.items()})
    examples = {label: [each.example for each in group] for label, group in finer.items()}
    minor = {label for label, number in times.items() if number < max(RECURS, LARGE_SHARE * total)}
    seldom = {label for label, number in times.items() if number < RECURS}
    if all(each.has_owner and len(each.labels) == level + 2 for group in examples.values() for each in group):
        # An edit that hangs from many names is one edit. Among few names, another one is news.
        bare = total - times.total()
        has_few_owners = sum(sorted([*times.values(), bare])[-3:]) >= MAJORITY * total
        if not has_few_owners or (len(finer) == 1 and not bare and total < RECURS):
            return set(finer)
        return minor if len(seldom) >= MANY_VARIANTS else set()
    if len(seldom) >= MANY_VARIANTS and sum(times[label] for label in seldom) >= LARGE_SHARE * run_total:
        return minor
    # Any subtle edit may be the odd one, so short of a good part of the run they are listed one by one.
    subtle = {label for label, group in examples.items() if any(each.subtlety >= DROPPED for each in group)}
    plain = [times[label] for label in seldom - subtle]
    is_varied = len(plain) >= (SEVERAL_VARIANTS if level else MANY_VARIANTS) and sum(plain) >= LARGE_SHARE * total
    return minor - subtle if is_varied else set()


def _by_label(variants: Iterable[_Variant], level: int) -> dict[str, list[_Variant]]:
    groups = defaultdict(list)
    for variant in variants:
        groups[variant.example.labels[level]].append(variant)
    return groups


def _words(label: str) -> set[str]:
    return set(WORDS.findall(" ".join(pieces_of(label)[1::2])))
