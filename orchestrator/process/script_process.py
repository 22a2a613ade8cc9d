"""Our side of one script host: sends it requests, distrusts its replies, and holds it to its limits."""

import asyncio
import json
import re
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Any, Literal, NoReturn

from orchestrator.core.encodings import escape_surrogates
from orchestrator.core.frozen import frozen
from orchestrator.process.children import Children, describe_exit
from orchestrator.process.output import CapturedOutput, tidy
from orchestrator.process.sandbox import Launch
from orchestrator.process.script_host.main import OUT_OF_MEMORY, RULES_OUTDATED, SHOW_STACK, reply_limit
from orchestrator.process.script_host.script import FILE
from orchestrator.recipe.schema import Limits

_FIELDS: dict[str, dict[str, Any]] = {
    "none": {},
    "text": {"text": str},
    "result": {"result": dict},
    "change": {"text": str | None, "rename_to": str | None, "delete": bool, "files": dict},
    "defer": {"reason": str, "text": str | None},
    "error": {"reason": str},
}
_TICK_SECONDS = 0.1
_STACK_START = re.compile(r"Fatal Python error: |Stack \(most recent call first\)")
_SCRIPT_FRAME = re.compile(rf'File "{FILE}", line (\d{{1,9}})')


@frozen
class ScriptInput:
    """The script's `item`."""

    id: str
    path: str | None = None
    text: str | None = None
    row: Mapping[str, Any] | None = None
    values: Mapping[str, str] = field(default_factory=dict)
    target: str | None = None
    findings: Sequence[Mapping[str, Any]] = ()
    rows: Sequence[Mapping[str, Any]] | None = None


@frozen
class ScriptOutcome:
    kind: Literal["none", "text", "result", "change", "defer", "error"]
    text: str | None = None
    result: dict[str, Any] | None = None
    rename_to: str | None = None
    delete: bool = False
    files: dict[str, str | None] = field(default_factory=dict)  # None deletes that file
    reason: str = ""  # why it deferred, or the error


def encode_request(item: ScriptInput) -> bytes:
    text = (item.text or "").encode(errors="surrogatepass")
    fields = vars(item) | {"text": None if item.text is None else len(text)}
    return f"{_ENCODER.encode(fields)}\n".encode() + text


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


def decode_reply(line: bytes | bytearray, number: int, root: Path) -> ScriptOutcome | None:
    """Returns None unless this is a sound reply to request `number`, since a script can write anything to the pipe."""
    try:
        reply = _DECODER.decode(line.decode())
    except (ValueError, RecursionError):
        return None
    if not isinstance(reply, dict) or reply.pop("n", None) != number:
        return None
    types = _FIELDS.get(str(reply.get("kind")))
    if types is None or reply.keys() != {"kind", *types}:
        return None
    if not all(isinstance(reply[name], expected) for name, expected in types.items()):
        return None
    outcome = ScriptOutcome(**reply)
    if not all(isinstance(text, str | None) for text in outcome.files.values()):
        return None
    if outcome.reason:
        return replace(outcome, reason=tidy(escape_surrogates(outcome.reason), root))
    return outcome


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_ENCODER, _DECODER = json.JSONEncoder(default=_plain), json.JSONDecoder(parse_constant=_refuse_constant)


def kernel_limits_memory() -> bool:
    """macOS accepts RLIMIT_AS and ignores it."""
    return sys.platform == "linux"


@frozen
class Death:
    """Why a host stopped answering."""

    reason: str
    out_of_memory: bool = False
    rules_outdated: bool = False
    line: int | None = None  # of the script
    last_words: str = ""

    def describe(self, source: str) -> str:
        lines = [f"  line {n}: {text.strip()}" for n, text in enumerate(source.split("\n"), 1) if n == self.line]
        return "\n".join([self.reason, *lines, self.last_words]).rstrip()


class ScriptProcess:
    def __init__(self, children: Children, launch: Launch, root: Path, limits: Limits) -> None:
        self.answered = 0
        self._children = children
        self._root = root
        self._limits = limits
        self._sandbox = launch.sandbox
        self._stderr = CapturedOutput()
        self._line = bytearray()
        self._size_limits: deque[int] = deque()  # one for each reply that is owed
        self._outcomes: list[ScriptOutcome] = []
        self._death: Death | None = None
        self._all_in: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._child = children.spawn(
            launch.argv, cwd=root, env=launch.env, on_stdout=self._receive, on_stderr=self._stderr.add
        )
        self._child.widen_pipes()

    @property
    def alive(self) -> bool:
        return self._death is None and not self._child.exited.done()

    async def stop(self) -> None:
        await self._child.stop()

    async def ask(self, requests: Sequence[bytes], seconds: float) -> tuple[list[ScriptOutcome], Death | None]:
        """Sends all the requests at once. If the host dies, it does so on the first that has no outcome."""
        self._outcomes = []
        self._all_in = asyncio.get_running_loop().create_future()
        self._size_limits.extend(reply_limit(len(request)) for request in requests)
        self._child.send(b"".join(requests))
        await self._supervise(seconds)
        if self._death:
            await self._child.wait()
        if len(self._outcomes) == len(requests):
            return self._outcomes, None
        death = self._death or self._explain(self._child.exited.result())
        printed = self._stderr.text(self._root)
        frame = _SCRIPT_FRAME.search(printed)
        line = int(frame[1]) if frame else None
        return self._outcomes, replace(death, line=line, last_words=_STACK_START.split(printed)[0])

    async def _supervise(self, seconds: float) -> None:
        # Counting ticks, not the clock, spares the script the time for which we were busy or suspended.
        tick, waited = min(_TICK_SECONDS, seconds / 4), 0.0
        ends: list[asyncio.Future[Any]] = [self._all_in, self._child.exited]
        while self.alive and self._size_limits:
            if waited >= seconds:
                limit = f"The script ran past its limit of {seconds:g} s."
                self._death = Death(f"{limit} Look for an endless loop, or raise script_limits.seconds in the recipe.")
                await self._kill_after_stack()
            elif waited and not kernel_limits_memory() and await self._resident_mb() > self._limits.memory_mb:
                self._kill(self._explain(OUT_OF_MEMORY))
            else:
                answered = self.answered
                await asyncio.wait(ends, timeout=tick, return_when=asyncio.FIRST_COMPLETED)
                waited = waited + tick if self.answered == answered else 0

    async def _kill_after_stack(self) -> None:
        self._child.kill(SHOW_STACK)
        for _ in range(50):
            if await self._child.wait(0.01) is not None or _SCRIPT_FRAME.search(self._stderr.text(self._root)):
                break
        self._child.kill()

    async def _resident_mb(self) -> int:
        listing = bytearray()
        argv = ["/bin/ps", "-o", "rss=", "-p", str(self._child.pid)]
        await self._children.spawn(argv, cwd=self._root, env={}, on_stdout=listing.extend).wait()
        return int(listing) >> 10 if listing.strip().isdigit() else 0

    def _receive(self, data: bytes) -> None:
        *complete, rest = data.split(b"\n")
        for part in complete:
            self._line += part
            self._accept_line()
        self._line += rest
        if len(self._line) > (self._size_limits[0] if self._size_limits else 0):
            self._reject()

    def _accept_line(self) -> None:
        expected = self._size_limits and not self._death
        outcome = decode_reply(self._line, self.answered, self._root) if expected else None
        if outcome is None:
            self._reject()
            return
        self._line.clear()
        self._size_limits.popleft()
        self._outcomes.append(outcome)
        self.answered += 1
        if not self._size_limits:
            self._all_in.set_result(None)

    def _reject(self) -> None:
        self._line.clear()
        self._kill(Death("The script wrote to the pipe that carries its answers. It must only return them."))

    def _kill(self, death: Death) -> None:
        self._death = self._death or death
        self._child.kill()

    def _explain(self, code: int) -> Death:
        if code == OUT_OF_MEMORY:
            limit = f"The script ran past its memory limit of {self._limits.memory_mb} MB."
            return Death(f"{limit} Use less, or raise script_limits.memory_mb in the recipe.", out_of_memory=True)
        if code == RULES_OUTDATED:
            return Death("The script reads a file that keeps being replaced. Try the item again.", rules_outdated=True)
        if self._sandbox == "bubblewrap" and code > 128:
            code = 128 - code  # how it passes on a signal
        # Native code aborts when it is refused memory.
        hint = " If it ran out of memory, raise script_limits.memory_mb in the recipe." if code < 0 else ""
        return Death(f"The script crashed: its process {describe_exit(code)}.{hint}")
