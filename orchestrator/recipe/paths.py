"""Paths as a recipe writes them, and what they must keep out of."""

import posixpath
import re

TARGET_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
FILE_PLACEHOLDERS = ("path", "dir", "name", "stem", "ext")
LEDGER_FILE = "ledger.sqlite"
"""Marks a run's folder, wherever --runs-dir put it."""
STREAM = "-"
"""Standard input in `items.rows`, and standard output in `output.path`."""
SAVED_INPUT = "standard-input"
"""The file in a run's folder that keeps the rows which were piped in."""


def suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def rows_suffix(path: str) -> str:
    """The ending that gives the format, which in a gzipped file is the last but one."""
    return suffix(path[:-3] if suffix(path) == ".gz" else path)


def is_stream(output_path: str | None) -> bool:
    """An ending after the dash chooses the format, as in `-.csv`."""
    return output_path is not None and posixpath.splitext(output_path)[0] == STREAM


def folded_path(path: str) -> str:
    """Is the same for two spellings of one file, also on a file system that ignores letter case."""
    return posixpath.normpath(path).casefold()


def leaves_workspace(path: str) -> bool:
    return path.startswith(("/", "~/")) or posixpath.normpath(path).split("/")[0] == ".."


def in_git(path: str) -> bool:
    # Lower case, because macOS opens .GIT as .git.
    return ".git" in path.lower().split("/")
