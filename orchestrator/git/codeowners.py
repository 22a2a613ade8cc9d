"""Who owns a file, by the rules that GitHub gives for CODEOWNERS."""

import os
import re
from collections import defaultdict
from itertools import takewhile

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.paths import folders_of
from orchestrator.git.command import EXECUTABLE, REGULAR, Git

LOCATIONS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
"""The first that exists is the only one that counts."""
SIZE_LIMIT = 3 * 2**20
_LINE = re.compile(r"((?:\\.|[^ \t])+)([^#]*)")
_OWNER = re.compile(r"@[\w-]+(?:/[\w.-]+)?|[\w.%+'-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_ESCAPED = re.compile(r"\\.")
_TOKEN = re.compile(r"\\?.")
_WILDCARD = re.compile(r"[*?\\]")


@frozen
class Rule:
    line: int
    regex: re.Pattern[str]
    owners: tuple[str, ...]


class CodeOwners:
    def __init__(self, text: str, path: str = "CODEOWNERS") -> None:
        self.path = path
        self.skipped: dict[int, str] = {}
        """Why GitHub skips a line, by its number."""
        # A large file has thousands of rules, so each is kept under the fixed start of its pattern.
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        spellings: dict[str, str] = {}
        for number, line in enumerate(text.split("\n"), 1):
            found = _LINE.match(line.strip(" \t\r"))
            if not found or found[1].startswith("#"):
                continue
            pattern, names = found[1], found[2].split()
            if problem := _problem(pattern, names):
                self.skipped[number] = problem
                continue
            owners = sorted({spellings.setdefault(name.lower(), name) for name in names}, key=str.lower)
            segments = _segments(pattern)
            start = "/".join(takewhile(lambda segment: not _WILDCARD.search(segment), segments))
            self._rules[start].append(Rule(number, _regex(segments), tuple(owners)))

    def of(self, path: str) -> tuple[str, ...]:
        """For a path from the repository's top. The same owners always come in the same order and spelling."""
        rules = (rule for start in ("", *folders_of(path), path) for rule in self._rules.get(start, ()))
        last = max((rule for rule in rules if rule.regex.match(f"{path}/")), key=lambda rule: rule.line, default=None)
        return last.owners if last else ()


def read_codeowners(git: Git, commit: str | None) -> CodeOwners:
    """As it is in that commit, since GitHub goes by a pull request's base."""
    tree = git.tree(commit)
    path = next((path for path in LOCATIONS if path in tree), None)
    if path is None:
        if on_disk := next((path for path in LOCATIONS if (git.top / path).is_file()), None):
            raise InputError(f"{on_disk} is not committed, and GitHub reads only what is. Commit it first.")
        raise InputError(
            f"--by owner needs a CODEOWNERS file, and {git.top} has none of {', '.join(LOCATIONS)}. "
            "Commit one, or use --by folder."
        )
    blob = git.read({path: tree[path]})[path]
    if blob.mode not in (REGULAR, EXECUTABLE):
        raise InputError(f"{path} is a link or a submodule in git. Commit a plain file there, or use --by folder.")
    if len(blob.data) >= SIZE_LIMIT:
        raise InputError(f"{path} is not under 3 MB, so GitHub does not load it. Shorten it, or use --by folder.")
    if b"\0" in blob.data:
        raise InputError(f"{path} is not UTF-8 text. Save it as that and commit it, or use --by folder.")
    if re.search(rb"\r[^\r\n]", blob.data):
        raise InputError(f"{path} has lines that end in CR alone. Save it with LF and commit it, or use --by folder.")
    # Decoded as git's paths are, so that equal bytes match in any locale.
    return CodeOwners(os.fsdecode(blob.data.removeprefix(b"\xef\xbb\xbf")), path)


def _problem(pattern: str, owners: list[str]) -> str | None:
    plain = _ESCAPED.sub("x", pattern)
    if pattern.startswith("!"):
        return "! does not negate a pattern"
    if pattern.startswith("\\#"):
        return "a pattern cannot start with #"
    if "[" in plain or "]" in plain:
        return "[ and ] must be escaped with \\"
    if "***" in plain or "\\" in plain:
        return "the pattern is not valid"
    if strange := next((owner for owner in owners if not _OWNER.fullmatch(owner)), None):
        return f"{strange[:40]} is not a @user, an @org/team or an email address"
    return None


def _segments(pattern: str) -> list[str]:
    """From the repository's top. Only a slash at the start or in the middle ties a pattern to that."""
    inner = pattern.removesuffix("/")
    segments = inner.removeprefix("/").split("/") if "/" in inner else ["**", inner]
    segments += ["**"] if pattern.endswith("/") else []
    return [each for at, each in enumerate(segments) if segments[at : at + 2] != ["**", "**"]]


def _regex(segments: list[str]) -> re.Pattern[str]:
    """Matches the start of a path that has a slash after it, so that a folder's rule covers all that is in it."""
    pieces = ["(?:[^/]+/)*" if segment == "**" else _name_regex(segment) for segment in segments]
    if segments[-1] == "**":
        pieces[-1] = "[^/]"
    elif segments[-1] == "*":
        pieces.append(r"\Z")  # Unlike in .gitignore, `docs/*` stops at the files directly in docs.
    return re.compile("".join(pieces))


def _name_regex(segment: str) -> str:
    stretches = [""]
    for token in _TOKEN.findall(segment):
        if token == "*":
            stretches.append("")
        else:
            stretches[-1] += "[^/]" if token == "?" else re.escape(token[-1])
    if len(stretches) == 1:
        return f"{stretches[0]}/"
    # Each stretch between two stars takes its first match for good, or many stars would take exponential time.
    first, *middle, last = stretches
    return first + "".join(f"(?>[^/]*?{stretch})" for stretch in middle) + f"[^/]*{last}/"
