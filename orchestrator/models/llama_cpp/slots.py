"""Puts a checkpoint's KV state into a llama.cpp slot before a request uses it.

The state is restored from disk. If it is not there, the checkpoint is read once and the state is saved.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from orchestrator.models.conversation import Checkpoint, Conversation, Json, Turn
from orchestrator.models.json_text import encode
from orchestrator.models.llama_cpp.api import LlamaApi
from orchestrator.models.llama_cpp.states import SavedState, StateStore
from orchestrator.models.protocols.common import Codec, count
from orchestrator.models.provider import Fault, FaultKind, Reply

FEWEST_TOKENS = 128
# A batch's first token may merge with the checkpoint's last.
SLACK_TOKENS = 4
# Some architectures cannot go on from a restored state, and then restoring only gets in the server's way.
MOST_VAIN_RESTORES = 3
LAUNCH_SECONDS = 0.01


@dataclass(eq=False, slots=True)
class SlotState:
    name: str
    """A hash of the model and the tokens. The answer's schema is not in the prompt, and so has no part in it."""
    tokens: list[int]
    saved: SavedState | None = None
    tried: bool = False
    """Whether this process has restored the state or tried to save it."""
    vain_restores: int = 0
    """How many times in a row the server has read the checkpoint again after a restore."""


class Slots:
    def __init__(self, api: LlamaApi, slots: int, states: StateStore, model: object = None) -> None:
        """`model` is whatever identifies the weights, if the caller knows them."""
        self._api, self._states, self._model = api, states, model
        self._free = list(reversed(range(slots)))
        self._turns = asyncio.Semaphore(slots)
        self._several = slots > 1
        self._preparing = asyncio.Lock()
        self._known: dict[tuple[Codec, str], SlotState | None] = {}
        self._named: dict[str, SlotState] = {}
        self._holds: dict[int, SlotState] = {}
        self._forgetful = False
        """Whether a slot has ever lost its state without our knowing, as when another client uses the server."""

    def disturbed(self) -> None:
        """A request has gone to a slot of the server's own choice."""
        self._holds.clear()

    async def send(self, conversation: Conversation, codec: Codec, post: Callable[[Json], Awaitable[Reply]]) -> Reply:
        """`post` sends the request, with these fields added."""
        async with self._turns:
            # This is the slot that was freed last, so that a round of tool calls finds the turns before it.
            slot = self._free.pop()
            try:
                return await self._send_in(slot, conversation, codec, post)
            except Fault as fault:
                if fault.kind is FaultKind.PASSING:  # The server may come back empty, or with another model.
                    self._holds.clear()
                    self._known.clear()
                raise
            finally:
                self._free.append(slot)

    async def _send_in(
        self, slot: int, conversation: Conversation, codec: Codec, post: Callable[[Json], Awaitable[Reply]]
    ) -> Reply:
        async with self._preparing:
            state = await self._state(slot, conversation.base, codec)
            held = state is not None and await self._still_holds(slot, state, conversation)
            fresh = await self._load(slot, state) if state and not held else 0
            sending = await self._launch(slot, post({"id_slot": slot})) if state else None
        if state is None or sending is None:
            self.disturbed()
            return await post({})
        reply = await sending
        self._holds[slot] = state
        if not (usage := reply.usage):
            return reply
        if usage.cache_read >= len(state.tokens) - SLACK_TOKENS:
            state.vain_restores = 0
        else:
            self._forgetful |= held
            state.vain_restores += bool(state.saved and not held)
            # A template that holds the date gives other tokens after midnight.
            self._known.pop((codec, conversation.base.hash), None)
        # What was read on this request's behalf did not come from a cache.
        fresh = min(fresh, usage.cache_read)
        return replace(reply, usage=replace(usage, input=usage.input + fresh, cache_read=usage.cache_read - fresh))

    async def _still_holds(self, slot: int, state: SlotState, conversation: Conversation) -> bool:
        # A restore would wipe the earlier turns of a round of tool calls.
        if self._holds.get(slot) is not state or (self._forgetful and len(conversation.turns) == 1):
            return False
        status = await self._api.status(slot) if self._several else None
        return status is None or count(status, "n_prompt_tokens") >= len(state.tokens)

    async def _launch(self, slot: int, request: Awaitable[Reply]) -> Awaitable[Reply]:
        """Waits until the slot is at work: by default, a request that starts in one slot clears all the idle ones."""
        if not self._several:
            return request
        sending = asyncio.ensure_future(request)
        try:
            while not (await asyncio.wait([sending], timeout=LAUNCH_SECONDS))[0]:
                status = await self._api.status(slot)
                if status is None or status.get("is_processing"):
                    break
        except BaseException:
            sending.cancel()
            raise
        return sending

    async def _state(self, slot: int, checkpoint: Checkpoint, codec: Codec) -> SlotState | None:
        key = (codec, checkpoint.hash)
        if key not in self._known:
            self._known[key] = await self._identify(slot, checkpoint, codec)
        state = self._known.get(key)
        return state if state and state.vain_restores < MOST_VAIN_RESTORES else None

    async def _identify(self, slot: int, checkpoint: Checkpoint, codec: Codec) -> SlotState | None:
        one, other = (codec.request(checkpoint.fork().add(Turn("user", text)), 1) for text in ("<item", "Other"))
        tokens = await self._api.shared_tokens(one, other)
        if len(tokens) < FEWEST_TOKENS:
            return None
        self._holds.pop(slot, None)
        if not (model := self._model or await self._api.fingerprint(slot)):
            return None
        name = f"orchestrator-{hashlib.sha256(encode([model, tokens])).hexdigest()[:32]}"
        return self._named.setdefault(name, SlotState(name, tokens))

    async def _load(self, slot: int, state: SlotState) -> int:
        """Puts the state into the slot, and returns how many tokens had to be read for that."""
        if not state.tried:
            state.saved = await asyncio.to_thread(self._states.find, state.name)
        if state.saved and await self._restore(slot, state.name, state.saved):
            state.tried = True
            return 0
        state.saved = None
        # If it could not be saved, or has gone since, the request reads it itself.
        if state.tried or (fresh := await self._api.read(slot, state.tokens)) is None:
            return 0
        state.tried = True
        await self._save(slot, state)
        return fresh

    async def _restore(self, slot: int, name: str, saved: SavedState) -> bool:
        """A file that is cut short can abort llama.cpp. So it is on record as bad until it has been seen to load."""
        self._states.record(name, replace(saved, tokens=0))
        if restored := await self._api.restore(slot, name, saved):
            self._states.record(name, saved)
        return restored

    async def _save(self, slot: int, state: SlotState) -> None:
        if written := await self._api.save(slot, state.name):
            state.saved = await asyncio.to_thread(self._states.add, state.name, written.tokens, written.size)
        if not state.saved:
            self._states.remove(state.name)
        surplus = self._states.surplus()
        if surplus and not self._states.holds_files:
            # The server cannot delete a file, but an empty slot saved over it leaves a few bytes.
            await self._api.erase(slot)
            surplus = [name for name in surplus if await self._api.save(slot, name)]
            if state.saved and state.name not in surplus:
                await self._api.restore(slot, state.name, state.saved)
        for name in surplus:
            self._states.remove(name)
            if name in self._named:
                self._named[name].saved = None
