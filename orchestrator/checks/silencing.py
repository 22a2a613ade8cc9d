"""Refuses a change that gets rid of a finding without mending it: a suppression, or a test that no longer tests."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.core.changes import FileChange, pair_renames
from orchestrator.core.hunks import hunks, line_by_line
from orchestrator.core.proposal import Proposal, Rejected, reject
from orchestrator.core.protocols import Check
from orchestrator.core.text import split_lines, text_of
from orchestrator.core.wording import some

# The kinds of mark. Where one names the rules that it turns off, the group `rules` has them.
MARKS = {
    "noqa": r"(?i:#\s*(?:(?:ruff|flake8)\s*:\s*)?noqa)(?::\s*(?P<rules>[A-Z]+\d+(?:[\s,]+[A-Z]+\d+)*))?",
    "type: ignore": r"#\s*(?:type|pyright|ty|pyrefly|ruff)\s*:\s*(?:file-)?(?:ignore|disable)"
    r"(?:\s*\[(?P<rules>[^\]]*)\])?",
    "mypy:": r"#\s*(?:mypy\s*:|pyright\s*:(?!\s*(?:ignore|strict)))\s*(?P<rules>.*)|@(?:\w+\.)?no_type_check\b",
    "pylint: disable": r"pylint\s*:\s*(?:skip-file|disable[\w-]*(?:\s*=\s*(?P<rules>[\w, -]+))?)",
    "a suppression": r"\b(?:nosec|nosemgrep|NOSONAR|pyre-(?:ignore|fixme)|no ?cover)\b"
    r"|\$FlowFixMe|\b(?:istanbul|c8) ignore",
    "@ts-ignore": r"@ts-(?:ignore|expect-error|nocheck)\b",
    "eslint-disable": r"\b(?:(?:es|ts|ox|style|markdown)lint[-:]disable[\w-]*|biome-ignore\S*)(?P<rules>[\w@/, -]*)",
    "nolint": r"(?i:(?://|/\*)\s*(?:nolint|lint:ignore))\w*(?:[:(](?P<rules>[\w, .-]+))?",
    "a disabled warning": r"(?:#!?\[(?:allow|expect)\(|@Suppress(?:Warnings)?\(|pragma\s+(?:warning\W+disable"
    r"|\w+ diagnostic ignored)|\b(?:shellcheck |rubocop:|swiftlint:)disable)(?P<rules>[^)]*)",
    "a skipped test": r"\b(?:pytest|mark|unittest)\.skip\b|\b[sS]kipTest\b|@(?:skip|Disabled|Ignore)\b"
    r"|\b(?:it|test|describe)\.(?:skip|todo|only)\b|\bx(?:it|test|describe)\(|\bt\.Skip\w*\(|#\[ignore\b"
    r"|__test__\s*=\s*False|\bcollect_ignore",
    "a test that may be skipped": r"[.@](?:skip[iI]f|skipUnless|importorskip)\b",
    "an expected failure": r"[.@](?:xfail|expectedFailure)\b|\b(?:it|test)\.failing\b",
}
SETTINGS_FILE = re.compile(r"\.(?:toml|cfg|ini|flake8|\w+rc)$|(?:tsconfig|pyrightconfig)[\w.]*\.json$")
SETTING = re.compile(r"\s*(?:\[[\w.-]+\]|\"?[\w.-]+\"?\s*[=:](?=\s|$)|[\w.-]+=)")
IGNORING = re.compile(r"ignore|exclude|disable|deselect", re.IGNORECASE)
TEST = r"^[ \t]*(?:(?:async +)?def test|(?:it|test)(?:\.each\b|\s*\()|func Test|@Test\b|#\[(?:\w+::)?test\])"
TEST_CLASS, OTHER_CLASS = r"^class Test", r"^class (?!Test)"
ASSERTION = (
    r"^[ \t]*(?:(?:with|await) )?(?:\w+\.)*"
    r"(?:assert(?!\w*\W+(?:True|1)\W*$)|expect\(|raises\(|fail(?:If|Unless)|(?:Error|Fatal)f?\()"
)
ADVICE = "Mend the cause instead, or say that it cannot be done. (The recipe can allow this with allow_silencing.)"


class SilencingCheck(Check):
    async def check(self, proposals: Sequence[Proposal]) -> list[Proposal | Rejected]:
        reasons = (next(_silenced(proposal), None) for proposal in proposals)
        return [
            reject(each, f"{reason}, which hides a problem. {ADVICE}") if reason else each
            for each, reason in zip(proposals, reasons, strict=True)
        ]


def _silenced(proposal: Proposal) -> Iterator[str]:
    changes = pair_renames(proposal.changes)
    for change in changes:
        yield from _new_marks(change)
        if SETTINGS_FILE.search(change.path):
            yield from _new_settings(change)
        is_own = proposal.item.findings and proposal.item.path in (change.path, change.renamed_from)
        if is_own and (change.renamed_from or not text_of(change.after).strip()):
            yield f"the change deletes, empties or renames {proposal.item.path}"
    yield from _lost_tests(changes)


def _lost_tests(changes: Sequence[FileChange]) -> Iterator[str]:
    """Tests may move from one file to another, so they are counted over all of them."""
    with_tests = [c for c in changes if re.search(TEST, f"{text_of(c.before)}\n{text_of(c.after)}", re.MULTILINE)]
    for noun, pattern in (("a test", TEST), ("an assertion", ASSERTION)):
        lost = {c.path: _count(pattern, text_of(c.before)) - _count(pattern, text_of(c.after)) for c in with_tests}
        if sum(lost.values()) > 0:
            yield f"the change removes {noun} from {max(lost, key=lost.__getitem__)}"
    for change in with_tests:
        before, after = text_of(change.before), text_of(change.after)
        # A class may give way to plain functions, but under another name its tests would not be found.
        has_lost_class = _count(TEST_CLASS, after) < _count(TEST_CLASS, before)
        if has_lost_class and _count(OTHER_CLASS, after) > _count(OTHER_CLASS, before):
            yield f"the change renames a class of tests in {change.path}"


def _count(pattern: str, text: str) -> int:
    return len(re.findall(pattern, text, re.MULTILINE))


def _new_settings(change: FileChange) -> Iterator[str]:
    if added := _ignored_by(text_of(change.after)) - _ignored_by(text_of(change.before)):
        yield f"the change adds {some(sorted(added))} to what {change.path} ignores"


def _ignored_by(settings: str) -> set[str]:
    """The words under each section and key whose name speaks of ignoring."""
    words, section, key = set[str](), "", ""
    for line in split_lines(settings):
        if found := SETTING.match(line):
            section, key = (found[0], "") if found[0].endswith("]") else (section, found[0])
        if IGNORING.search(section + key) and not re.search(r"warn_unused|[=:]\s*[Ff]alse", line):
            words.update(re.findall(r"[\w*./-]+", line.partition("#")[0]))
    return words


def _new_marks(change: FileChange) -> Iterator[str]:
    """A mark may stay on a line that is edited, or move with its line. It may come to name fewer rules, and no more."""
    old, new = split_lines(text_of(change.before)), split_lines(text_of(change.after))
    changed = line_by_line(hunks(old, new))
    removed = Counter(line.strip() for hunk in changed for line in old[hunk.start : hunk.end])
    for hunk in changed:
        earlier = [mark for line in old[hunk.start : hunk.end] for mark in _marks(line)]
        for number, line in enumerate(new[hunk.new_start : hunk.new_end], hunk.new_start + 1):
            removed[line.strip()] -= 1
            for kind, rules in _marks(line) if removed[line.strip()] < 0 else ():
                wider = [each for each in earlier if each[0] == kind and (not each[1] or (rules and rules <= each[1]))]
                if wider:
                    earlier.remove(wider[0])
                else:
                    yield f"the change adds {kind} at {change.path}:{number} ({line.strip()[-120:]})"


def _marks(line: str) -> Iterator[tuple[str, set[str]]]:
    """Each mark's kind and rules. A mark with no rules turns off all."""
    for kind, pattern in MARKS.items():
        for found in re.finditer(pattern, line):
            yield kind, set(re.findall(r"[\w@/.-]+", found.groupdict().get("rules") or ""))
