"""The files in which a command has findings. Each is one item."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from orchestrator.core.changes import fingerprint
from orchestrator.core.errors import InputError, Outdated
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Finding, Item
from orchestrator.core.keys import holds_secrets
from orchestrator.core.wording import count, first_lines, some
from orchestrator.ledger.traces import file_digest
from orchestrator.recipe.paths import LEDGER_FILE
from orchestrator.sources.file_finder import FileFinder, printable
from orchestrator.sources.files import FileSource
from orchestrator.sources.finding_formats import Reported, read_findings
from orchestrator.sources.inspection import LEAVE_OUT
from orchestrator.sources.source import NoItems

# A search exits with 1 when it finds nothing, or with 123 under xargs. One that filters a pipe may hide a crash.
_ENDS_IN_A_SEARCH = re.compile(
    r"(^|[;\n]|\|\||\bcd \S+ &&|\b(xargs|exec)( [^ |;&]+)*? )\s*(git )?([ef]?grep|rg|ag|ack) "
    r"""('[^']*'|"[^"]*"|[^|;&'"])*$"""
)
_FORMATS = "It must print lines such as `path:line: message`, tsc's `path(line,column): message`, or SARIF."


class FindingSource(FileSource):
    def items(self) -> Iterator[Item]:
        tree, by_file = self.workspace.tree, defaultdict[str, list[Finding]](list)
        for each in self._reported():
            by_file[tree.resolve(each.path) or os.path.normpath(each.path)].append(each.finding)
        findings = {printable(path): found for path, found in by_file.items()}
        try:
            for item in FileFinder(self.recipe, tree.root, self.notice, self.documents).find(sorted(by_file)):
                path = item.path or ""
                problem = item.problem
                if not problem and tree.ignored(path):
                    problem = f"git ignores it, so it is taken for a dependency or a generated file; {LEAVE_OUT}"
                in_order = sorted(dict.fromkeys(findings[path]), key=lambda each: each.line)
                if holds_secrets(posixpath.basename(path)):
                    in_order = [Finding(each.line, None, "not shown") for each in in_order]
                found_in = None if problem else file_digest(f"{tree.root}/{path}")
                yield replace(item, problem=problem, findings=tuple(in_order), found_in=found_in)
        except NoItems as nothing:
            if by_file:
                self.notice(str(nothing))

    def _reported(self) -> list[Reported]:
        """Raises InputError unless what the command printed can be taken for all that it has found."""
        result, command, root = self.command_result, self.recipe.items.findings, self.workspace.root
        assert result and command
        if result.was_cut_off:
            raise InputError(f"items.findings {result.failure}")
        is_file = cache(lambda path: os.path.isfile(os.path.join(root, path)))
        reported = [*read_findings(result.stdout, is_file), *read_findings(result.stderr, is_file)]
        placed = [each for each in reported if is_file(each.path)]
        if lost := [printable(each.path) or each.finding.message[:80] for each in reported if not is_file(each.path)]:
            stray = f"items.findings has findings that are in no file: {some(list(dict.fromkeys(lost)))}."
            if not placed:
                raise InputError(f"{stray} Its paths must be absolute, or relative to the workspace, {root}.")
            self.notice(stray)
        is_search = _ENDS_IN_A_SEARCH.search(command.run.strip()) is not None
        if not (placed or result.ok or (is_search and result.code in (1, 123) and not result.output)):
            advice = _FORMATS if result.output else "If that means that there is none, end the command with `|| true`."
            raise InputError(f"items.findings printed no finding, and {result.failure}\n{advice}")
        # A search of the whole workspace finds its own pattern in the ledger.
        said = [line for line in result.output.splitlines() if LEDGER_FILE not in line and line.strip("[]{} ")]
        if not placed and said and is_search:
            raise InputError(f"items.findings has found something, but does not say where. {_FORMATS} Add -Hn to it.")
        if not placed and said:
            self.notice(f"items.findings says: {said[-1].strip()[:200]}")
        return placed

    def load(self, attempt: Attempt) -> Input:
        given, item = super().load(attempt), attempt.item
        if fingerprint(given.basis[item.path or ""]) == item.found_in:
            return given
        if not attempt.comment:
            raise Outdated("the file has changed since its findings were listed")
        # The user is waiting for this item, and the comment says what is to be done.
        return given.with_attempt(replace(given.attempt, item=replace(item, findings=())))


def remaining_text(findings: tuple[Finding, ...]) -> str:
    """Names what is left in a file, for the user."""
    lines = [str(finding).partition("\n")[0] for finding in findings]
    verb = "remains" if len(findings) == 1 else "remain"
    return "\n".join([f"{count(len(findings), 'finding')} {verb}:", *first_lines(lines)])
