"""Where else a redo's comment may apply: the other items that have a pattern which the redo removed or changed."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from orchestrator.core.changes import USER, Content, Outcome, pair_renames
from orchestrator.core.frozen import frozen
from orchestrator.core.hunks import Hunk, hunks
from orchestrator.core.keys import redact
from orchestrator.core.markup import as_json
from orchestrator.core.text import split_lines, text_of
from orchestrator.core.wording import count
from orchestrator.diff.labels import code
from orchestrator.diff.occurrences import UNCHANGED
from orchestrator.diff.tokens import WORD
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.spreads import CorrectedPattern, OtherItem, Spread
from orchestrator.sources.rows import shown_part
from orchestrator.views.patterns import PatternFinder, RunPattern
from orchestrator.views.wording import shortened
from orchestrator.workspace.drafts import merged_onto

MOST_OFFERED, MOST_WORDS_NAMED = 5, 3
EXAMPLE_LINES, LONGEST_LINE = 6, 200
# Chinese and Japanese have no spaces, so there each character counts as a word.
WORDS = re.compile(rf"[\u3040-\u9fff]|{WORD}")


@frozen
class SentBack:
    """What the user turned down, and why."""

    step: int
    outcomes: Sequence[Outcome]
    comment: str

    @property
    def items(self) -> set[int]:
        return {each.item.number for each in self.outcomes}


def with_later(earlier: Sequence[SentBack], later: SentBack) -> list[SentBack]:
    """Puts `later` first. A second comment on an item joins the first, since the other items still need both."""
    for each in earlier:
        if later.items <= each.items:
            joined = replace(each, comment=f"{each.comment} {later.comment}")
            return [joined, *(other for other in earlier if other is not each)]
    return [later, *earlier]


@frozen
class Redo:
    """One item's outcomes before and after a redo."""

    old: Outcome
    new: Outcome
    batch: int
    """The batch of the new outcome."""

    @property
    def created(self) -> list[str]:
        """The files that the first answer created. Such a file is one occurrence as a whole."""
        return [change.path for change in pair_renames(self.old.changes) if change.before is None]

    def lines(self) -> list[str]:
        """Returns the first few lines in which the two answers differ."""
        lines = [f"{sign} {shortened(text, LONGEST_LINE)}" for sign, text in self._differences()]
        return lines if len(lines) <= EXAMPLE_LINES else [*lines[:EXAMPLE_LINES], "..."]

    def _differences(self) -> Iterator[tuple[str, str]]:
        old, new = self.old.result or {}, self.new.result or {}
        if keys := [key for key in {**old, **new} if old.get(key) != new.get(key)]:
            yield "-", as_json({key: old.get(key) for key in keys})
            yield "+", as_json({key: new.get(key) for key in keys})
        for path in dict.fromkeys(change.path for change in (*self.old.changes, *self.new.changes)):
            first, second = (split_lines(redact(text)) for text in self._texts(path))
            for hunk in hunks(first, second):
                yield from (("-", line) for line in first[hunk.start : hunk.end][: EXAMPLE_LINES // 2])
                yield from (("+", line) for line in second[hunk.new_start : hunk.new_end])

    def _texts(self, path: str) -> tuple[str, str]:
        """Returns the file's text as the first answer left it, and as the second did."""
        original = {change.path: change.before for change in (*self.old.changes, *self.new.changes)}

        def left_by(outcome: Outcome) -> Content | None:
            return (original | {change.path: change.after for change in outcome.changes}).get(path)

        return text_of(left_by(self.old)), text_of(left_by(self.new))

    def changed_in(self, path: str) -> list[Hunk]:
        return hunks(*map(split_lines, self._texts(path)))

    def words_gone_from(self, path: str) -> set[str]:
        first, second = (set(WORDS.findall(redact(text))) for text in self._texts(path))
        return first - second


def find_spread(step: StepLedger, sent_back: SentBack) -> Spread | None:
    """The patterns that the redo corrected most often come first. None if no other item has any of them."""
    redos, patterns = _with_old_outcomes(step, sent_back)
    # A routine pattern may share a line with the one that was meant, so a touch counts only if nothing is gone.
    found = [(each, _gone(each, redos)) for each in patterns]
    if not any(corrected for _, corrected in found):
        found = [(each, _touched(each, redos)) for each in patterns]
    left_out, offered = {*sent_back.items, *step.items.retired()}, []
    for whole, corrected in (pair for pair in found if pair[1]):
        pattern = _narrowed(step, whole, redos)
        times = Counter(location.item for location in pattern.locations)
        places = sorted((batch, item) for batch, item in pattern.places if item > 0 and item not in left_out)
        if others := [OtherItem(batch, item, times[item]) for batch, item in places]:
            [(example, _)] = corrected.most_common(1)
            names, lines = (pattern.label, list(pattern.variants), pattern.noun), redos[example].lines()
            offered.append(CorrectedPattern(*names, corrected.total(), example, lines, others))
    offered.sort(key=lambda each: (-each.corrected, len(each.others)))
    if not offered:
        return None
    redone = [(each.batch, number) for number, each in redos.items()]
    return Spread(step.index, redone, sent_back.comment, offered[:MOST_OFFERED], len(offered[MOST_OFFERED:]))


def _with_old_outcomes(step: StepLedger, sent_back: SentBack) -> tuple[dict[int, Redo], list[RunPattern]]:
    """What counts as one pattern depends on all the rest, so the old outcomes are sorted along with those in place.

    An old outcome gets the negative of its item's number, which tells it from the new one.
    """
    finder, redos = PatternFinder(step.run), dict[int, Redo]()
    old = {each.item.number: each for each in sent_back.outcomes}
    for batch, outcomes in step.batches.kept():
        for outcome in outcomes if batch.worker != USER else ():
            finder.add(batch, outcome)
            if (before := old.get(number := outcome.item.number)) and outcome.comment:
                # What someone else has edited between the two answers is no part of the correction.
                files = {change.path: change.before for change in outcome.changes}
                first = replace(before, changes=merged_onto(before.changes, files))
                redos[number] = Redo(first, outcome, batch.number)
                finder.add(batch, replace(first, item=replace(first.item, number=-number)))
    patterns = finder.unusual_first()
    return redos, [each for each in patterns if each.kind in ("change", "answer") or each.label == UNCHANGED]


def _gone(pattern: RunPattern, redos: dict[int, Redo]) -> Counter[int]:
    times = Counter(location.item for location in pattern.locations)
    return +Counter({number: times[-number] - times[number] for number in redos})


def _touched(pattern: RunPattern, redos: dict[int, Redo]) -> Counter[int]:
    """The occurrences whose lines the redo has changed, or next to which it has added some."""
    touched, changed_in = Counter[int](), cache(lambda number, path: redos[number].changed_in(path))
    for location in pattern.locations:
        if (number := -location.item) not in redos:
            continue
        if place := location.hunk:
            touched[number] += any(_meets(each, place) for each in changed_in(number, location.path))
        elif location.path in redos[number].created:
            touched[number] += bool(changed_in(number, location.path))
    return +touched


def _narrowed(step: StepLedger, pattern: RunPattern, redos: dict[int, Redo]) -> RunPattern:
    """New files are all one pattern. If the redo took words out of one, only those that have such a word are alike."""
    sent_back = [(redos[-each.item], each.path) for each in pattern.locations if -each.item in redos]
    if not (gone := {word for redo, path in sent_back if path in redo.created for word in redo.words_gone_from(path)}):
        return pattern
    files, places, words = {(each.item, each.path) for each in pattern.locations}, set(), Counter[str]()
    for batch, outcomes in step.batches.kept():
        for number, change in ((each.item.number, change) for each in outcomes for change in each.changes):
            if (number, change.path) in files and (has := gone.intersection(WORDS.findall(text_of(change.after)))):
                places.add((batch.number, number))
                words.update(sorted(has))
    named = " or ".join(code(word) for word, _ in words.most_common(MOST_WORDS_NAMED))
    more = f" or {count(len(words) - MOST_WORDS_NAMED, 'more word')}" if len(words) > MOST_WORDS_NAMED else ""
    return replace(pattern, label=f"{pattern.label} with {named}{more}", places=places)


def _meets(change: Hunk, place: Hunk) -> bool:
    if change.start == change.end or place.new_start == place.new_end:
        return change.start <= place.new_end and place.new_start <= change.end
    return change.start < place.new_end and place.new_start < change.end


def comment_for(step: StepLedger, spread: Spread) -> str:
    """The comment was written about another item, and may say little without what it led to there.

    All lines but the first are indented, which marks them as meant for the model alone.
    """
    examples = list(map(step.items.get, spread.examples))
    lines = [
        f"As in {', '.join(shortened(item.name, LONGEST_LINE) for item in examples)}: {spread.comment}",
        "The user said that of another item with the same pattern. Judge whether it applies to this one, and if so "
        "do the same. In all else, come to the same result as your last answer did.",
    ]
    for item in examples:
        row = shown_part(item, step.recipe.items) if item.row and item.rows is None else item.row
        given = as_json(row) if row else item.text
        lines += [
            f"How {shortened(item.name, LONGEST_LINE)} was corrected:",
            *([shortened(given, LONGEST_LINE)] if given else []),
        ]
        lines += spread.examples[item.number]
    return "\n  ".join(lines)
