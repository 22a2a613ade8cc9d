"""A second Python process that takes work off this one, so that a large job uses a second core.

Threads cannot do that, because of the GIL. A `ProcessPoolExecutor` would run the caller's main module again, and could
outlive a killed run. A message, either way, is its size in eight bytes and then a pickle. Both ends are our own code.
"""

import asyncio
import os
import pickle
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

from orchestrator.core.keys import ALL_VARIABLES, child_environment
from orchestrator.process.children import Child, Children
from orchestrator.process.cores import usable_cores

P = ParamSpec("P")
T = TypeVar("T")

# For fewer items than this, starting it costs more than it saves.
FEWEST_ITEMS = 500
_SIZE_BYTES = 8
# The replies start after this. Python may print something before it, for example from a `sitecustomize` module.
_GREETING = b"\0ready\0"


class HelperEnded(Exception):
    """The process has ended, and may have done any part of its call. The caller has to do the work itself."""


class Helper:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._child: Child | None = None
        self._received, self._has_greeted = bytearray(), False
        self._replies = deque[asyncio.Future[Any]]()

    def start_for(self, items: int) -> None:
        """Starts the process, if this many items are worth it."""
        if self._child or items < FEWEST_ITEMS or usable_cores() < 2:
            return
        # It has to run this very code, and to spell file names as this process does.
        argv = [sys.executable, "-P", "-X", f"utf8={sys.flags.utf8_mode}", "-m", __name__, sys.getfilesystemencoding()]
        env = child_environment(ALL_VARIABLES) | {"PYTHONPATH": str(Path(__file__).parents[2])}
        self._child = self._children.spawn(
            argv, cwd=Path("/"), env=env, on_stdout=self._receive, on_stderr=lambda _: None
        )
        self._child.widen_pipes()
        self._child.exited.add_done_callback(self._fail_all)

    @property
    def is_running(self) -> bool:
        return self._child is not None and not self._child.exited.done()

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        """Has the running process make this call, after any earlier ones."""
        assert self._child and self.is_running
        self._child.send(_message((function, args, kwargs)))
        self._replies.append(asyncio.get_running_loop().create_future())
        return self._replies[-1]

    def end(self) -> None:
        if self._child:
            self._child.kill()

    def _receive(self, data: bytes) -> None:
        self._received += data
        if not self._has_greeted:
            if _GREETING not in self._received:
                return
            self._received, self._has_greeted = self._received.partition(_GREETING)[2], True
        while len(self._received) >= (end := _SIZE_BYTES + int.from_bytes(self._received[:_SIZE_BYTES])):
            if not (reply := self._replies.popleft()).cancelled():
                reply.set_result(pickle.loads(self._received[_SIZE_BYTES:end]))
            del self._received[:end]

    def _fail_all(self, _: object) -> None:
        while self._replies:
            if not (reply := self._replies.popleft()).cancelled():
                reply.set_exception(HelperEnded())
                reply.exception()  # Or asyncio would complain of a call whose caller has been stopped meanwhile.


def _message(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(_SIZE_BYTES) + data


def _serve(calls: IO[bytes], replies: IO[bytes]) -> None:
    """Any error ends the process. It may be one that the caller would not meet, such as a library that is not found."""
    replies.write(_GREETING)
    while size := int.from_bytes(calls.read(_SIZE_BYTES)):
        function, args, kwargs = pickle.loads(calls.read(size))
        replies.write(_message(function(*args, **kwargs)))
        replies.flush()


# The locale may have changed since the run's process started. The same path would then name another file here.
if __name__ == "__main__" and sys.argv[1] == sys.getfilesystemencoding():
    with open(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # Nothing that is printed may get among the replies.
        _serve(sys.stdin.buffer, pipe)
