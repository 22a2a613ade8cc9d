"""Commits say in their trailers what of a run they hold. So the branch alone tells what is left to commit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from orchestrator.git.command import Git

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
