"""The part of a request that follows the checkpoint: what earlier tries taught, and then the items."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.core.changes import fingerprint
from orchestrator.core.errors import ItemError
from orchestrator.core.item import LONGEST_FEEDBACK
from orchestrator.core.markup import clip, element, size_of
from orchestrator.core.proposal import Input
from orchestrator.sources.hidden_columns import without_hidden_values
from orchestrator.workspace.workspace import Workspace

REVIEWED = (
    "The user sent the last answer for this item back. Do it again from the item as it is below, and follow this:"
)


@dataclass(frozen=True, slots=True)
class RequestText:
    text: str
    seen: dict[str, str]
    """The fingerprints of the other files that it shows."""


def item_text(given: Input, tag: str = "item", more: Mapping[str, str | None] | None = None) -> str:
    item = given.item
    attributes = {"id": item.id, "path": item.path, "target": item.target}
    attributes |= {f"for_{name}" if name in attributes else name: value for name, value in item.values.items()}
    text = element(tag, given.body, {**attributes, **(more or {})})
    # A comment counts as part of its item, so that it is never cut to fit.
    if comment := given.attempt.comment:
        text = element("review", f"{REVIEWED}\n{comment}", {"of": item.id}) + f"\n{text}"
    return text


def feedback_text(given: Input, room: int) -> list[str]:
    attempt = given.attempt
    if attempt.comment and not attempt.failure:
        text = f"The last answer, which is no longer applied:\n{clip(attempt.rejected, room - 200)}"
        return [element("sent_back", text, {"of": given.item.id})] if room > 200 else []
    if not attempt.failure:
        return []
    room = min(room - 200, LONGEST_FEEDBACK)
    failure = clip(shown_failure(given, attempt.failure, is_misfit=attempt.is_misfit), room * 2 // 3)
    tried = f"The last try, which was not applied:\n{clip(attempt.candidate, room - size_of(failure))}\n"
    text = f"{tried if attempt.candidate else ''}It failed: {failure}\nStart again from the item as it is below."
    return [element("retry", text, {"of": given.item.id})]


def shown_failure(given: Input, failure: str, *, is_misfit: bool) -> str:
    # A gap in the schema's own list of labels would give a hidden label away.
    return failure if is_misfit else without_hidden_values(failure, given.item.row, given.row)


def request_text(inputs: Sequence[Input], workspace: Workspace, room: int) -> RequestText:
    """Feedback and other files get the room that the items leave."""
    items = [item_text(given) for given in inputs]
    room -= sum(size_of(text) + 2 for text in items)
    paths = sorted({path for given in inputs for path in given.attempt.also_show})
    share = room // max(1, sum(bool(each.attempt.failure or each.attempt.comment) for each in inputs) + len(paths))
    sections = [text for given in inputs for text in feedback_text(given, share)]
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
