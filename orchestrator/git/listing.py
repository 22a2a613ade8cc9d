"""Asks git which files it tracks and which it ignores."""

import os
import subprocess
import weakref
from contextlib import suppress
from pathlib import Path

from orchestrator.core.keys import child_environment

# A repository's own settings can name a program to run as its file system monitor.
_GIT = ("git", "-c", "core.fsmonitor=false")


class GitUnusable(Exception):
    """Git is missing, or refuses the repository. The message says which."""


def git_environment() -> dict[str, str]:
    """Leaves out all that could point git at another repository, change what a path means, or ask a question."""
    environment = {name: value for name, value in child_environment().items() if not name.endswith("_PATHSPECS")}
    return environment | {"GIT_TERMINAL_PROMPT": "0"}


def _environment_at(top: Path) -> dict[str, str]:
    # If this .git is damaged, git must say so, and not answer for a repository further up.
    return git_environment() | {"GIT_CEILING_DIRECTORIES": str(top.parent), "GIT_FLUSH": "1"}


def tracked_paths(top: Path, folder: Path) -> set[str]:
    """Returns the tracked files under a folder, and the folders that hold them, relative to that folder."""
    try:
        # In a session of its own, since the first Ctrl-C lets a run finish what it has begun.
        done = subprocess.run(
            [*_GIT, "ls-files", "-z"],
            cwd=folder,
            env=_environment_at(top),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
        )
    except OSError as error:
        raise GitUnusable(f"git cannot be started: {error.strerror}") from None
    if done.returncode:
        raise GitUnusable(f"git says: {' '.join(os.fsdecode(done.stderr).split())}")
    paths: set[str] = set()
    for path in os.fsdecode(done.stdout).split("\0"):
        while path and path not in paths:
            paths.add(path)
            path = path.rpartition("/")[0]
    return paths


class IgnoreCheck:
    """One `git check-ignore` that answers for any number of paths. It ends with this object, or with this process."""

    def __init__(self, top: Path) -> None:
        self.top = top
        try:
            # Given the index, git would search all of it for each path.
            self._process = subprocess.Popen(
                [*_GIT, "check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching"],
                cwd=top,
                env=_environment_at(top),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise GitUnusable(f"git cannot be started: {error.strerror}") from None
        weakref.finalize(self, _end, self._process)

    def ignored_by(self, path: str) -> str | None:
        """Returns the file whose rule ignores a path. The path starts at the top, and must not lead through a link."""
        questions, answers, answer = self._process.stdin, self._process.stdout, b""
        assert questions and answers
        with suppress(BrokenPipeError):
            # check-ignore refuses --literal-pathspecs. The ./ keeps a leading colon from being read as magic.
            questions.write(os.fsencode(f"./{path}\0"))
            questions.flush()
        # Its four fields are the rule's file, line and pattern, and the path.
        while answer.count(b"\0") < 4:
            if not (more := os.read(answers.fileno(), 2**16)):
                raise GitUnusable("git check-ignore gave no answer")
            answer += more
        source, _, pattern, *_ = answer.split(b"\0")
        return os.fsdecode(source) if pattern and not pattern.startswith(b"!") else None


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), process:
        process.kill()
