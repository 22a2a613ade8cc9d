"""Has the sub-agent do a file that is too large for one request part by part, cut at definitions or headings."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from orchestrator.core.errors import ItemError
from orchestrator.core.excerpts import DEFINITION
from orchestrator.core.input import Input
from orchestrator.core.item import Finding
from orchestrator.core.markup import as_json, element, escape, size_of
from orchestrator.core.text import split_lines
from orchestrator.models.conversation import Json
from orchestrator.workers.agent.answers import entries_by_id, only_entry, read_entry
from orchestrator.workers.agent.request import MOST_FINDINGS, feedback_text, findings_text, item_text, other_files
from orchestrator.workspace.workspace import Workspace

EXPLANATION = (
    "The file is too large for one request, so the item below is one part of it. Answer for that part alone, as if it "
    'were the whole file: each "old" must occur once in the part, and a whole text replaces only the part.'
)
FRAME_BYTES = 700
Ask = Callable[[str, int], Awaitable[Json | None]]
HEADING = re.compile(r"#{1,6} |={1,6} |\\(chapter|(sub)*section)\b|\s*<h[1-6]\b")
UNDERLINE = re.compile(r"([=\-~^*#])\1{2,}\s*$")
FENCE = re.compile(r"\s*(```|~~~)")
LEADS_IN = ("@", "#", "//", "/*", "*")
PROSE = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc", ".tex", ".html")
HEADER_SHARE = 5
# From the best place to cut to the worst.
SECTION, INNER, PARAGRAPH, ANYWHERE = range(4)


async def answer_in_parts(
    workspace: Workspace, given: Input, room: int, attempts: int, ask: Ask, seen: dict[str, str]
) -> Json:
    """`ask` takes a request's text and the number of the try. The other files that are shown go into `seen`.

    Raises ItemError if a part gets no usable answer.
    """
    item, whole_text = given.item, given.drafted_text
    assert item.path and whole_text is not None
    others, fingerprints = other_files(given.attempt.also_show, workspace, room // 3)
    seen |= fingerprints
    room -= sum(size_of(text) + 2 for text in others)
    feedback_room = room // 6
    findings_room = min(room // 3, size_of(findings_text(given)))
    room -= feedback_room + findings_room + FRAME_BYTES + size_of(item_text(given.showing("")))
    pieces = split(whole_text, item.path, room)
    entry: Json = {"id": item.id, "edits": [], "files": []}
    texts: list[str] = []
    lines_before, last_line = 0, len(split_lines(whole_text))
    for number, text in enumerate(pieces.parts, 1):
        header = [element("start_of_file", pieces.header)] if number > 1 and pieces.header else []
        start, lines_before = lines_before, lines_before + len(split_lines(text))
        findings = _findings_in(given, start, lines_before, last_line)
        if given.findings and not (findings or given.attempt.failure or given.attempt.comment):
            texts.append(text)
            continue
        part = given.with_attempt(replace(given.attempt, candidate="")).showing(text, findings)
        while len(part.findings) > 1 and size_of(findings_text(part)) > findings_room:
            part = part.showing(text, part.item.findings[:-1])  # The next round has the rest.
        for tries in range(attempts):
            shown = item_text(part, more={"part": f"{number} of {len(pieces.parts)}"})
            sections = [EXPLANATION, *header, *feedback_text(part, feedback_room), *others, shown]
            answer = await ask("\n\n".join(sections), tries)
            try:
                found = only_entry((entries_by_id(answer) or {}).get(item.id, []))
                if found.get("problem"):
                    return found
                texts.append(_take(workspace, part, found, entry))
                break
            except ItemError as error:
                part = replace(part, attempt=replace(part.attempt, failure=str(error), candidate=as_json(answer)))
        else:
            raise ItemError(f"part {number} of {len(pieces.parts)} got no usable answer: {part.attempt.failure}")
    # The entry is read as a model's would be, which takes the escapes out once more.
    whole = "".join(texts) if escape(whole_text) == whole_text else escape("".join(texts))
    entry["files"].append({"path": item.own_file, "text": whole})
    return entry


def _findings_in(given: Input, start: int, end: int, last: int) -> tuple[Finding, ...]:
    """Those after line `start` and up to line `end`, counted from there. One without a line goes to every part."""
    inside = (each for each in given.findings if not each.line or start < min(each.line, last) <= end)
    return tuple(replace(each, line=max(0, each.line - start)) for each in inside)[:MOST_FINDINGS]


def _take(workspace: Workspace, part: Input, found: Json, entry: Json) -> str:
    """Gives the part's new text. What the answer does besides goes into `entry`."""
    draft, item = read_entry(found, part, workspace), part.item
    if draft.delete:
        raise ItemError("a part cannot delete its file")
    own = {item.path, item.target, draft.rename_to and workspace.resolve(draft.rename_to)}
    if draft.rename_to:
        entry["rename_to"] = draft.rename_to
    for key in ("edits", "files"):
        named = [each for each in found.get(key, []) if each.get("path")]
        entry[key] += [each for each in named if workspace.resolve(each["path"]) not in own]
    texts = (draft.text, *(text for path, text in draft.files.items() if path in own), part.text)
    return next(text for text in texts if text is not None)


@dataclass(frozen=True, slots=True)
class Split:
    header: str
    """The start of the file, such as its imports or title, to go with each later part."""
    parts: list[str]
    """Joined, they are the file."""


def split(text: str, path: str, room: int) -> Split:
    """A part and the header together take at most `room` bytes."""
    lines = [piece for line in split_lines(text) for piece in _pieces(line, room // 2)]
    ranks = _prose_ranks(lines) if path.lower().endswith(PROSE) else _code_ranks(lines)
    first = next((n for n in range(1, len(lines)) if ranks[n] == SECTION), 10)
    header = "".join(lines[: min(first, _reach(lines, 0, room // HEADER_SHARE))])
    parts, start = [], 0
    while start < len(lines):
        end = max(start + 1, _reach(lines, start, room - size_of(header)))
        if end < len(lines):
            # The best cut that does not leave a crumb, and of those the last.
            end = min(range(end, start + (end - start) // 8, -1), key=ranks.__getitem__)
        parts.append("".join(lines[start:end]))
        start = end
    return Split(header, parts)


def _reach(lines: list[str], start: int, room: int) -> int:
    for end in range(start, len(lines)):
        if (room := room - size_of(lines[end])) < 0:
            return end
    return len(lines)


def _pieces(line: str, size: int) -> list[str]:
    if size_of(line) <= size:
        return [line]
    step = max(1, size if line.isascii() else size // 4)
    return re.findall(rf"(?s).{{1,{step}}}(?<=\s)|.{{1,{step}}}", line)


def _prose_ranks(lines: list[str]) -> list[int]:
    ranks, fenced = [], False
    for number, line in enumerate(lines):
        underlined = line.strip() and number + 1 < len(lines) and UNDERLINE.match(lines[number + 1])
        after_blank = number > 0 and not lines[number - 1].strip() and bool(line.strip())
        heading = HEADING.match(line) or (underlined and after_blank)
        ranks.append(ANYWHERE if fenced else SECTION if heading else PARAGRAPH if after_blank else ANYWHERE)
        fenced ^= bool(FENCE.match(line))
    return ranks


def _code_ranks(lines: list[str]) -> list[int]:
    ranks = [ANYWHERE] * len(lines)
    for number, line in enumerate(lines):
        indented = line[0].isspace()
        if DEFINITION.match(line):
            start = number
            # A definition takes its decorators and comments along.
            while start > 0 and lines[start - 1].lstrip().startswith(LEADS_IN):
                start -= 1
            ranks[start] = min(ranks[start], INNER if indented else SECTION)
        elif number and line.strip() and not lines[number - 1].strip():
            ranks[number] = PARAGRAPH if indented else INNER
    return ranks
