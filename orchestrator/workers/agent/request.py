"""The part of a request that follows the checkpoint: what earlier tries taught, and then the items."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from orchestrator.core.changes import fingerprint
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import LONGEST_FEEDBACK
from orchestrator.core.keys import redact
from orchestrator.core.markup import as_json, clip, element, size_of
from orchestrator.core.picture import Picture
from orchestrator.core.text import split_lines
from orchestrator.models.conversation import dense_size, size_of_pictures
from orchestrator.recipe.params import fill
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.hidden_columns import without_hidden_values
from orchestrator.workspace.workspace import Workspace

REVIEWED = "The user sent the last answer for this item back. Do it again, and follow this:"
EXCERPTS = (
    "An item marked excerpt shows only parts of a large file, and your edits change the file. If the task may concern "
    'the rest, answer {"id": ..., "whole": true} for it, and you are shown all of it.'
)
DRAFTS = (
    "An item marked draft holds earlier work that has not landed. Go on from it, and do not repeat it: your edits "
    'apply to the draft, and "edits": [] keeps it as it is. To be shown the original instead, answer '
    '{"id": ..., "restart": true}.'
)
TARGET_DRAFTS = (
    "A draft element holds earlier work on an item's target. Go on from it: your edits apply to the draft and not to "
    "the item, or you may write the target whole."
)
NO_SILENCING = "Mend the cause. A change that silences a finding, or skips or removes a test, is refused."
MOST_FINDINGS, LONGEST_QUOTE = 100, 160
# The draft shows the work itself, so the account of it can be short.
LONGEST_ACCOUNT = 1_500
# Counting tokens is slow, and a longer text is too long for a request anyway.
LONGEST_TO_COUNT = 2**20


@frozen
class RequestText:
    text: str
    seen: dict[str, str]
    """The fingerprints of the other files that it shows."""


def item_text(given: Input, tag: str = "item", more: Mapping[str, str | None] | None = None) -> str:
    item = given.item
    attributes = {"id": item.id, "path": item.path, "target": item.target}
    attributes |= {f"for_{name}" if name in attributes else name: value for name, value in item.values.items()}
    marks = {"draft": given.drafted_text != given.text, "excerpt": given.excerpt is not None}
    attributes |= {name: "true" for name, is_set in marks.items() if is_set}
    text = element(tag, given.body, {**attributes, **aggregate_attributes(given), **(more or {})})
    # Findings and a comment count as part of their item, so that they are never cut to fit.
    if given.findings:
        text = element("findings", findings_text(given), {"of": item.id}) + f"\n{text}"
    if comment := given.attempt.comment:
        text = element("review", f"{REVIEWED}\n{comment}", {"of": item.id}) + f"\n{text}"
    return text


def aggregate_attributes(given: Input) -> dict[str, str | None]:
    """A model cannot count rows, so it is told how many there are."""
    if given.rows is None:
        return {}
    return {"group": as_json(given.row) if given.row else None, "rows": str(len(given.rows))}


def pictures_of(inputs: Sequence[Input]) -> tuple[Picture, ...]:
    """Each caption names the item, since the pictures come ahead of all the items' text."""
    return tuple(
        replace(picture, caption=f"Picture of item {as_json(given.item.id)}: {picture.caption}")
        for given in inputs
        for picture in given.pictures
    )


def item_size(given: Input) -> int:
    """What the item takes of a request, with its pictures."""
    text = item_text(given)
    may_be_table = given.is_document or given.rows is not None
    size = dense_size(text) if may_be_table and len(text) < LONGEST_TO_COUNT else size_of(text)
    return size + size_of_pictures(pictures_of([given]))


def findings_text(given: Input) -> str:
    """Lists each message once, and quotes the lines that it is about, since a model cannot count lines."""
    lines, by_message = split_lines(given.drafted_text or ""), defaultdict[str, list[str]](list)
    listed_in = split_lines(given.text or "") if given.draft else lines
    for finding, listed in zip(given.findings[:MOST_FINDINGS], given.item.findings, strict=False):
        quoted = "".join(lines[finding.line - 1 : finding.line]).strip()[:LONGEST_QUOTE]
        place = f"line {finding.line}" + (f":{finding.column}" if finding.column else "")
        if lines[finding.line - 1 : finding.line] != listed_in[listed.line - 1 : listed.line]:
            place += ", which the draft has changed since"
        by_message[finding.message] += [f"  {place}: {quoted}"] if finding.line else []
    more = len(given.findings) - MOST_FINDINGS
    rest = [f"{more:,} more are left for the next round."] if more > 0 else []
    return "\n".join([*("\n".join([message, *places]) for message, places in by_message.items()), *rest])


def check_text(recipe: Recipe) -> list[str]:
    """Says how the work is checked. This is not in the checkpoint, so that mending `check` voids no paid answer."""
    said = [NO_SILENCING] if recipe.refuses_silencing else []
    if recipe.check and not recipe.output:
        command = clip(redact(fill(recipe.check.run.strip(), recipe.params)), LONGEST_ACCOUNT)
        said.append(element("check", f"Each item must then pass this, where {{path}} is its file:\n{command}"))
    if recipe.items.is_arranged:
        said.append(
            "Files that go together are checked once all are changed. Change each as if the others already were."
        )
    return said


def explanations(inputs: Sequence[Input]) -> list[str]:
    needed = {
        EXCERPTS: any(given.excerpt for given in inputs),
        DRAFTS: any(given.draft and not given.item.target for given in inputs),
        TARGET_DRAFTS: any(given.draft and given.item.target for given in inputs),
    }
    return [text for text, is_needed in needed.items() if is_needed]


def feedback_text(given: Input, room: int) -> list[str]:
    attempt, draft, of = given.attempt, given.draft, {"of": given.item.id}
    room, sections = min(room - 200, LONGEST_FEEDBACK), []
    if attempt.deferral and room > 0:
        reason = clip(shown_failure(given, attempt.deferral, is_misfit=False), min(room // 3, LONGEST_ACCOUNT))
        sections.append(element("deferred", f"A script left this item to you: {reason}", of))
        room -= size_of(sections[-1])
    if draft and draft.reason and draft.reason != attempt.failure and room > 0:
        reason = clip(shown_failure(given, draft.reason, is_misfit=False), room // 2)
        sections.append(element("retry", f"The draft has not landed: {reason}", of))
        room -= size_of(sections[-1])
    if attempt.failure and (
        not draft or draft.reason == attempt.failure or not draft.reason.startswith(attempt.failure)
    ):
        sections.append(element("retry", _failure_text(given, room), of))
    elif attempt.comment and room > 0:
        where = "which the draft holds" if draft else "which is no longer applied"
        sections.append(element("sent_back", f"The last answer, {where}:\n{clip(attempt.rejected, room)}", of))
    return sections


def _failure_text(given: Input, room: int) -> str:
    attempt = given.attempt
    failure = clip(shown_failure(given, attempt.failure, is_misfit=attempt.is_misfit), room * 2 // 3)
    room -= size_of(failure)
    if given.draft and given.draft.reason == attempt.failure:
        tried = f"The last try, which the draft holds:\n{clip(attempt.candidate, min(room, LONGEST_ACCOUNT))}\n"
    else:
        tried = f"The last try, which was not applied:\n{clip(attempt.candidate, room)}\n"
    start = "Go on from the draft." if given.draft else "Start again from the item as it is below."
    return f"{tried if attempt.candidate else ''}It failed: {failure}\n{start}"


def drafted_files(given: Input, workspace: Workspace, room: int) -> list[str]:
    """The draft's files other than the item's own. One that does not fit is only named."""
    draft, sections = given.draft, []
    if draft is None:
        return []
    if draft.rename_to:
        sections.append(element("draft", f"It renames the item to {draft.rename_to}.", {"of": given.item.id}))
    for path, text in draft.texts.items():
        if path != given.item.path:
            body = "(It deletes this file.)" if text is None else redact(text)
            if size_of(body) + 200 > room or not (path == given.item.target or workspace.may_show(path)):
                body = "(It changes this file, which cannot be shown here.)"
            sections.append(element("draft", body, {"of": given.item.id, "path": path}))
            room -= size_of(sections[-1]) + 2
    return sections


def shown_failure(given: Input, failure: str, *, is_misfit: bool) -> str:
    """Hides the values of hidden columns, but not in the schema's own list of labels. A gap there would tell."""
    return failure if is_misfit else without_hidden_values(failure, given.item.row, given.row)


def request_text(inputs: Sequence[Input], recipe: Recipe, workspace: Workspace, room: int) -> RequestText:
    """Feedback, drafts and other files get the room that the items leave."""
    sections, items = [*check_text(recipe), *explanations(inputs)], [item_text(given) for given in inputs]

    def left() -> int:
        return room - sum(size_of(text) + 2 for text in (*sections, *items))

    drafted = {path for given in inputs if given.draft for path in given.draft.texts}
    paths = sorted({path for given in inputs for path in given.attempt.also_show} - drafted)
    told = sum(bool(each.attempt.failure or each.attempt.comment or each.attempt.deferral) for each in inputs)
    share = left() // max(1, told + len(paths))
    sections += [text for given in inputs for text in feedback_text(given, share)]
    for given in inputs:
        if given.draft:  # Each call of `left` measures the whole request.
            sections += drafted_files(given, workspace, left())
    others, seen = other_files(paths, workspace, left())
    return RequestText("\n\n".join([*sections, *others, *items]), seen)


def other_files(paths: Sequence[str], workspace: Workspace, room: int) -> tuple[list[str], dict[str, str]]:
    """Returns the sections for the files that fit whole, and those files' fingerprints."""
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
