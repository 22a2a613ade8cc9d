"""An item as it reads at one moment, and what a model is shown of it."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from orchestrator.core.changes import Content, digest
from orchestrator.core.excerpts import LARGE_FILE, Excerpt, excerpt, header, lines_matching
from orchestrator.core.hunks import Hunk, hunks
from orchestrator.core.item import Attempt, Finding, Item, SavedDraft
from orchestrator.core.markup import as_json
from orchestrator.core.picture import Picture
from orchestrator.core.text import TextFile, split_lines


@dataclass(frozen=True)
class Input:
    """What a worker is given: an attempt, with the item's content as its source has just loaded it."""

    attempt: Attempt
    text: str | None = None
    """The item's text as it is in the workspace, without any draft."""
    row: dict[str, Any] | None = None
    file: TextFile | None = None
    basis: dict[str, Content | None] = field(default_factory=dict)
    """The item's file and its target, as they were read. A proposal lands only if they are still the same."""
    may_excerpt: bool = False
    matching: re.Pattern[str] | None = None
    """What an excerpt is to show, besides the findings."""
    is_partly_seen: bool = False
    """The model has edited the draft since it was shown an excerpt, so that excerpt's places no longer hold."""
    is_document: bool = False
    """Whether `text` was made from a file that is not plain text, such as a PDF."""
    document_digest: str | None = None
    """The hash of such a file. The file is not in `basis`, since it may be too large to keep in memory."""
    pictures: tuple[Picture, ...] = ()
    rows: list[dict[str, Any]] | None = None
    """With `group_by`: the rows that have the values in `row`."""

    @property
    def item(self) -> Item:
        return self.attempt.item

    @property
    def draft(self) -> SavedDraft | None:
        return self.attempt.draft

    @cached_property
    def drafted_text(self) -> str | None:
        """The item's text with the draft's changes. In a job with a target, a draft never has the item's own file."""
        return self.draft.texts.get(self.item.path or "", self.text) if self.draft else self.text

    @cached_property
    def body(self) -> str:
        """The item as a model reads it."""
        if self.rows is not None:
            return "".join(f"{as_json(row)}\n" for row in self.rows)
        if self.drafted_text is None:
            return as_json(self.row)
        return self.excerpt.text if self.excerpt else self.drafted_text

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for items which differ only in their ids. A draft or an excerpt does not change it."""
        item, text = self.item, self.body if self.text is None else self.text
        said = f"{(item.path, item.target, item.values)!r}{text}{item.findings or ''}"
        said += "".join(picture.digest for picture in self.pictures)
        said += "" if self.rows is None else as_json(self.row)
        return digest(said.encode(errors="surrogatepass"))[:32]

    @cached_property
    def findings(self) -> list[Finding]:
        """The item's findings, with their line numbers as they are in the draft."""
        return [replace(each, line=_moved(each.line - 1, self._drafted_hunks) + 1) for each in self.item.findings]

    @cached_property
    def excerpt(self) -> Excerpt | None:
        text, attempt = self.drafted_text, self.attempt
        if not self.may_excerpt or attempt.wants_whole or text is None or len(text) < LARGE_FILE:
            return None
        matches = lines_matching(text, self.matching) if self.matching else set()
        # A pattern that only finds an import picks the files, and says nothing of where the work is.
        if not self.findings and matches.issubset(header(split_lines(text))):
            return None
        places = matches | {finding.line - 1 for finding in self.findings}
        if attempt.failure or attempt.comment:
            places |= {n for hunk in self._drafted_hunks for n in (hunk.new_start, hunk.new_end - 1)}
            named = re.findall(rf"{re.escape(self.item.path or '')}(?:[:(]|\", line )(\d{{1,9}})", attempt.failure)
            places |= {int(number) - 1 for number in named}
        return excerpt(text, places)

    @cached_property
    def _drafted_hunks(self) -> list[Hunk]:
        return hunks(split_lines(self.text or ""), split_lines(self.drafted_text or "")) if self.draft else []

    def with_attempt(self, attempt: Attempt) -> Self:
        return replace(self, attempt=attempt)

    def with_draft(self, draft: SavedDraft | None) -> Self:
        return self.with_attempt(replace(self.attempt, draft=draft))

    def showing(self, text: str, findings: tuple[Finding, ...] = ()) -> Self:
        """The item with just this text, for showing a piece of it."""
        attempt = replace(self.attempt, item=replace(self.item, findings=findings), draft=None)
        return replace(self, attempt=attempt, text=text, rows=None, may_excerpt=False)


def _moved(line: int, changed: list[Hunk]) -> int:
    """Returns where a line, counted from 0, stands after these changes."""
    shift = 0
    for hunk in changed:
        if line < hunk.start:
            break
        if line < hunk.end:
            return min(hunk.new_start + line - hunk.start, max(hunk.new_start, hunk.new_end - 1))
        shift = hunk.new_end - hunk.end
    return line + shift
