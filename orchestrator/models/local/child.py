"""Runs one of this package's modules as a child process, and holds both ends of the talk with it.

The parent writes one JSON request to the child's standard input, and the child answers in JSON lines.
"""

import asyncio
import json
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from orchestrator.core.keys import child_environment
from orchestrator.models.conversation import Json
from orchestrator.process.children import Children, describe_exit
from orchestrator.process.output import CapturedOutput

LONGEST_MESSAGE = 2**24
TAIL_LINES = 12
SECONDS_TO_EXIT = 10


class ModuleProcess:
    """It has a guardian of its own, since a provider can be used without a run."""

    def __init__(self, module: str, request: Json, environment: Mapping[str, str]) -> None:
        self._children, self._log = Children(), CapturedOutput()
        self._messages = asyncio.StreamReader(LONGEST_MESSAGE)
        self.child = self._children.spawn(
            [sys.executable, "-P", "-m", module],
            cwd=Path(),
            env={**child_environment(), "PYTHONPATH": _import_path(), **environment},
            on_stdout=self._messages.feed_data,
            on_stderr=self._log.add,
        )
        self.child.exited.add_done_callback(lambda _: self._messages.feed_eof())
        self.child.send(json.dumps(request).encode(), last=True)

    async def receive(self) -> Json | None:
        """Returns the next message, or None if the child has ended."""
        line = await self._messages.readline()
        return json.loads(line) if line.endswith(b"\n") else None

    async def ending(self, patience: float = SECONDS_TO_EXIT) -> str:
        """Says how the child ended, with the end of its log. It is empty if the child outlasts `patience` seconds."""
        if (code := await self.child.wait(patience)) is None:
            return ""
        tail = "\n".join(self._log.text(Path("/")).splitlines()[-TAIL_LINES:])
        return f"It {describe_exit(code)}." + (f" Its log ends:\n{tail}" if tail else "")

    async def stop(self) -> None:
        await self._children.close()


def _import_path() -> str:
    """Finds this very package, and nothing by way of the current folder, which holds the user's code."""
    inherited = filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.pathsep.join([*inherited, str(Path(__file__).parents[3])])


def attach() -> tuple[Json, Callable[[Json], None]]:
    """In the child, returns the parent's request and a function that sends the parent a message."""
    messages = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints belongs in the log.

    def send(message: Json) -> None:
        os.write(messages, json.dumps(message).encode() + b"\n")

    return json.load(sys.stdin.buffer), send
