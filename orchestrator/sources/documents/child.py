"""The process that runs the parsers, so that one which crashes, hangs or eats memory fails only its document.

A message, either way, is a line of JSON and then as many bytes as its `size` says.
"""

import json
import os
import resource
import select
import signal
import sys
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from typing import IO, Any

from orchestrator.core.errors import ItemError
from orchestrator.sources.documents.conversion import MOST_MEMORY, SPLIT_IT, damaged

IDLE_SECONDS = 30


def send(stream: IO[bytes], fields: dict[str, Any], data: bytes = b"") -> None:
    stream.write(json.dumps({**fields, "size": len(data)}).encode() + b"\n")
    stream.write(data)
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], bytes]:
    """Raises EOFError if the other side has gone."""
    if (line := stream.readline()).endswith(b"\n"):
        fields = json.loads(line)
        if len(data := stream.read(fields["size"])) == fields["size"]:
            return fields, data
    raise EOFError


def _answer(request: dict[str, Any], document: bytes) -> tuple[dict[str, Any], bytes]:
    """Each kind has a module of its name, with `convert`, and with `draw` if it gives figures."""
    try:
        parser = import_module(f"orchestrator.sources.documents.{request['kind']}")
        if request["place"] is None:
            return asdict(parser.convert(document)), b""
        return {}, parser.draw(document, request["place"])
    except ItemError as error:
        problem = str(error)
    except ImportError as error:
        problem = f"a package that reads it does not load ({error}); install the extra `documents` again"
    except MemoryError:
        problem = f"reading it takes more than {MOST_MEMORY // 2**30} GiB of memory; {SPLIT_IT}"
    except Exception as error:  # Parsers raise errors of every kind at a damaged file.
        problem = str(damaged(str(error) or type(error).__name__))
    return {"problem": problem}, b""


def main() -> None:
    replies, document = os.fdopen(os.dup(1), "wb"), b""
    os.dup2(2, 1)  # What a parser prints must not pass for a reply.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # The limit may be lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    sys.setrecursionlimit(20_000)  # Old web pages nest tags by the thousand, since they close none.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    with suppress(EOFError):
        while select.select([sys.stdin], [], [], IDLE_SECONDS)[0]:
            request, data = receive(sys.stdin.buffer)
            document = document if request["is_same"] else data
            # The signal ends the process even inside native code, and even if the run has been killed.
            signal.alarm(request["seconds"])
            reply = _answer(request, document)
            signal.alarm(0)
            send(replies, *reply)


if __name__ == "__main__":
    main()
