"""The part of a request that follows the checkpoint: what earlier tries taught, and then the items."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.core.changes import Outcome, fingerprint
from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.item import Attempt
from orchestrator.core.markup import as_json, clip, element, size_of
from orchestrator.core.proposal import Input
from orchestrator.diff.patch import patch_text
from orchestrator.sources.hidden_columns import without_hidden_values
from orchestrator.workspace.workspace import Workspace

LONGEST_FEEDBACK = 8_000
LONGEST_COMMENT = 2_000
REVIEWED = (
    "The user sent the last answer for this item back. Do it again from the item as it is below, and follow this:"
)


@dataclass(frozen=True, slots=True)
class RequestText:
    text: str
    seen: dict[str, str]
    """The fingerprints of the other files that it shows."""


def item_text(source: Input, tag: str = "item", more: Mapping[str, str | None] | None = None) -> str:
    item = source.item
    attributes = {"id": item.id, "path": item.path, "target": item.target}
    attributes |= {f"for_{name}" if name in attributes else name: value for name, value in item.values.items()}
    text = element(tag, source.body, {**attributes, **(more or {})})
    # A comment counts as part of its item, so that it is never cut to fit.
    if comment := source.attempt.comment:
        text = element("review", f"{REVIEWED}\n{comment}", {"of": item.id}) + f"\n{text}"
    return text


def require_comment(comment: str) -> None:
    if not comment.strip() or size_of(comment) > LONGEST_COMMENT:
        raise InputError(f"A comment takes 1 to {LONGEST_COMMENT:,} bytes. Longer text belongs in the recipe's facts.")


def sent_back(attempt: Attempt, outcome: Outcome, comment: str) -> Attempt:
    """A fresh attempt at an item whose outcome the user turned down. Earlier comments still hold."""
    answer = as_json(outcome.result) if outcome.result is not None else patch_text(outcome.changes)
    comments = "\n".join(filter(None, [attempt.comment, comment.strip()]))
    rejected = clip(answer.replace("\r\n", "\n") or "(no change)", LONGEST_FEEDBACK)
    return Attempt(attempt.item, also_show=attempt.also_show, comment=comments, rejected=rejected)


def feedback_text(source: Input, room: int) -> list[str]:
    attempt = source.attempt
    if attempt.comment and not attempt.failure:
        text = f"The last answer, which is no longer applied:\n{clip(attempt.rejected, room - 200)}"
        return [element("sent_back", text, {"of": source.item.id})] if room > 200 else []
    if not attempt.failure:
        return []
    room = min(room - 200, LONGEST_FEEDBACK)
    failure = clip(without_hidden_values(attempt.failure, source.item.row, source.row), room * 2 // 3)
    tried = f"The last try, which was not applied:\n{clip(attempt.candidate, room - size_of(failure))}\n"
    text = f"{tried if attempt.candidate else ''}It failed: {failure}\nStart again from the item as it is below."
    return [element("retry", text, {"of": source.item.id})]


def request_text(sources: Sequence[Input], workspace: Workspace, room: int) -> RequestText:
    """Feedback and other files get the room that the items leave."""
    items = [item_text(source) for source in sources]
    room -= sum(size_of(text) + 2 for text in items)
    paths = sorted({path for source in sources for path in source.attempt.also_show})
    share = room // max(1, sum(bool(each.attempt.failure or each.attempt.comment) for each in sources) + len(paths))
    sections = [text for source in sources for text in feedback_text(source, share)]
    others, seen = other_files(paths, workspace, room - sum(size_of(text) + 2 for text in sections))
    return RequestText("\n\n".join([*sections, *others, *items]), seen)


def other_files(paths: Sequence[str], workspace: Workspace, room: int) -> tuple[list[str], dict[str, str]]:
    """Those that fit whole, and their fingerprints."""
    sections: list[str] = []
    seen = {}
    for path in filter(workspace.may_show, paths):
        with suppress(ItemError):
            content = workspace.read(path)
            body = workspace.decode(content).text if content else "(There is no such file.)"
            text = element("other_file", body, {"path": path})
            if size_of(text) <= room - sum(map(size_of, sections)) - 2 * len(sections):
                sections.append(text)
                seen[path] = fingerprint(content)
    return sections, seen
