"""The host's side of the protocol: lines of JSON, one reply for each request, in order.

The requests are the setup, the script's source, and then items. A reply repeats its request's number `n`.
An item's text follows its line as UTF-8, since JSON is slow for long texts. In the line, `text` gives its size.
"""

import faulthandler
import json
import os
import resource
import signal
import sys
from contextlib import suppress
from typing import Any, BinaryIO

from .api import Item, Reply
from .script import FILE, Script, error, places

# Exit codes, since a process in either state cannot be relied on to reply.
OUT_OF_MEMORY = 86
RULES_OUTDATED = 87
# Asks a host to print its stack. Other processes, bubblewrap among them, ignore this signal.
SHOW_STACK = signal.SIGURG


def reply_limit(request_size: int) -> int:
    """JSON takes up to six bytes for one byte of text."""
    return (16 << 20) + 6 * request_size


def main() -> None:
    requests, replies = _take_pipes()
    setup = json.loads(requests.readline())
    _confine(setup)
    sys.stderr = sys.stdout  # Descriptor 2 is left for the last words of a crash.
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(SHOW_STACK, 2, all_threads=False)
    replies.write(b'{"n": 0, "kind": "none"}\n')
    replies.flush()
    try:
        _serve(requests, replies, setup)
    except MemoryError as raised:
        with suppress(MemoryError, IndexError, OSError):
            os.write(2, f'Stack (most recent call first):\n  File "{FILE}", line {places(raised)[-1][0]}\n'.encode())
        os._exit(OUT_OF_MEMORY)
    os._exit(0)  # without waiting for the script's threads


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Moves the protocol out of the way of print() and input()."""
    pipes = os.fdopen(os.dup(0), "rb", 1 << 16), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.close(nothing)
    return pipes


def _confine(setup: dict[str, Any]) -> None:
    """Any failure here ends the process before it has seen the script."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if setup["memory"]:
        with suppress(ValueError):  # A lower limit is already in force.
            resource.setrlimit(resource.RLIMIT_AS, (setup["memory"], setup["memory"]))
    if setup["sandbox"] == "landlock":
        from . import landlock

        landlock.restrict(setup["readable"], setup["listable"])
        landlock.watch_for_new_files(os.getcwd(), setup["hidden"], lambda: os._exit(RULES_OUTDATED))
    if setup["sandbox"] in ("landlock", "bubblewrap"):
        from . import seccomp

        seccomp.restrict()
    # Anyone outside a sandbox may write to this device.
    if setup["sandbox"] and _can_write("/dev/zero"):
        sys.exit(f"{setup['sandbox']} does not stop writing.")
    sys.path[-1:] = setup["packages"]  # in place of the folder that this package came from


def _can_write(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_WRONLY))
    except OSError:
        return False
    return True


def _serve(requests: BinaryIO, replies: BinaryIO, setup: dict[str, Any]) -> None:
    root = os.getcwd()
    encoder = json.JSONEncoder(allow_nan=False)
    for number, line in enumerate(requests, 1):
        request, size = json.loads(line), len(line)
        if number == 1:
            script = Script(request, sandboxed=bool(setup["sandbox"]))
            reply = script.load()
        else:
            if request["text"] is not None:
                size += request["text"]
                request["text"] = requests.read(request["text"]).decode(errors="surrogatepass")
            os.chdir(root)
            reply = script.call(Item(**request))
        replies.write(_encode(encoder, reply, number, reply_limit(size)))
        replies.flush()  # at once, so that a crash is blamed on the right item


def _encode(encoder: json.JSONEncoder, reply: Reply, number: int, limit: int) -> bytes:
    try:
        line = encoder.encode({"n": number, **reply})
    except (TypeError, ValueError, RecursionError) as problem:
        reason = f"The result is not JSON: {problem}. Use only str, int, float, bool, None, list and dict."
    else:
        if len(line) < limit:
            return f"{line}\n".encode()
        reason = f"The script's answer is too large: {len(line) >> 20} MB, where the limit is {limit >> 20} MB."
    return _encode(encoder, error(reason), number, limit)
