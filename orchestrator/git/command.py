"""Runs git, with nothing in the environment that could point it at another repository."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from orchestrator.core.errors import InputError, Interrupted
from orchestrator.core.frozen import frozen
from orchestrator.git.listing import git_environment

EXECUTABLE, REGULAR, SUBMODULE = "100755", "100644", "160000"
# These would have a private index leave files in .git, or lack the folders outside a sparse checkout.
PLAIN_INDEX = ("core.splitIndex", "core.fsmonitor", "core.sparseCheckout", "index.sparse")


class GitFailed(InputError):
    """A git command ended with an error."""


@frozen
class TreeEntry:
    """A file in a tree or in the index."""

    mode: str
    object_id: str


@frozen
class Blob:
    """A file as git stores it: after filters, and after line ends are converted."""

    mode: str
    data: bytes


@frozen
class FileStat:
    path: str
    added: int
    removed: int
    renamed_from: str | None


class Git:
    """The repository around a workspace. Paths start at `top`, and `prefix` leads from there to the workspace."""

    def __init__(self, workspace: Path) -> None:
        self.top = workspace
        self._stored: dict[Blob, TreeEntry] = {}
        found = self._start(["rev-parse", "--show-toplevel"])
        if found.returncode:
            raise InputError(
                f"{workspace} is not in a git work tree that can be used. {_words(found)}\n"
                "Run `git init` there, or take the changes as a patch from `orchestrator diff`."
            )
        self.prefix = self.line("rev-parse", "--show-prefix")
        self.top = Path(os.fsdecode(found.stdout.removesuffix(b"\n")))

    def run(self, *arguments: str, feed: bytes = b"", index: Path | None = None, fine: Sequence[int] = (0,)) -> bytes:
        """`feed` is git's input, `index` replaces the user's index, and `fine` has the exit codes that are no error."""
        done = self._start(arguments, feed, index)
        if done.returncode < 0:
            raise Interrupted(f"git {arguments[0]} was stopped. Give the command again.")
        if done.returncode not in fine:
            raise GitFailed(f"git {arguments[0]} failed. {_words(done)}\nMend that, and retry.")
        return done.stdout

    def line(self, *arguments: str, feed: bytes = b"", index: Path | None = None) -> str:
        return os.fsdecode(self.run(*arguments, feed=feed, index=index).removesuffix(b"\n"))

    def ask(self, *arguments: str) -> str | None:
        """Returns None if git says no."""
        done = self._start(arguments)
        return None if done.returncode else os.fsdecode(done.stdout.removesuffix(b"\n"))

    @contextmanager
    def private_index(self, commit: str | None) -> Iterator[Path]:
        """A temporary index that holds this commit's files, so that the user's index is not touched."""
        with tempfile.TemporaryDirectory(prefix="orchestrator-") as folder:
            index = Path(folder, "index")
            self.run("read-tree", commit or "--empty", index=index)
            yield index

    def commit_at(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", f"{ref}^{{commit}}")

    def is_on(self, setting: str, *, default: bool = False) -> bool:
        found = self.ask("config", "--type=bool-or-str", "--get", setting)
        return default if found is None else found != "false"

    def tree(self, commit: str | None) -> dict[str, TreeEntry]:
        entries = {}
        for record in records(self.run("ls-tree", "-r", "-z", commit)) if commit else ():
            details, _, path = record.partition("\t")
            mode, _, object_id = details.split()
            entries[path] = TreeEntry(mode, object_id)
        return entries

    def read(self, entries: dict[str, TreeEntry]) -> dict[str, Blob]:
        """A submodule has no content here, so its commit's id stands for it."""
        blobs = {path: Blob(SUBMODULE, it.object_id.encode()) for path, it in entries.items() if it.mode == SUBMODULE}
        files = {path: entry for path, entry in entries.items() if path not in blobs}
        if not files:
            return blobs
        feed = "".join(f"{entry.object_id}\n" for entry in files.values()).encode()
        # Each object comes as a line that ends in its size, its content, and a line end.
        output, position = self.run("cat-file", "--batch", feed=feed), 0
        for path, entry in files.items():
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise InputError(f"The repository lacks the content of {path}. Fetch it, or run `git fsck`.")
            end = start + int(size)
            blobs[path] = Blob(entry.mode, output[start:end])
            position = end + 1
        return blobs

    def store(self, blobs: Iterable[Blob | None]) -> dict[Blob, TreeEntry]:
        """Writes the blobs to the repository without filters, in one process. No blob is written twice."""
        asked = dict.fromkeys(filter(None, blobs))
        if wanted := [blob for blob in asked if blob not in self._stored]:
            self._stored |= self._write(wanted)
        return {blob: self._stored[blob] for blob in asked}

    def _write(self, wanted: Sequence[Blob]) -> dict[Blob, TreeEntry]:
        with tempfile.TemporaryDirectory(prefix="orchestrator-") as folder:
            files = [Path(folder, str(number)) for number in range(len(wanted))]
            for file, blob in zip(files, wanted, strict=True):
                file.write_bytes(blob.data)
            feed = b"".join(bytes(file) + b"\n" for file in files)
            ids = self.line("hash-object", "-w", "--no-filters", "--stdin-paths", feed=feed).split()
        return {blob: TreeEntry(blob.mode, object_id) for blob, object_id in zip(wanted, ids, strict=True)}

    def stage(self, entries: dict[str, TreeEntry | None], index: Path | None = None) -> None:
        """None removes a file."""
        # Removals first: a folder may take a file's name.
        if gone := [path for path, entry in entries.items() if entry is None]:
            self.run("update-index", "--force-remove", "-z", "--stdin", feed=joined(gone), index=index)
        if lines := [f"{entry.mode} {entry.object_id}\t{path}" for path, entry in entries.items() if entry]:
            self.run("update-index", "-z", "--index-info", feed=joined(lines), index=index)

    def uncommitted(self, *paths: str) -> list[str]:
        """The edited and untracked files, the tracked ones first. The user's index is left as it is."""
        status = ("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return [record[3:] for record in records(self.run(*status, "--", *paths))]

    def differences(self, old: str | None, new: str) -> list[FileStat]:
        """Between two trees or commits, as a pull request would count them."""
        old = old or self.line("hash-object", "-t", "tree", "--stdin")
        fields, found = iter(records(self.run("diff-tree", "-r", "-z", "--numstat", "-M", old, new))), []
        for record in fields:
            added, removed, path = record.split("\t", 2)
            origin, path = (None, path) if path else (next(fields), next(fields))
            # A binary file has a dash for each count.
            found.append(FileStat(path, int(added.replace("-", "0")), int(removed.replace("-", "0")), origin))
        return found

    def _start(
        self, arguments: Sequence[str], feed: bytes = b"", index: Path | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        environment = git_environment()
        command = ["git"]
        if index:
            environment["GIT_INDEX_FILE"] = str(index)
            command += [part for setting in PLAIN_INDEX for part in ("-c", f"{setting}=false")]
        # Not a pipe: if this process is killed, git must not act on half of its input.
        with tempfile.TemporaryFile() as source:
            source.write(feed)
            source.seek(0)
            try:
                return subprocess.run(
                    [*command, *arguments],
                    cwd=self.top,
                    env=environment,
                    stdin=source,
                    capture_output=True,
                    # A signal to the whole process group must not stop git between one branch and the next.
                    start_new_session=arguments[0] == "update-ref",
                )
            except FileNotFoundError:
                raise InputError(
                    "git is not on PATH. Install it, or take the changes as a patch from `orchestrator diff`."
                ) from None


def joined(paths: Iterable[str]) -> bytes:
    """Input for a git command with `-z`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def records(output: bytes) -> list[str]:
    """Splits the output of a git command with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def _words(done: subprocess.CompletedProcess[bytes]) -> str:
    return f"git says: {done.stderr.decode(errors='replace').strip()}"
