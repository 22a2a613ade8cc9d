"""Sends the requests about one long item. The ledger keeps each reply under a key, so that none is paid for twice."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Attempt
from orchestrator.core.markup import as_json, size_of
from orchestrator.core.picture import Picture
from orchestrator.core.proposal import RejectionKind
from orchestrator.ledger.requests import RequestStore
from orchestrator.models.conversation import Json, size_of_pictures
from orchestrator.models.faults import TooManyBytes
from orchestrator.models.provider import Fault, FaultKind, Reply
from orchestrator.workers.agent.answers import entries_by_id, only_entry

T = TypeVar("T")

NOTHING = "nothing in this part"
WHICH_PROBLEM = (
    f'If this part merely lacks what the task asks for, the "problem" must be exactly "{NOTHING}". If it cannot be '
    "read or done, say why again, and the whole item fails. You gave this problem: "
)
CUT_OFF = "the answer was cut off at the token limit"
WHOLE = "whole"
LEAST_ROOM_TO_SPLIT = 1_800


class TooLarge(Exception):
    """The request, or its answer, did not fit. One about less may."""

    def __init__(self, reason: str, *, names_fix: bool = False) -> None:
        """Unless the reason names a fix, that is a larger context."""
        super().__init__(reason)
        self.names_fix = names_fix


class PartFailed(Exception):
    def __init__(self, reason: str, kind: RejectionKind = "permanent") -> None:
        super().__init__(reason)
        self.kind: RejectionKind = kind


def nothing_found(parts: int) -> PartFailed:
    return PartFailed(f"the model found nothing for the task in any of its {parts} parts", "gave_up")


@frozen
class PartQuestion:
    name: str
    """Its replies are kept under this. The name of a piece of it adds a dot and a number."""
    about: str
    """What the user is told has failed, such as `part 3 of 9`."""
    text: Callable[[Attempt], str]
    """The request, given what earlier tries have taught."""
    pictures: tuple[Picture, ...] = ()
    answer_tokens: int | None = None
    """None leaves the room for the answer to the worker."""
    may_shrink: bool = False
    """Whether an answer that is cut off raises TooLarge, and is not asked for again with more room."""
    may_be_empty: bool = False


@frozen
class Channel:
    """The sub-agent's way to its model, for one try at one item."""

    send: Callable[[str, PartQuestion, int, str], Awaitable[Reply]]
    """Takes the request's text, its question, how many of its tries have failed, and the key for its reply."""
    room: Callable[[], int]
    """The bytes that a request may have by now. They shrink when a text proves dense in tokens."""
    is_warm: Callable[[], bool]
    slots: asyncio.Semaphore
    attempts: int


@dataclass
class Replies:
    """What the ledger holds about an item. A key is the prefix, the room, the question's name, and the tries."""

    store: RequestStore
    prefix: str
    tries: defaultdict[int, dict[str, set[int]]] = field(default_factory=lambda: defaultdict(dict))
    """By room and by question, the item's tries on which it was asked."""

    def __post_init__(self) -> None:
        for key in self.store.replay_keys(self.prefix):
            room, name, on_try, *_ = key.removeprefix(self.prefix).split(":")
            self.tries[int(room)].setdefault(name, set()).add(int(on_try))

    def key(self, room: int, name: str, on_try: int) -> str:
        return f"{self.prefix}{room}:{name}:{on_try}"


class Asker:
    """Asks the questions about one item, at one size of part, and replays the replies that are already paid for."""

    def __init__(self, channel: Channel, replies: Replies, attempt: Attempt, room: int) -> None:
        self._channel, self._replies, self._attempt = channel, replies, attempt
        self.room = room
        """The bytes of a request that the item is cut for."""
        self._asked = replies.tries[room]
        self._failed: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        """Forgets the failed parts' replies, so that a later try asks again. If no one part failed, it forgets all."""
        if isinstance(error, PartFailed):
            for name in [f"{name}:" for name in self._failed] or [""]:
                self._replies.store.forget_replays(f"{self._replies.prefix}{self.room}:{name}")

    @property
    def room_by_now(self) -> int:
        """A window that was found by trying errs on the small side, so the smallest parts are always worth a try."""
        return max(self._channel.room(), LEAST_ROOM_TO_SPLIT)

    def was_asked(self, name: str) -> bool:
        return name in self._asked

    def was_split(self, name: str) -> bool:
        return any(other.startswith(f"{name}.") for other in self._asked)

    async def ask(self, question: PartQuestion, read: Callable[[Json], T], *, anew: bool) -> T:
        """`read` gets the item's entry, or `{}` for a part with nothing in it. If it raises ItemError, this asks again.

        The answer from an earlier try at the item stands, unless `anew` is set.
        """
        earlier = (each for each in self._asked.get(question.name, ()) if each < self._attempt.tries and not anew)
        on_try = max(earlier, default=self._attempt.tries)
        try:
            return await self._until_usable(question, read, on_try)
        except PartFailed:
            self._failed.append(question.name)
            raise

    async def _until_usable(self, question: PartQuestion, read: Callable[[Json], T], on_try: int) -> T:
        attempt, failed, has_doubted = replace(self._attempt, candidate=""), 0, False
        while failed < self._channel.attempts:
            reply = await self._send(question, attempt, on_try, failed + has_doubted)
            try:
                entry = self._entry(question, reply)
                if not (problem := str(entry.get("problem") or "").strip()):
                    return read(entry)
                if question.may_be_empty and problem.casefold().rstrip(".") == NOTHING:
                    return read({})
            except ItemError as error:
                said = as_json(reply.answer) if reply.answer else ""
                attempt, failed = replace(attempt, failure=str(error), candidate=said), failed + 1
                continue
            if has_doubted or not question.may_be_empty:
                raise PartFailed(f"the model could not do {question.about}: {problem}", "gave_up")
            # Only the model can tell a part that lacks something from one that cannot be done.
            attempt, has_doubted = replace(attempt, failure=WHICH_PROBLEM + problem, candidate=""), True
        raise PartFailed(f"{question.about} got no usable answer: {attempt.failure}")

    async def _send(self, question: PartQuestion, attempt: Attempt, on_try: int, number: int) -> Reply:
        text, key = question.text(attempt), self._replies.key(self.room, question.name, on_try)
        is_paid = on_try in self._asked.get(question.name, ())
        if not is_paid and size_of(text) + size_of_pictures(question.pictures) > self.room_by_now:
            raise TooLarge("it does not fit the context budget")
        try:
            return await self._channel.send(text, question, number, f"{key}:{number}")
        except Fault as fault:
            if fault.kind is FaultKind.OVERFLOW:
                raise TooLarge(str(fault), names_fix=isinstance(fault, TooManyBytes)) from None
            raise PartFailed(f"{question.about}: {fault}") from None

    def _entry(self, question: PartQuestion, reply: Reply) -> Json:
        if reply.stop == "refusal":
            raise PartFailed(f"the model refused {question.about}. {reply.turn.text[:300]}".strip())
        if reply.stop == "cut_off":
            raise TooLarge(CUT_OFF) if question.may_shrink else ItemError(CUT_OFF)
        return only_entry((entries_by_id(reply.answer) or {}).get(self._attempt.item.id, []))

    async def together(self, work: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
        """After an error nothing more is started. What is under way is waited for, since it is paid for."""
        done: dict[int, T] = {}
        errors: dict[int, Exception] = {}

        async def do(index: int) -> None:
            async with self._channel.slots:
                try:
                    if not errors:
                        done[index] = await work[index]()
                except Exception as error:
                    errors[index] = error

        first = 0
        while first < len(work) and not self._channel.is_warm():
            await do(first)
            first += 1
        await asyncio.gather(*map(do, range(first, len(work))))
        if errors:
            # A pause is raised rather than a failure, since the stored replies will show the failure again.
            raise errors[min(errors, key=lambda index: (isinstance(errors[index], PartFailed), index))]
        return [done[index] for index in range(len(work))]
