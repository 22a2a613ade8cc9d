"""A second Python process that takes work off this one, so that a large job uses a second core.

Threads cannot do that, because of the GIL. A `ProcessPoolExecutor` would run the caller's main module again, and could
outlive a killed run. A message, either way, is its size in eight bytes and then a pickle. Both ends are our own code.
"""

import asyncio
import pickle
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

from orchestrator.core.keys import ALL_VARIABLES, child_environment
from orchestrator.process.children import Child, Children, describe_exit
from orchestrator.process.cores import usable_cores

P = ParamSpec("P")
T = TypeVar("T")

# For fewer items than this, starting it costs more than it saves.
FEWEST_ITEMS = 500
_SIZE_BYTES = 8


class HelperEnded(Exception):
    """The process has ended, and may have done any part of its call. The argument says how it ended."""


class Helper:
    def __init__(self, children: Children) -> None:
        self._children, self._items = children, 0
        self._child: Child | None = None
        self._has_started = False
        self._received = bytearray()
        self._replies = deque[asyncio.Future[Any]]()

    def can_take(self, items: int) -> bool:
        """Whether it is ready to work on this many items. It starts once it has been asked about enough of them."""
        self._items += items
        if self._child is None and self._items >= FEWEST_ITEMS and usable_cores() > 1:
            # It has to spell file names as this process does.
            argv = [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}", "-m", __name__]
            env = child_environment(ALL_VARIABLES)
            self._child = self._children.spawn(
                argv, cwd=Path("/"), env=env, on_stdout=self._receive, on_stderr=lambda _: None
            )
            self._child.widen_pipes()
            self._child.exited.add_done_callback(self._fail_all)
        return self._has_started and self._child is not None and not self._child.exited.done()

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        """Starts the call, after any earlier ones. Ask `can_take` first."""
        assert self._child
        self._child.send(_message((function, args, kwargs)))
        self._replies.append(asyncio.get_running_loop().create_future())
        return self._replies[-1]

    def _receive(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= (end := _SIZE_BYTES + int.from_bytes(self._received[:_SIZE_BYTES])):
            result, error = pickle.loads(self._received[_SIZE_BYTES:end])
            del self._received[:end]
            if not self._has_started:
                self._has_started = True
            elif (reply := self._replies.popleft()).cancelled():
                continue
            elif error:
                reply.set_exception(error)
            else:
                reply.set_result(result)

    def _fail_all(self, exited: asyncio.Future[int]) -> None:
        for reply in self._replies:
            if not reply.cancelled():
                reply.set_exception(HelperEnded(describe_exit(exited.result())))


def _message(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(_SIZE_BYTES) + data


def _serve(calls: IO[bytes], replies: IO[bytes]) -> None:
    """Its first reply answers no call, and says that it has started."""
    reply: tuple[object, Exception | None] = None, None
    while True:
        replies.write(_message(reply))
        replies.flush()
        if not (size := int.from_bytes(calls.read(_SIZE_BYTES))):
            return
        function, args, kwargs = pickle.loads(calls.read(size))
        try:
            reply = function(*args, **kwargs), None
        except Exception as error:
            reply = None, error


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
