"""How near the top of the patterns an odd edit comes, when it is planted in a real change.

    python benchmarks/odd_edits.py BEFORE AFTER

These are two copies of a project, the second changed by a tool such as `ruff check --fix`. Each kind of odd edit is
planted in ten random places, one at a time. An edit's rank is that of the first pattern which gains an occurrence on
its line, and a dash means that this pattern is a common one.
"""

import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from orchestrator.core.changes import Content, FileChange
from orchestrator.diff.occurrences import occurrences_in
from orchestrator.diff.patterns import Occurrence, Pattern, Patterns

PLANTINGS = 10
ODD_EDITS = {
    "flipped comparison": (r"(?<=\w) (==|===) ", " != "),
    "changed number": (r"(?<=[ (\[])(\d+)(?=[,)\]\s;])", r"\g<1>7"),
    "changed string": (r"""(?<=[ (]['"])[a-z]{4,}(?=['" ])""", "zebra"),
    "dropped line": (r"^ +[\w.]+(\(| = )[^(]*[\w)];?\n", ""),
    "dropped not": (r"(?<=if )not |(?<=if \()!", ""),
    "swapped arguments": (r"(?<=\w\()(\w+), (\w+)(?=\))", r"\2, \1"),
    "dropped argument": (r"(?<=\w\()(\w+), \w+(?=\))", r"\1"),
    "other name": (r"(?<=\w\.)[a-z_]{4,}(?=\()", "zebra"),
}


def occurrences(path: str, before: str, after: str) -> list[Occurrence]:
    return list(occurrences_in([FileChange(path, Content(before.encode(), 0), Content(after.encode(), 0))]))


def grouped(found: dict[str, list[Occurrence]]) -> list[Pattern]:
    patterns = Patterns(with_locations=True)
    for number, (path, each) in enumerate(found.items()):
        patterns.add(number, path, each)
    return patterns.unusual_first()


def places(files: dict[str, tuple[str, str]], regex: str, *, on_changed_lines: bool) -> Iterator[tuple[str, int]]:
    for path, (before, after) in files.items():
        old = {line.strip() for line in before.split("\n")}
        for number, line in enumerate(after.split("\n")):
            is_code = not line.lstrip().startswith(("#", "*", "//", ">>>"))
            if is_code and (line.strip() not in old) == on_changed_lines and re.search(regex, f"{line}\n"):
                yield path, number


def rank(patterns: list[Pattern], usual: set[str], path: str, line: int) -> str:
    """`usual` holds the labels that were there before the planting."""
    for number, pattern in enumerate(patterns, 1):
        there = (each for label, found in pattern.variants.items() if label not in usual for each in found)
        if any(at == path and hunk and hunk.new_start <= line <= hunk.new_end for _, at, hunk in there):
            return str(number) if pattern.is_rare else "-"
    return "-"


def main(before: Path, after: Path) -> None:
    paths = sorted(str(path.relative_to(before)) for path in before.rglob("*") if path.is_file())
    texts = {path: [(top / path).read_text(errors="replace") for top in (before, after)] for path in paths}
    files = {path: (old, new) for path, (old, new) in texts.items() if old != new}
    found = {path: occurrences(path, *sides) for path, sides in files.items()}
    patterns = grouped(found)
    print(f"{len(files)} files, {len(patterns)} patterns, {sum(each.times == 1 for each in patterns)} of them once")
    for on_changed_lines in (False, True):
        print("On lines that the tool has changed:" if on_changed_lines else "On other lines:")
        for kind, (regex, replacement) in ODD_EDITS.items():
            candidates, ranks = list(places(files, regex, on_changed_lines=on_changed_lines)), []
            for path, line in random.Random(0).sample(candidates, min(PLANTINGS, len(candidates))):
                lines = [f"{each}\n" for each in files[path][1].removesuffix("\n").split("\n")]
                lines[line] = re.sub(regex, replacement, lines[line], count=1)
                planted = found | {path: occurrences(path, files[path][0], "".join(lines))}
                usual = {each.labels[-1] for each in found[path]}
                ranks.append(rank(grouped(planted), usual, path, line))
            print(f"  {kind:<20}{' '.join(f'{each:>3}' for each in ranks)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
