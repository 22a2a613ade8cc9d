"""How a commit says what of a run it holds, so that a later `commit` adds only what a branch lacks.

Whole batches are named in the trailer itself. For any other choice of changes, the trailer names a stored list.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from orchestrator.git.command import Git
from orchestrator.operations.commit import lists
from orchestrator.operations.commit.lists import ChangeKey, ChangeList

SPAN = re.compile(r"(\d{1,7})(?:-(\d{1,7}))?")
PAIR = re.compile(r"(\d{1,7})/(\d{1,12})")
RESULT = re.compile(r"(?:(\d{1,4})/)?([0-9A-Za-z]+)")


@dataclass
class CommitContents:
    """What one commit holds."""

    batches: set[int] = field(default_factory=set)
    undone: set[tuple[int, int]] = field(default_factory=set)
    """Pairs of a batch and an item. If the batch is in `batches` the item is left out, and otherwise taken back."""
    results: dict[int, str] = field(default_factory=dict)
    """By the index of a step, the name of a version of its output file."""
    listed: ChangeList = field(default_factory=ChangeList)
    """Single changes, of batches that it does not hold whole."""
    skipped: ChangeList = field(default_factory=ChangeList)
    """What `--skip` has left out of the command that made it."""

    def add(self, later: Self) -> None:
        self.batches |= later.batches
        self.undone |= later.undone
        self.results |= later.results
        self.listed |= later.listed
        self.skipped |= later.skipped

    def trailers(self, run_folder: Path) -> str:
        """The trailers for the commit's message. The lists that they name are stored in the run's folder."""
        values = {
            "Batches": spans(self.batches, " "),
            "Undone": " ".join(f"{batch}/{item}" for batch, item in sorted(self.undone)),
            "Results": " ".join(f"{step + 1}/{name}" if step else name for step, name in sorted(self.results.items())),
            "Part": lists.store(run_folder, self.listed) if self.listed else "",
            "Skipped": lists.store(run_folder, self.skipped) if self.skipped else "",
        }
        return "".join(f"Orchestrator-{key}: {run_folder.name} {value}\n" for key, value in values.items() if value)


def spans(numbers: Iterable[int], separator: str = ", ") -> str:
    """As in "1-4, 7"."""
    present = set(numbers)
    firsts = sorted(n for n in present if n - 1 not in present)
    lasts = sorted(n for n in present if n + 1 not in present)
    return separator.join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


class BranchContents:
    """What of the run the commits up to `tip` hold. With `beyond`, only the commits of `beyond..tip` count."""

    def __init__(self, git: Git, run_folder: Path, tip: str | None, beyond: str | None = None) -> None:
        self.commits: dict[str, CommitContents] = {}
        """Oldest first."""
        self.unlisted: list[str] = []
        """The commits whose list of changes is not in the run's folder."""
        self.unlisted_skips: list[str] = []
        """The commits whose list of what was skipped is not there."""
        self.skipped = ChangeList()
        self.results: dict[int, str] = {}
        self.slice_title = ""
        self._by_batch: dict[int, list[str]] = defaultdict(list)
        self._by_change: dict[ChangeKey, str] = {}
        self._undone: set[tuple[int, int]] = set()
        self._taken_back: set[ChangeKey] = set()
        if tip:
            self._read(git, run_folder, [tip, f"^{beyond}"] if beyond else [tip])

    def commit_with(self, batch: int, item: int, path: str) -> str | None:
        """The commit that brought this change, even if a later one has taken it back."""
        for commit in self._by_batch.get(batch, ()):
            if (batch, item) not in self.commits[commit].undone:
                return commit
        return self._by_change.get((batch, path))

    def takes_back(self, batch: int, item: int, path: str) -> bool:
        return (batch, item) in self._undone or (batch, path) in self._taken_back

    def has_whole(self, batch: int) -> bool:
        return batch in self._by_batch

    def _read(self, git: Git, run_folder: Path, revisions: list[str]) -> None:
        run = run_folder.name
        # `git merge --squash` indents the messages that it quotes.
        trailer = re.compile(
            rf"^[ \t]*Orchestrator-(Batches|Undone|Results|Part|Skipped): {re.escape(run)} (.*)$", re.M
        )
        options = ("--topo-order", "--reverse", "--fixed-strings", f"--grep={run}", "--format=%x00%H%n%B")
        for message in git.line("rev-list", *options, *revisions, "--").split("\0")[1:]:
            commit, contents = message.partition("\n")[0], CommitContents()
            for key, value in trailer.findall(message):
                if found := _parsed(key, value.strip(), run_folder):
                    contents.add(found)
                else:
                    (self.unlisted_skips if key == "Skipped" else self.unlisted).append(commit[:10])
            if contents != CommitContents():
                self._add(commit, contents)

    def _add(self, commit: str, contents: CommitContents) -> None:
        self.commits[commit] = contents
        self.results |= contents.results
        self.slice_title = contents.listed.slice_title or self.slice_title
        self.skipped |= contents.skipped
        for batch in contents.batches:
            self._by_batch[batch].append(commit)
        self._by_change |= dict.fromkeys(contents.listed.changes, commit)
        self._undone |= {(batch, item) for batch, item in contents.undone if batch not in contents.batches}
        self._taken_back |= contents.listed.taken_back


def _parsed(key: str, value: str, run_folder: Path) -> CommitContents | None:
    if key == "Batches":
        return CommitContents({n for low, high in SPAN.findall(value) for n in range(int(low), int(high or low) + 1)})
    if key == "Undone":
        return CommitContents(undone={(int(batch), int(item)) for batch, item in PAIR.findall(value)})
    if key == "Results":
        found = filter(None, map(RESULT.fullmatch, value.split()))
        return CommitContents(results={int(result[1] or 1) - 1: result[2] for result in found})
    if (listed := lists.load(run_folder, value)) is None:
        return None
    return CommitContents(skipped=listed) if key == "Skipped" else CommitContents(listed=listed)
