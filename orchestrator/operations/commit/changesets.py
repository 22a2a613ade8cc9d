"""What of a run a branch does not have yet. Commits say in their trailers what they hold, so the branch alone tells."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from orchestrator.core.changes import Batch, Content, FileChange, digest, pair_renames
from orchestrator.git.command import Git
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.workspace import files
from orchestrator.workspace.history import as_it_stands

SPAN = re.compile(r"(\d{1,7})(?:-(\d{1,7}))?")
PAIR = re.compile(r"(\d{1,7})/(\d{1,12})")
RESULT = re.compile(r"(?:(\d{1,4})/)?([0-9A-Za-z]+)")


@dataclass
class CommittedParts:
    batches: set[int] = field(default_factory=set)
    undone: set[tuple[int, int]] = field(default_factory=set)
    """Batch and item of each change that is left out or taken back."""
    results: dict[int, str] = field(default_factory=dict)
    """By the index of a step, the name of a version of its output file."""

    def add(self, later: "CommittedParts") -> None:
        self.batches |= later.batches
        self.undone |= later.undone
        self.results |= later.results

    def trailers(self, run: str) -> str:
        values = {
            "Batches": spans(self.batches, " "),
            "Undone": " ".join(f"{batch}/{item}" for batch, item in sorted(self.undone)),
            "Results": " ".join(f"{step + 1}/{name}" if step else name for step, name in sorted(self.results.items())),
        }
        return "".join(f"Orchestrator-{key}: {run} {value}\n" for key, value in values.items() if value)


def spans(numbers: Iterable[int], separator: str = ", ") -> str:
    """As in "1-4, 7"."""
    present = set(numbers)
    firsts = sorted(n for n in present if n - 1 not in present)
    lasts = sorted(n for n in present if n + 1 not in present)
    return separator.join(f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


def holdings(git: Git, tip: str | None, run: str) -> dict[str, CommittedParts]:
    """By commit, oldest first."""
    if tip is None:
        return {}
    # `git merge --squash` indents the messages that it quotes.
    trailer = re.compile(rf"^[ \t]*Orchestrator-(Batches|Undone|Results): {re.escape(run)} (.*)$", re.MULTILINE)
    options = ("--topo-order", "--reverse", "--fixed-strings", f"--grep={run}", "--format=%x00%H%n%B")
    found = {}
    for message in git.line("rev-list", *options, tip, "--").split("\0")[1:]:
        holding = found[message.partition("\n")[0]] = CommittedParts()
        for key, value in trailer.findall(message):
            if key == "Batches":
                holding.batches |= {
                    n for low, high in SPAN.findall(value) for n in range(int(low), int(high or low) + 1)
                }
            elif key == "Undone":
                holding.undone |= {(int(batch), int(item)) for batch, item in PAIR.findall(value)}
            else:
                for result in filter(None, map(RESULT.fullmatch, value.split())):
                    holding.results[int(result[1] or 1) - 1] = result[2]
    return found


@dataclass(frozen=True, slots=True)
class Changeset:
    step: int
    """The index of the step whose work it is."""
    title: str
    note: str
    holding: CommittedParts
    changes: list[FileChange]
    """With renames paired, and paths from the top of the repository."""
    undoes: str | None = None
    """The commit that has the changes which this one takes back."""


def changesets_left(git: Git, tip: str | None, ledger: Ledger, outputs: dict[int, str]) -> list[Changeset]:
    """`outputs` has the path of each output file, by the index of its step."""
    commits, held = holdings(git, tip, ledger.name), CommittedParts()
    for holding in commits.values():
        held.add(holding)
    left = [*_undone(ledger, commits, held), *_landed(ledger, held)]
    for index, output in outputs.items():
        # Before the batches of later steps, which may read or edit the file.
        place = next((n for n, each in enumerate(left) if each.step > index and not each.undoes), len(left))
        left[place:place] = _results(ledger.steps[index], held.results.get(index), output)
    return [replace(each, changes=_from_top(git.prefix, each.changes)) for each in left]


def _undone(ledger: Ledger, commits: dict[str, CommittedParts], held: CommittedParts) -> Iterator[Changeset]:
    """What was undone after it was committed. This comes first: a later batch may do the same items again."""
    commit_of = {batch: commit for commit, holding in commits.items() for batch in holding.batches}
    for batch in reversed(ledger.batches.all()):
        if batch.number not in commit_of or batch.kept == batch.items:
            continue
        outcomes = {
            (batch.number, each.item.number): each
            for each in ledger.batches.outcomes(batch.number)
            if each.undone_after is not None and (batch.number, each.item.number) not in held.undone
        }
        if changes := [_inverse(change) for each in outcomes.values() for change in pair_renames(each.changes)]:
            title = f"undo part of batch {batch.number}" if batch.kept else f"undo batch {batch.number}"
            note = f"Takes back {_items(len(outcomes))}."
            holding = CommittedParts(undone=set(outcomes))
            yield Changeset(batch.step, title, note, holding, changes[::-1], commit_of[batch.number])


def _inverse(change: FileChange) -> FileChange:
    return FileChange(
        change.renamed_from or change.path, change.after, change.before, change.renamed_from and change.path
    )


def _landed(ledger: Ledger, held: CommittedParts) -> Iterator[Changeset]:
    for batch, outcomes in as_it_stands(ledger.batches):
        changes = [change for each in outcomes for change in pair_renames(each.changes)]
        if changes and batch.number not in held.batches:
            everything = ledger.batches.outcomes(batch.number) if batch.kept < batch.items else []
            undone = {(batch.number, each.item.number) for each in everything if each.undone_after is not None}
            holding = CommittedParts({batch.number}, undone)
            yield Changeset(batch.step, f"batch {batch.number}", _note(batch), holding, changes)


def _note(batch: Batch) -> str:
    flag = f" Flagged: {' '.join(batch.flag.split())}" if batch.flag else ""
    return f"{_items(batch.kept)} by the {'sub-agent' if batch.worker == 'agent' else batch.worker}.{flag}"


def _results(step: StepLedger, committed: str | None, output: str) -> list[Changeset]:
    """The output file as the run wrote it, without what the user has edited in it since."""
    written, done = files.read(step.last_written(os.path.basename(output)), limit=2**31), step.items.tally().done
    if written is None or not (committed or done):
        return []
    if (version := digest(written.data)[:16]) == committed:
        return []
    # The next commit of this file is worked out against this copy.
    draft = step.folder / "committed-draft"
    draft.write_bytes(written.data)
    draft.replace(step.folder / f"committed-{version}")
    before = files.read(step.folder / f"committed-{committed}", limit=2**31) if committed else None
    change = FileChange(output, before and Content(before.data, 0o644), Content(written.data, 0o644))
    holding = CommittedParts(results={step.index: version})
    return [Changeset(step.index, "results", f"Results for {_items(done)}.", holding, [change])]


def _from_top(prefix: str, changes: Iterable[FileChange]) -> list[FileChange]:
    return [
        replace(change, path=prefix + change.path, renamed_from=change.renamed_from and prefix + change.renamed_from)
        for change in changes
    ]


def _items(number: int) -> str:
    return "1 item" if number == 1 else f"{number:,} items"
