"""Has the sub-agent edit or rewrite a long text file. The parts go in turn, so that each is told the earlier notes."""

from dataclasses import replace
from functools import partial

from orchestrator.core.changes import digest
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Finding
from orchestrator.core.markup import element, escape, size_of
from orchestrator.core.text import split_lines
from orchestrator.models.conversation import Json
from orchestrator.workers.agent.answers import read_entry
from orchestrator.workers.agent.parts.asking import Asker, PartQuestion
from orchestrator.workers.agent.parts.breaks import PROSE, SECTION, code_ranks, pieces, prose_ranks
from orchestrator.workers.agent.parts.target_text import is_json, join_json
from orchestrator.workers.agent.request import MOST_FINDINGS, feedback_text, findings_text, item_text, other_files
from orchestrator.workspace.workspace import Workspace

EXPLANATION = (
    "The file is too large for one request, so the item below is one part of it. Answer for that part alone, as if it "
    'were the whole file: each "old" must occur once in the part, and a whole text replaces only the part.'
)
FRAME_BYTES = 700
HEADER_SHARE = 5


async def edit_in_parts(workspace: Workspace, given: Input, asker: Asker, seen: dict[str, str]) -> Json:
    """Gives an entry for the whole file. The other files that are shown go into `seen`."""
    item, whole_text, room = given.item, given.drafted_text, asker.room
    assert item.path and whole_text is not None
    others, fingerprints = other_files(given.attempt.also_show, workspace, room // 3)
    seen |= fingerprints
    room -= sum(size_of(text) + 2 for text in others)
    feedback_room = room // 6
    findings_room = min(room // 3, size_of(findings_text(given)))
    room -= feedback_room + findings_room + FRAME_BYTES + size_of(item_text(given.showing("")))
    file = split(whole_text, item.path, room)

    def request(part: Input, number: int, attempt: Attempt) -> str:
        header = [element("start_of_file", file.header)] if number > 1 and file.header else []
        shown = item_text(part, more={"part": f"{number} of {len(file.parts)}"})
        feedback = feedback_text(part.with_attempt(replace(attempt, draft=None)), feedback_room)
        return "\n\n".join([EXPLANATION, *header, *feedback, *others, shown])

    entry: Json = {"id": item.id, "edits": [], "files": []}
    texts: list[str] = []
    lines_before, last_line = 0, len(split_lines(whole_text))
    for number, text in enumerate(file.parts, 1):
        start, lines_before = lines_before, lines_before + len(split_lines(text))
        findings = _findings_in(given, start, lines_before, last_line)
        if given.findings and not (findings or given.attempt.failure or given.attempt.comment):
            texts.append(text)
            continue
        part = given.showing(text, findings)
        while len(part.findings) > 1 and size_of(findings_text(part)) > findings_room:
            part = part.showing(text, part.item.findings[:-1])  # The next round has the rest.
        # The text is that of the draft, so it may differ from one try to the next.
        name = digest(request(part, number, given.attempt).encode(errors="replace"))
        question = PartQuestion(name, f"part {number} of {len(file.parts)}", partial(request, part, number))
        texts.append(await asker.ask(question, partial(take_text, workspace, part, entry), anew=True))
    return with_own_text(entry, given, join_json(texts, "") if is_json(item.target or "") else "".join(texts))


def _findings_in(given: Input, start: int, end: int, last: int) -> tuple[Finding, ...]:
    """Returns the findings after line `start` up to line `end`, renumbered. One with no line goes to every part."""
    inside = (each for each in given.findings if not each.line or start < min(each.line, last) <= end)
    return tuple(replace(each, line=max(0, each.line - start)) for each in inside)[:MOST_FINDINGS]


def take_text(workspace: Workspace, part: Input, entry: Json, found: Json) -> str:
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
    if (text := next((text for text in texts if text is not None), None)) is None:
        raise ItemError(f"it has no text for {item.own_file}")
    return text


def with_own_text(entry: Json, given: Input, text: str) -> Json:
    """The entry is read as a model's would be, which takes the escapes out once more."""
    shown = given.drafted_text or ""
    own = {"path": given.item.own_file, "text": text if escape(shown) == shown else escape(text)}
    return {**entry, "files": [*entry["files"], own]}


@frozen
class Split:
    header: str
    """The start of the file, such as its imports or title, to go with each later part."""
    parts: list[str]
    """Joined, they are the file."""


def split(text: str, path: str, room: int) -> Split:
    """A part and the header together take at most `room` bytes."""
    lines = [piece for line in split_lines(text) for piece in pieces(line, room // 2)]
    ranks = prose_ranks(lines) if path.lower().endswith(PROSE) else code_ranks(lines)
    first = next((n for n in range(1, len(lines)) if ranks[n] == SECTION), 10)
    header = "".join(lines[: min(first, _reach(lines, 0, room // HEADER_SHARE))])
    parts, start = [], 0
    while start < len(lines):
        end = max(start + 1, _reach(lines, start, room - size_of(header)))
        if end < len(lines):
            # This takes the last of the best cuts, but none that would leave a tiny part.
            end = min(range(end, start + (end - start) // 8, -1), key=ranks.__getitem__)
        parts.append("".join(lines[start:end]))
        start = end
    return Split(header, parts)


def _reach(lines: list[str], start: int, room: int) -> int:
    for end in range(start, len(lines)):
        if (room := room - size_of(lines[end])) < 0:
            return end
    return len(lines)
