"""Runs the command on a pseudo-terminal, as a person would."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios

COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def on_terminal(project, *arguments, replies=(), env=None):
    """Each reply is (a text to wait for, what to type then). Gives the exit code and all that was shown."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 120, 0, 0))
    environment = {**os.environ, **project.env, "TERM": "xterm", "PAGER": "cat", **(env or {})}
    command = [sys.executable, "-m", "orchestrator", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=project.root, env=environment, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown, answered, replies = b"", 0, list(replies)
    try:
        while select.select([ours], [], [], 60)[0] and (chunk := read_terminal(ours)):
            shown += chunk
            if replies and replies[0][0] in COLOURS.sub("", shown[answered:].decode(errors="replace")):
                os.write(ours, replies.pop(0)[1].encode())
                answered = len(shown)
        assert not replies, f"never saw {replies[0][0]!r} in:\n{shown.decode(errors='replace')}"
        return process.wait(10), shown.decode()
    finally:
        process.kill()
        os.close(ours)


def read_terminal(descriptor):
    try:
        return os.read(descriptor, 65536)
    except OSError:  # Linux's way to say that the other side has closed.
        return b""
