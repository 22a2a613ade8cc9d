"""Has the sub-agent merge the fields that code cannot, in as many stages as the context budget calls for."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from orchestrator.core.changes import digest
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.markup import as_json, size_of
from orchestrator.models.conversation import Json, dense_size, estimate_tokens
from orchestrator.workers.agent.parts.asking import Asker, PartQuestion, TooLarge
from orchestrator.workers.agent.parts.fields import FieldPath, Fields, Values, dotted, is_blank, put_together
from orchestrator.workers.agent.parts.reading import LEAST_ANSWER_TOKENS, failure_room, failure_text
from orchestrator.workers.agent.request import aggregate_attributes, item_text

EXPLANATION = (
    "The item was too long for one request, and was done in parts. Below, in place of its text, is a line with the "
    "result for each part or run of parts, in order. Merge them into the one result that the task would give for all "
    "that they cover: add up counts and totals, write one summary of the whole, and keep what the part that has it "
    "says. A part that lacked a value may have put 0 or a guess. Give each field that they have. Any other field is "
    "done already: leave it out, or empty if it is required."
)
ROWS = 'Weigh averages, shares and verdicts by "rows", which is how many rows a line covers.'
OVERLAP = '"counted_twice" is the result for text that is also in the line before: subtract it from counts and totals.'
LENGTHS = "In the whole item, the lists have this many entries: "
SHORTEN = 'make it shorter, or give a "problem" if that would lose what the task asks for'
FRAME_BYTES = 80
LEAST_ROOM = 300


@frozen
class PartialResult:
    """The result for one part, or for several neighbouring parts that are already merged."""

    first: str
    last: str
    """The names of the parts that it covers."""
    values: Values
    rows: int | None
    counted_twice: Values
    """The numbers in the text that its first part shares with the part before."""

    def line(self, *, is_first: bool = False) -> str:
        said: Json = {"parts": self.first if self.first == self.last else f"{self.first} to {self.last}"}
        if self.rows is not None:
            said["rows"] = self.rows
        said["result"] = put_together(self.values)
        if self.counted_twice and not is_first:
            said["counted_twice"] = put_together(self.counted_twice)
        return f"{as_json(said)}\n"


class Merger(ABC):
    def __init__(self, given: Input, asker: Asker, explanation: str, for_last: str = "") -> None:
        """`for_last` is said only in the request that merges all parts."""
        self._given, self._asker, self._explanation, self._for_last = given, asker, explanation, for_last

    @abstractmethod
    def _values(self, entry: Json, wanted: Collection[FieldPath], *, is_last: bool) -> Values:
        """What the model's entry gives for the wanted fields. Raises ItemError."""

    async def merge(self, results: Sequence[PartialResult]) -> Values:
        frame = size_of(self._request(results, "", self._given.attempt, is_last=True, has_failure=False))
        room = self._asker.room - frame - FRAME_BYTES - failure_room(self._asker.room)
        while room >= LEAST_ROOM:
            try:
                while len(runs := list(_runs(results, room))) > 1:
                    results = await self._asker.together([partial(self._stage, run, room) for run in runs])
                return (await self._ask(results, most=None)).values
            except TooLarge:
                room = room * 2 // 3
        raise TooLarge("the results of its parts are too long to be merged")

    async def _stage(self, run: Sequence[PartialResult], room: int) -> PartialResult:
        """Merges a run into a result of at most half the room, so that the next stage has fewer runs."""
        if len(run) == 1 and dense_size(run[0].line()) <= room // 2:
            return run[0]
        return await self._ask(run, most=room // 2)

    async def _ask(self, run: Sequence[PartialResult], most: int | None) -> PartialResult:
        lines = "".join(each.line(is_first=each is run[0]) for each in run)
        question = PartQuestion(
            digest(f"{most}{lines}{self._for_last}".encode(errors="replace")),
            f"the merge of parts {run[0].first} to {run[-1].last}",
            partial(self._request, run, lines, is_last=most is None),
            answer_tokens=LEAST_ANSWER_TOKENS + estimate_tokens(size_of(lines)),
        )
        return await self._asker.ask(question, partial(self._read, run, most), anew=bool(self._given.attempt.candidate))

    def _request(
        self, run: Sequence[PartialResult], lines: str, attempt: Attempt, *, is_last: bool, has_failure: bool = True
    ) -> str:
        given, has_overlap = self._given, any(each.counted_twice for each in run[1:])
        said = [self._explanation]
        if given.rows is not None:
            said.append(ROWS)
        if has_overlap:
            said.append(OVERLAP)
        if is_last and self._for_last:
            said.append(self._for_last)
        attributes = aggregate_attributes(given)
        if given.rows is not None and not is_last:
            attributes["rows"] = str(_rows(run))
        attributes["merge"] = "all parts" if is_last else f"parts {run[0].first} to {run[-1].last}"
        failure = failure_text(given, attempt, self._asker.room) if has_failure else []
        return "\n\n".join([" ".join(said), *failure, item_text(given.showing(lines), more=attributes)])

    def _read(self, run: Sequence[PartialResult], most: int | None, entry: Json) -> PartialResult:
        wanted = dict.fromkeys(path for each in run for path in each.values)
        values = self._values(entry, wanted, is_last=most is None)
        merged = replace(run[0], last=run[-1].last, values=values, rows=_rows(run))
        if most is not None and (size := dense_size(merged.line())) > most:
            raise ItemError(f"it takes {estimate_tokens(size):,} tokens of {estimate_tokens(most):,}; {SHORTEN}")
        return merged


class FieldMerger(Merger):
    def __init__(self, given: Input, asker: Asker, fields: Fields, lengths: Mapping[FieldPath, int]) -> None:
        """`lengths` are those of the lists that code has joined, since a field may count their entries."""
        for_last = LENGTHS + as_json(put_together(lengths)) if lengths and fields.has_numbers else ""
        super().__init__(given, asker, EXPLANATION, for_last)
        self._fields = fields

    def _values(self, entry: Json, wanted: Collection[FieldPath], *, is_last: bool) -> Values:
        result = entry.get("result")
        # What stands in for the other fields need not fit the schema.
        asked = {name: result[name] for name, *_ in wanted if name in result} if isinstance(result, dict) else None
        found = self._fields.taken_apart(asked)
        for path in wanted:
            if is_blank(found.get(path)):
                raise ItemError(f"it has no {dotted(path)}, though a part has")
            if is_last and (misfit := self._fields.misfit(self._fields[path].schema, found[path])):
                raise ItemError(f"the result does not fit the schema at {dotted(path)}{misfit}")
        return {path: found[path] for path in wanted}


def _rows(run: Sequence[PartialResult]) -> int | None:
    return None if run[0].rows is None else sum(each.rows or 0 for each in run)


def _runs(results: Sequence[PartialResult], room: int) -> Iterator[list[PartialResult]]:
    """Groups neighbouring results into runs that each fit one request."""
    run, left = list[PartialResult](), room
    for result in results:
        size = dense_size(result.line())
        if run and size > left:
            yield run
            run, left = [], room
        run.append(result)
        left -= size
    yield run
