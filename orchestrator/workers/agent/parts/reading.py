"""Shows the sub-agent a long document, row or aggregate in parts. One that proves too large is cut again."""

from collections import Counter
from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from typing import Generic, TypeVar

from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.markup import as_json, clip, element, escape, size_of
from orchestrator.core.picture import Picture
from orchestrator.models.conversation import Json, dense_size, estimate_tokens
from orchestrator.workers.agent.parts.asking import LEAST_ROOM_TO_SPLIT, Asker, PartFailed, PartQuestion, TooLarge
from orchestrator.workers.agent.parts.breaks import ANYWHERE, PROSE
from orchestrator.workers.agent.parts.cutting import CutUnit, cut, plain_lines, prose_lines, weigh
from orchestrator.workers.agent.request import aggregate_attributes, item_text, pictures_of, shown_failure

T = TypeVar("T")

# Less text than this is not cut again.
LEAST_TO_CUT = 400
LONGEST_FAILURE, LONGEST_PLACE, ATTRIBUTE_BYTES = 2_000, 300, 260
LEAST_FOR_FAILURE = 420
LEAST_ANSWER_TOKENS = 4_000
TIMES_TO_LEARN = 4


@frozen
class Part:
    name: str
    """Its number, and for a piece of a part also the piece's, as in `3.2`."""
    span: range
    """The item's lines that it covers."""


@frozen
class Reading(Generic[T]):
    """What the model's answer for one part came to."""

    part: Part
    value: T


def failure_room(room: int) -> int:
    return max(LEAST_FOR_FAILURE, min(LONGEST_FAILURE, room // 8))


def failure_text(given: Input, attempt: Attempt, room: int) -> list[str]:
    """The answer that failed is left out, or its records might be taken for this part's."""
    if not attempt.failure:
        return []
    failure = shown_failure(given, attempt.failure, is_misfit=attempt.is_misfit)
    lead = "The last result for the whole item" if attempt.failure == given.attempt.failure else "Your last answer"
    text = clip(escape(f"{lead} was refused. {failure}"), failure_room(room) - 40 - size_of(given.item.id))
    return [element("retry", text, {"of": given.item.id})]


class PartReader:
    def __init__(self, given: Input, asker: Asker, explanation: str, *, overlaps: bool) -> None:
        self.given, self._asker, self._explanation, self._overlaps = given, asker, explanation, overlaps
        self._column = _long_column(given, asker.room)
        self._lines = _lines_of(given, self._column)
        captioned = pictures_of([given])
        weigh(self._lines, captioned, lambda text: dense_size(as_json(text)[1:-1] if self._column else escape(text)))
        self._place_room = min(LONGEST_PLACE, asker.room // 40)
        frame = size_of(explanation + self._shown(range(0), {})) + ATTRIBUTE_BYTES + 2 * self._place_room
        room, whole = asker.room - frame - failure_room(asker.room), range(len(self._lines))
        if room < LEAST_TO_CUT or asker.room < LEAST_ROOM_TO_SPLIT:
            raise TooLarge("the context budget leaves no room for a part")
        if frame + max(line.size for line in self._lines) > max(asker.room, asker.room_by_now):
            raise TooLarge(f"one of its {'rows' if given.rows else 'pictures'} alone is more than the context budget")
        spans = list(cut(self._lines, whole, room, overlaps=overlaps))
        # An item that seems to fit has already failed as a whole, so it is cut anyway.
        spans = spans if len(spans) > 1 else self._smaller(whole) or spans
        self.parts = [Part(str(number), span) for number, span in enumerate(spans, 1)]
        self._too_large, self._fitted = Counter[int](), Counter[int]()
        """How many parts were too large and how many fitted, by the number of times that they had been cut again."""
        # All answers get the same room. Otherwise a piece would get less just where its part had too little.
        self._answer_tokens = LEAST_ANSWER_TOKENS + 2 * estimate_tokens(max(map(self._size, spans)))

    def text(self, span: range) -> str:
        return "".join(self._lines[number].text for number in span)

    def pictures(self, span: range) -> tuple[Picture, ...]:
        return tuple(picture for number in span for picture in self._lines[number].pictures)

    async def read_all(self, read: Callable[[Part, Json], T], anew: Container[str]) -> list[Reading[T]]:
        """Returns the readings in order. A part that an earlier try answered is asked again only if `anew` names it."""
        found = await self._asker.together([partial(self.read, part, read, anew) for part in self.parts])
        return [reading for readings in found for reading in readings]

    async def read(self, part: Part, read: Callable[[Part, Json], T], anew: Container[str]) -> list[Reading[T]]:
        smaller, depth = self._smaller(part.span), part.name.count(".")
        # If nearly all parts of this size were too large, this one is cut at once, without paying to hear so.
        is_hopeless = smaller and self._too_large[depth] >= TIMES_TO_LEARN * (1 + self._fitted[depth])
        if not (self._asker.was_split(part.name) or (is_hopeless and not self._asker.was_asked(part.name))):
            question = self.question(part, may_shrink=bool(smaller))
            try:
                value = await self._asker.ask(question, partial(read, part), anew=part.name in anew)
                self._fitted[depth] += 1
                return [Reading(part, value)]
            except TooLarge as error:
                self._too_large[depth] += 1
                if not smaller:
                    reason = f"{question.about} cannot be cut smaller, and {error}"
                    raise TooLarge(reason, names_fix=error.names_fix) from None
        # They go in turn, so that a model whose every answer is cut off fails before it has cost much.
        pieces = [Part(f"{part.name}.{number}", span) for number, span in enumerate(smaller, 1)]
        return [reading for piece in pieces for reading in await self.read(piece, read, anew)]

    async def read_overlap(self, part: Part, span: range, read: Callable[[Part, Json], T], *, anew: bool) -> T:
        """`span` is the start of the part, and is shown just as it was there."""
        start = Part(part.name, span)
        question = self.question(start, may_shrink=False, more={"piece": "its start"})
        question = replace(question, name=f"start{span.start}-{span.stop}", about=f"the start of {question.about}")
        try:
            return await self._asker.ask(question, partial(read, start), anew=anew)
        except TooLarge as error:
            raise PartFailed(f"{question.about}: {error}") from None

    def question(self, part: Part, *, may_shrink: bool, more: dict[str, str | None] | None = None) -> PartQuestion:
        number, _, piece = part.name.partition(".")
        first, which = self._lines[part.span.start], f"{number} of {len(self.parts)}"
        places = {"starts_on_page": first.page, "starts_under": first.heading, "table_columns": first.columns}
        attributes = {"part": which, "piece": piece or None}
        attributes |= {name: self._short(place) for name, place in places.items() if place}
        shown = partial(self._shown, part.span, attributes | (more or {}))

        def request(attempt: Attempt) -> str:
            return "\n\n".join([self._explanation, *failure_text(self.given, attempt, self._asker.room), shown()])

        about = f"part {which}" + (f" (from page {first.page})" if first.page else "")
        return PartQuestion(part.name, about, request, self.pictures(part.span), self._answer_tokens, may_shrink, True)

    def _short(self, place: str) -> str:
        return place.encode(errors="replace")[: self._place_room].decode(errors="ignore")

    def _shown(self, span: range, attributes: dict[str, str | None]) -> str:
        given, text = self.given, self.text(span)
        if self._column:
            return item_text(replace(given, row={**(given.row or {}), self._column: text}), more=attributes)
        if given.rows is not None:
            attributes = aggregate_attributes(given) | {"rows": str(len(span))} | attributes
        return item_text(given.showing(text), more=attributes)

    def _size(self, span: range) -> int:
        return sum(self._lines[number].size for number in span)

    def _smaller(self, span: range) -> list[range]:
        """Returns the pieces, or none if it cannot be cut. Each may have two thirds, so that two halves can overlap."""
        if size_of(self.text(span)) < LEAST_TO_CUT and len(self.pictures(span)) < 2:
            return []
        spans = list(cut(self._lines, span, self._size(span) * 2 // 3, overlaps=self._overlaps))
        return spans if len(spans) > 1 else []


def _long_column(given: Input, room: int) -> str | None:
    """Returns the column that makes a row long, if the others are short enough to go with each part of it."""
    if given.row is None or given.rows is not None:
        return None
    texts = {name: value for name, value in given.row.items() if isinstance(value, str) and value}
    longest = max(texts, key=lambda name: len(texts[name]), default=None)
    others = size_of(as_json({name: value for name, value in given.row.items() if name != longest}))
    return longest if longest and others <= min(room // 6, len(texts[longest])) else None


def _lines_of(given: Input, column: str | None) -> list[CutUnit]:
    if given.rows is not None:
        return [CutUnit(f"{as_json(row)}\n", ANYWHERE) for row in given.rows]
    if given.row is not None:
        cells = {name: value if isinstance(value, str) else as_json(value) for name, value in given.row.items()}
        return prose_lines(
            cells[column] if column else "".join(f"# {name}\n{text}\n\n" for name, text in cells.items())
        )
    path, text = (given.item.path or "").lower(), given.text or "\n"
    if given.is_document or not path or path.endswith(PROSE):
        return prose_lines(text)
    return plain_lines(text, is_table=path.endswith((".csv", ".tsv")))
