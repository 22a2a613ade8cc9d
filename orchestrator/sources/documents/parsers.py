"""Hands documents to the child process, and starts another when it has died."""

import atexit
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import ALL_VARIABLES, child_environment
from orchestrator.core.stop import cancellable
from orchestrator.process.children import describe_exit
from orchestrator.sources.documents import child
from orchestrator.sources.documents.conversion import MOST_SECONDS, SPLIT_IT, Conversion, DocumentKind, Figure


@frozen
class Document:
    kind: DocumentKind
    digest: str
    read: Callable[[], bytes]
    """Its bytes are not kept, since many large documents may be in flight."""


class Parsers:
    def __init__(self, seconds: int = MOST_SECONDS) -> None:
        self._seconds = seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._latest: str | None = None
        """The digest of the document that the child has."""
        self._lock = threading.Lock()

    def convert(self, document: Document) -> Conversion:
        fields, _ = self._ask(document, None)
        return Conversion(fields["text"], [Figure(**figure) for figure in fields["figures"]])

    def draw(self, document: Document, place: str) -> bytes:
        return self._ask(document, place)[1]

    def _ask(self, document: Document, place: str | None) -> tuple[dict[str, Any], bytes]:
        with cancellable(), self._lock:
            fields, data = self._exchange(document, place)
        if "problem" in fields:
            raise ItemError(fields["problem"])
        return fields, data

    def _exchange(self, document: Document, place: str | None) -> tuple[dict[str, Any], bytes]:
        is_same, is_new = document.digest == self._latest, self._process is None
        data = b"" if is_same else document.read()
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        try:
            request = {"kind": document.kind, "place": place, "is_same": is_same, "seconds": self._seconds}
            child.send(process.stdin, request, data)
            self._latest = document.digest
            return child.receive(process.stdout)
        except (EOFError, BrokenPipeError):
            code = process.wait()
            self.close()
        except BaseException:
            self.close()  # Or its late reply would be taken for the next document's.
            raise
        if code == -signal.SIGALRM:
            raise ItemError(f"reading it takes more than {self._seconds} seconds; {SPLIT_IT}")
        if not is_new:
            # The child ends when it is idle, and an earlier document may have left it unsound.
            return self._exchange(document, place)
        raise ItemError(
            f"its parser {describe_exit(code)}; it is damaged or needs too much memory, so save another copy"
        )

    def close(self) -> None:
        process, self._process, self._latest = self._process, None, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()


def _start() -> subprocess.Popen[bytes]:
    """The child gets a session of its own, so that Ctrl-C does not reach it and make a document fail."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", child.__name__],
        env=child_environment(ALL_VARIABLES),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


@cache
def shared_parsers() -> Parsers:
    parsers = Parsers()
    atexit.register(parsers.close)
    return parsers
