"""Reads a model's answer: which entry is whose, and what it means for the files."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from orchestrator.core.errors import ItemError
from orchestrator.core.hunks import between_equal_ends, hunks, line_by_line
from orchestrator.core.input import Input
from orchestrator.core.markup import escape, unescape
from orchestrator.core.proposal import Draft
from orchestrator.core.text import split_lines
from orchestrator.models.conversation import Json
from orchestrator.workers.agent.edits import Edit, NoMatch, apply_edits, exact_place, refuse_placeholders
from orchestrator.workspace.workspace import Workspace

MOST_MISFITS = 10


class NotSeenWhole(ItemError):
    """A whole text is given for a file of which the model has seen only an excerpt."""


def entries_by_id(answer: Json | None) -> dict[str, list[Json]] | None:
    """None if this is no answer at all. Entries join items by id, never by position."""
    entries = answer.get("items") if answer else None
    if not isinstance(entries, list):
        return None
    found: dict[str, list[Json]] = {}
    for entry in entries:
        if isinstance(entry, dict) and type(entry.get("id")) in (str, int):
            found.setdefault(str(entry["id"]), []).append({k: v for k, v in entry.items() if v is not None})
    return found


def only_entry(entries: Sequence[Json]) -> Json:
    if len(entries) != 1:
        raise ItemError("the answer had several entries with its id" if entries else "the answer had no entry for it")
    return entries[0]


def gives_work(entry: Json) -> bool:
    return any(entry.get(key) for key in ("edits", "files", "rename_to", "delete"))


def read_entry(entry: Json, given: Input, workspace: Workspace) -> Draft:
    """The item's draft, if it has one, with the entry's changes. Raises ItemError."""
    item, earlier = given.item, Draft.of(given.draft, given.item)
    edits, files = _listed(entry, "edits"), _listed(entry, "files")
    draft = Draft(result=_typed(entry, "result", dict), rename_to=_typed(entry, "rename_to", str) or None)
    draft.delete = bool(_typed(entry, "delete", bool))
    if draft == Draft() and not files and "edits" not in entry:
        raise ItemError("its entry gave no outcome")
    new_names = [workspace.resolve(name) for name in (draft.rename_to, earlier.rename_to) if name]
    own, shown = {item.path, item.target, *new_names} - {None}, given.text or ""

    def text_before(path: str | None) -> str:
        if path is None or path in own:
            return shown if earlier.text is None else earlier.text
        if path in earlier.files:
            return earlier.files[path] or ""
        return workspace.decode(content).text if (content := workspace.read(path)) else ""

    for file in files:
        path, text = workspace.resolve(_typed(file, "path", str) or ""), _typed(file, "text", str)
        if path in draft.files or "text" not in file:
            raise ItemError(f"{path} must be given once, with its text")
        if text is not None and path in own and (given.excerpt or given.is_partly_seen):
            raise NotSeenWhole(f"you have seen only parts of {path}, so change it with edits")
        before = "" if text is None else text_before(path)
        draft.files[path] = None if text is None else _whole(_restored(text, shown, before), before, given)
    for other, its_edits in _by_path(edits, own, workspace).items():
        before, parts = text_before(other), given.excerpt.spans if given.excerpt and other is None else ()
        plain = [Edit(_restored(edit.old, shown, before), _restored(edit.new, shown, before)) for edit in its_edits]
        _put(draft, other, apply_edits(before, plain, other, other is None or workspace.may_show(other), parts))
    return _on_top_of(earlier, draft, own)


def _by_path(edits: list[Json], own: set[str | None], workspace: Workspace) -> dict[str | None, list[Edit]]:
    """Groups the edits by the file that they change. The key None stands for the item's own text."""
    by_path: dict[str | None, list[Edit]] = {}
    for edit in edits:
        old, new, named = (_typed(edit, key, str) for key in ("old", "new", "path"))
        if old is None or new is None:
            raise ItemError('an edit needs both "old" and "new"')
        other = workspace.resolve(named) if named else None
        by_path.setdefault(None if other in own else other, []).append(Edit(old, new))
    return by_path


def _on_top_of(earlier: Draft, draft: Draft, own: set[str | None]) -> Draft:
    if draft.text is None and not draft.delete and own.isdisjoint(draft.files):
        draft.text, draft.delete = earlier.text, earlier.delete
    draft.rename_to = draft.rename_to or (None if draft.delete else earlier.rename_to)
    draft.files, draft.forms = earlier.files | draft.files, earlier.forms
    return draft


def redoes_the_draft(entry: Json, given: Input) -> bool:
    """Whether the edits are written against the original, and replace all that the draft has changed in it.

    Then nothing is lost by starting again. Edits that cover less would drop the rest of the draft unseen.
    """
    draft, text = given.draft, given.text or ""
    if not draft or draft.rename_to or list(draft.texts) != [given.item.own_file]:
        return False
    spans = [span for edit in entry["edits"] if (span := exact_place(text, Edit(edit["old"], "")))]
    old, new = split_lines(text), split_lines(draft.files[0].text or "")
    starts = list(accumulate(map(len, old), initial=0))
    for hunk in line_by_line(hunks(old, new)):
        start = starts[hunk.start]
        inner = between_equal_ends(text[start : starts[hunk.end]], "".join(new[hunk.new_start : hunk.new_end]))
        if not any(span.start <= start + inner.start and start + inner.end <= span.end for span in spans):
            return False
    return True


def without_misfits(entry: Json, given: Input, workspace: Workspace) -> tuple[Draft | None, list[str]]:
    """What is left of an entry without the edits that do not fit, and why each of those does not."""
    reasons: list[str] = []
    while gives_work(entry) and len(reasons) <= MOST_MISFITS:
        try:
            return read_entry(entry, given, workspace), reasons
        except NoMatch as misfit:
            reasons.append(str(misfit))
            entry = {
                **entry,
                "edits": [each for each in entry["edits"] if not _is_misfit(each, misfit, given, workspace)],
            }
        except ItemError:
            break
    return None, reasons


def _is_misfit(edit: Json, misfit: NoMatch, given: Input, workspace: Workspace) -> bool:
    [path] = _by_path([edit], {given.item.path, given.item.target}, workspace)
    return (path, edit["old"]) == (misfit.path, misfit.old)


def _restored(text: str, *shown: str) -> str:
    """Takes out of a model's text the escapes that were put into the item, or into the file that it changes."""
    text = text.replace("\r\n", "\n")
    return unescape(text) if any(escape(each) != each for each in shown) else text


def _put(draft: Draft, path: str | None, text: str) -> None:
    if path is None:
        draft.text = text
    elif path in draft.files:
        raise ItemError(f"{path} was both edited and written whole")
    else:
        draft.files[path] = text


def _whole(text: str, before: str, given: Input) -> str:
    """Checks the text that a model gives for a whole file, and returns it as it is to be written."""
    if before.strip() and not text.strip():
        raise ItemError("the new text is empty; to empty or delete a file, say so with an edit or with delete")
    refuse_placeholders(before, text, is_converted=given.is_document)
    # A model cannot see whether an item ends in a newline, so the file keeps its own habit.
    if not before or not text:
        return text
    return text.removesuffix("\n") + ("\n" if before.endswith("\n") else "")


def _typed(entry: Json, key: str, kind: type) -> Any:
    if (value := entry.get(key)) is not None and not isinstance(value, kind):
        raise ItemError(f'"{key}" has the wrong type')
    return value


def _listed(entry: Json, key: str) -> list[Json]:
    values: list[Json] = _typed(entry, key, list) or []
    if not all(isinstance(value, dict) for value in values):
        raise ItemError(f'"{key}" must be a list of objects')
    return values
