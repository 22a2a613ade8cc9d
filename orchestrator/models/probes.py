"""Finds out why a server refused a request, by trying others. A refused request is free, and the rest are small.

The cause is the account, an optional field, the output cap or the prompt's size. Only if it is none of them is it
what the request says.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace

from orchestrator.core.errors import Paused
from orchestrator.core.frozen import frozen
from orchestrator.models.conversation import Checkpoint, Conversation, Turn, estimate_tokens, size_of_pictures
from orchestrator.models.faults import UNCLEAR, BadRequest, TooDense, TooManyBytes, stated_window
from orchestrator.models.profile import Profile, ProfileKeeper, options_of, without
from orchestrator.models.provider import Fault, FaultKind, Features, Usage
from orchestrator.models.retries import Pacer

TEST = "This is a test of the connection. Answer briefly."
NO_ITEMS = "There are no items this time."
SMALL_CAP, LEAST_CAP = 64, 256
MOST_NUMBERS_TRIED = 3
FILLER_STEP, LEAST_FILLER = 0.75, 200
# A server that cuts prompts counts exactly its window, and these are the windows that servers start with.
ROUND_WINDOWS = frozenset(2**power for power in range(11, 19))
MORE_THAN_FITS = 200
# A number is taken for the limit if the server takes it, and refuses this many tokens more.
JUST_ABOVE = 16
# Pictures have many bytes for their tokens, so no filler could explain this status.
TOO_MANY_BYTES = 413
TAKE_MORE_BYTES = "Let the server, or the proxy before it, take larger requests: a picture may have 1.4 MB."


@frozen
class Sent:
    """One request, in the form in which it goes to the server."""

    conversation: Conversation
    max_output: int
    features: Features
    profile: Profile
    """What was known about the server when the request was made."""


Send = Callable[[Sent], Awaitable[Usage | None]]


def bare(sent: Sent) -> Sent:
    """A few words with nothing optional, which a working server and account always take."""
    return replace(_without_checkpoint(sent), features=without(sent.features, options_of(sent.features)))


def _without_checkpoint(sent: Sent) -> Sent:
    base = sent.conversation.base
    start = Checkpoint(TEST, (), base.tools, base.schema)
    return without_items(replace(sent, conversation=start.fork()))


def without_items(sent: Sent) -> Sent:
    return _asking(sent, NO_ITEMS, SMALL_CAP)


def _filled(sent: Sent, tokens: int, size: int, max_output: int) -> Sent:
    """Replaces the turns with filler of this many tokens, and of about this many bytes or more."""
    word = " a" if size <= 2 * tokens else " of" if size <= 3 * tokens else " the"
    return _asking(sent, f"Ignore this filler:{word * tokens}\n{NO_ITEMS}", max_output)


def _asking(sent: Sent, text: str, max_output: int) -> Sent:
    """The turn is never sent again, so it is not worth caching."""
    features = replace(sent.features, turn_marks=False)
    return Sent(sent.conversation.rewind().add(Turn("user", text)), max_output, features, sent.profile)


def _numbers_in(fault: Fault) -> list[int]:
    """Whatever its wording, a refusal tends to name the limit."""
    return sorted({int(found.replace(",", "")) for found in re.findall(r"\b(?:\d{4,7}|\d{1,3},\d{3})\b", str(fault))})


class Prober:
    def __init__(self, profile: ProfileKeeper, pacer: Pacer) -> None:
        self._profile, self._pacer = profile, pacer
        self._one_at_a_time = asyncio.Lock()
        self._largest_prompt = self._largest_cap = self._largest_total = 0

    def note_accepted(self, prompt: int, max_output: int) -> None:
        self._largest_prompt = max(self._largest_prompt, prompt)
        self._largest_cap = max(self._largest_cap, max_output)
        self._largest_total = max(self._largest_total, prompt + max_output)

    async def explain(self, sent: Sent, fault: BadRequest, send: Send, most_tokens: int) -> None:
        """Returns if the request is worth sending again. Raises `Paused`, or a `Fault` that concerns it alone.

        `most_tokens` is the context budget, which no probe passes.
        """
        async with self._one_at_a_time:
            self._pacer.raise_if_paused()
            # If the profile has changed, another request has met the same refusal first and found its cause.
            if self._profile.now.asks_as(sent.profile) and not self._lower_window(stated_window(fault)):
                await self._search(_Search(sent, fault, send, self._pacer), most_tokens)

    def doubted_window(self, conversation: Conversation, counted: int, most_tokens: int) -> int | None:
        """Returns a window at which the server may have cut this prompt, if there is one.

        It would then count exactly its window, or less by the oldest messages, which it has dropped whole.
        """
        droppable = sum(turn.size for turn in (*conversation.base.turns, *conversation.turns[:-1]))
        most = max(counted, min(counted + droppable // 2, most_tokens - 2 * MORE_THAN_FITS))
        least = max(counted, self._largest_prompt + 1, self._profile.now.uncut + 1)
        return max((window for window in ROUND_WINDOWS if least <= window <= most), default=None)

    async def cuts_prompts(self, sent: Sent, window: int, send: Send) -> bool:
        """A server that cuts prompts at this window, or below it, counts no more for a longer one."""
        async with self._one_at_a_time:
            if window > self._profile.now.uncut and not self._profile.now.cuts_prompts:
                start = replace(sent, conversation=Checkpoint(TEST).fork())
                probe = _filled(start, window + MORE_THAN_FITS, 4 * (window + MORE_THAN_FITS), SMALL_CAP)
                counted = await _Search(sent, None, send, self._pacer).count(probe)
                if counted and counted in ROUND_WINDOWS and counted <= window:
                    self.learn_cutting(counted)
                else:
                    self._profile.update(uncut=window)
            return self._profile.now.cuts_prompts

    def learn_cutting(self, window: int) -> None:
        told = f"cuts a prompt short at {window:,} tokens without saying so. Requests are now fitted to that"
        self._profile.update(told, window=window, cuts_prompts=True)

    async def _search(self, search: "_Search", most_tokens: int) -> None:
        """Sends the checkpoint without items, and from the outcome decides which cause to look into."""
        sent, plain = search.sent, without_items(search.sent)
        if (checkpoint_tokens := await search.count(plain)) is None:
            # Some servers want a cap that covers a fixed allowance for thinking.
            plain = replace(plain, max_output=min(sent.max_output, self._largest_cap or sent.max_output))
            checkpoint_tokens = await search.count(plain) if plain.max_output > SMALL_CAP else None
        if checkpoint_tokens is None:
            await self._search_without_checkpoint(search)
        elif sent.max_output > self._largest_cap and not await search.count(replace(plain, max_output=sent.max_output)):
            await self._find_cap(search, plain, checkpoint_tokens)
        else:
            await self._search_size(search, checkpoint_tokens, most_tokens - checkpoint_tokens)

    async def _search_size(self, search: "_Search", checkpoint_tokens: int, most_tokens: int) -> None:
        """The server takes the form and the checkpoint, so the cause is the size of the turns or what they say."""
        sent = search.sent
        pictures = size_of_pictures(picture for turn in sent.conversation.turns for picture in turn.pictures)
        if pictures and search.refusal.status == TOO_MANY_BYTES:
            raise TooManyBytes(FaultKind.OVERFLOW, f"{search.refusal} {TAKE_MORE_BYTES}", usage=Usage())
        size = sent.conversation.size - sent.conversation.base.size
        counted = sum(turn.counted_tokens for turn in sent.conversation.turns)
        # The filler must have at least the tokens of the text that it stands for.
        tokens = max(1, min(max((size - pictures) // 2 + estimate_tokens(pictures), counted), most_tokens))
        prompt = checkpoint_tokens + tokens
        # There is no need to pay for filler if a request of about this size has been answered.
        is_small = tokens < LEAST_FILLER and sent.max_output + prompt <= self._largest_total + LEAST_FILLER
        is_known = is_small or (prompt <= self._largest_prompt and prompt + sent.max_output <= self._largest_total)
        if is_known or await search.count(_filled(sent, tokens, size, sent.max_output)):
            if counted > most_tokens:
                raise TooDense(FaultKind.OVERFLOW, str(search.refusal), usage=Usage())
            raise search.refusal
        if not self._lower_window(await self._find_window(search, sent, tokens, size)):
            raise Fault(FaultKind.OVERFLOW, str(search.refusal), usage=Usage())

    async def _search_without_checkpoint(self, search: "_Search") -> None:
        """The checkpoint is refused with no item, so no item is to blame."""
        sent, small = search.sent, _without_checkpoint(search.sent)
        if await search.count(small) is None:
            refused = await self._find_refused(search, small)
            if refused and await search.count(replace(small, features=without(sent.features, refused))):
                self._profile.refuse(refused, sent.features)
            return
        if await search.count(without_items(sent)):
            return  # Whatever it was has passed.
        size = sent.conversation.base.size
        if await search.count(_filled(small, size // 2, size, SMALL_CAP)) is None:
            if self._lower_window(await self._find_window(search, small, size // 2, size)):
                return
            cause = "are too long for it. Shorten them, or give the server a larger window"
        else:
            cause = "hold something that it will not take. Reword them, and use `resume --recipe FILE`"
        raise self._pacer.pause(f"{search.refusal} The task, facts, context and examples {cause}.")

    async def _find_refused(self, search: "_Search", small: Sent) -> list[str]:
        """Starts from a request with nothing optional, and puts one option back at a time."""

        async def takes(refused: list[str]) -> bool:
            return await search.count(replace(small, features=without(small.features, refused))) is not None

        refused = options_of(small.features)
        options = list(refused)
        if not await takes(refused):
            refused.append("max_tokens")
            if not await takes(refused):
                raise self._refuses_all(search.refusal)
        for option in options:
            fewer = [each for each in refused if each != option]
            if without(small.features, fewer) == without(small.features, refused) or await takes(fewer):
                refused = fewer
        return refused

    def _refuses_all(self, fault: Fault) -> Paused:
        return self._pacer.pause(
            f"{fault} It refuses even a few words with no option set, so the cause is the account, the address or the "
            f"server, and not the recipe. Mend that, then resume. "
            f"`orchestrator doctor --model {self._profile.now.name}` tries it again."
        )

    async def _find_cap(self, search: "_Search", plain: Sent, prompt: int) -> None:
        """Finds an output cap that the server takes: a number that its refusal names, or else a power of two."""

        async def is_limit(cap: int) -> bool:
            if not (LEAST_CAP <= cap < refused and await search.count(replace(plain, max_output=cap))):
                return False
            return not await search.count(replace(plain, max_output=cap + JUST_ABOVE))

        refused = search.sent.max_output
        named = [it for it in reversed(_numbers_in(search.refusal)) if it <= refused + prompt and it != refused]
        for limit in named[:MOST_NUMBERS_TRIED]:
            if await is_limit(limit):
                self._lower_cap(limit)
                return
        # Some servers count the room for the answer against the window.
        for limit in named[:MOST_NUMBERS_TRIED]:
            if await is_limit(beside_prompt := limit - prompt - 1):
                if not self._lower_window(limit):
                    self._lower_cap(beside_prompt)
                return
        cap = 1 << (refused - 1).bit_length() - 1
        while cap > SMALL_CAP and not await search.count(replace(plain, max_output=cap)):
            cap //= 2
        if cap < LEAST_CAP:
            raise self._pacer.pause(
                f"{search.refusal} It leaves no room for an answer. Give the server a larger window."
            )
        self._lower_cap(cap)

    async def _find_window(self, search: "_Search", sent: Sent, tokens: int, size: int) -> int | None:
        """Goes down from what was refused, so that only the last probe is paid for."""
        for share, cap in _smaller(sent.max_output, tokens):
            if prompt := await search.count(_filled(sent, int(tokens * share), int(size * share), cap)):
                taken, assumed = prompt + cap, self._profile.now.window
                named = (it for it in _numbers_in(search.refusal) if taken <= it <= 2 * taken and it != assumed)
                return next(named, taken)
        return None

    def _lower_cap(self, cap: int) -> None:
        self._profile.update(f"takes an output cap of {cap:,} tokens, so no more is asked for", max_output=cap)

    def _lower_window(self, window: int | None) -> bool:
        if window is None or window >= (self._profile.now.window or window + 1):
            return False
        self._profile.update(f"has a window of about {window:,} tokens, and requests are fitted to it", window=window)
        return True


def _smaller(cap: int, tokens: int) -> Iterator[tuple[float, int]]:
    """Gives ever smaller shares of the filler, each with its output cap. The cap shrinks first."""
    while cap > LEAST_CAP:
        cap = max(LEAST_CAP, cap // 2)
        yield 1, cap
    share = 1.0
    while share * tokens > LEAST_FILLER:
        share *= FILLER_STEP
        yield share, cap


@frozen
class _Search:
    """The probes about one request."""

    sent: Sent
    fault: BadRequest | None
    send: Send
    pacer: Pacer

    @property
    def refusal(self) -> BadRequest:
        assert self.fault
        return self.fault

    async def count(self, probe: Sent) -> int | None:
        """Returns the prompt's tokens if the server takes the probe, and None if it refuses it."""
        errors = 0

        async def attempt() -> Usage | None:
            """Some servers refuse with status 200 or 500. If this one did, two such errors count as a refusal."""
            nonlocal errors
            try:
                return await self.send(probe)
            except Fault as fault:
                errors += fault.status in UNCLEAR and self.fault is not None and self.fault.status == fault.status
                if errors > 1:
                    raise BadRequest(FaultKind.REJECTED, str(fault), status=fault.status) from None
                raise

        tokens = estimate_tokens(probe.conversation.size)
        for _ in range(2):
            try:
                usage = await self.pacer.call(attempt, tokens=tokens)
                return usage.prompt if usage and usage.prompt else tokens
            except BadRequest as refusal:
                if not refusal.may_be_chance:
                    break
        return None
