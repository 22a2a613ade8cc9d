"""A reader's terminal: it runs one command after another, types the replies, and gives what stays on the screen."""

import os
import pty
import re
import select
import subprocess
import termios

from tests.support.terminal import read_terminal

ROWS, COLUMNS = 200, 110
PATIENCE = 120
# How each of orchestrator's questions ends.
QUESTION = r".*(?:\[y/N\]|,\?\]|\(empty cancels\)|\(Enter keeps .*\):)"
UP, ERASE = "\x1b[1A", "\x1b[2K"


class Shell:
    def __init__(self, folder, env):
        self.folder = folder
        self._env = {**env, "TERM": "xterm", "PAGER": "cat", "COLUMNS": str(COLUMNS), "LINES": str(ROWS)}

    def run(self, command, replies=()):
        """Gives the lines on the screen. The command must succeed, and ask for exactly these replies."""
        if command.startswith("cd "):
            self.folder = (self.folder / command.removeprefix("cd ")).resolve(strict=True)
            return []
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        process = subprocess.Popen(command, shell=True, cwd=self.folder, env=self._env, **streams)
        os.close(theirs)
        try:
            lines = _converse(ours, list(replies))
            assert process.wait(PATIENCE) == 0, "\n".join([f"`{command}` failed:", *lines])
            return lines
        finally:
            process.kill()
            os.close(ours)


def _converse(terminal, replies):
    received, screen = b"", ""
    while select.select([terminal], [], [], PATIENCE)[0] and (chunk := read_terminal(terminal)):
        received += chunk
        screen = _screen(received.decode(errors="replace"))
        if re.fullmatch(f"{QUESTION} ", screen.rpartition("\n")[2]):
            assert replies, f"The page has no reply to the last question:\n{screen}"
            os.write(terminal, f"{replies.pop(0)}\n".encode())
    assert not replies, f"Nothing asked for {replies}:\n{screen}"
    return [line.rstrip() for line in screen.rstrip().splitlines()]


def _screen(received):
    """Without colours, and without the progress display, which erases itself."""
    lines = [""]
    for piece in re.split(r"(\n|\x1b\[[0-9;?]*[A-Za-z])", received.replace("\r", "")):
        if piece == "\n":
            lines.append("")
        elif piece == UP:
            lines.pop()
        elif piece == ERASE:
            lines[-1] = ""
        elif not piece.startswith("\x1b"):
            lines[-1] += piece
    return "\n".join(lines)
