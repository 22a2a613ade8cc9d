"""What the commits say."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Sequence

from orchestrator.core.keys import without_keys
from orchestrator.core.wording import by_worker, count
from orchestrator.ledger.database import storable
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.commit.changesets import Changeset, changes_in
from orchestrator.operations.commit.lists import ChangeList
from orchestrator.operations.commit.slices import Slice
from orchestrator.operations.commit.trailers import CommitContents, spans

SUBJECT_WIDTH, LONGEST_TITLE = 72, 40
SENTENCE_END = re.compile(r"(?<!\.\w)\. (?=[A-Z])")  # Not after "e.g."
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def batch_message(ledger: Ledger, changeset: Changeset, contents: CommitContents) -> str:
    task = ledger.steps[changeset.step].recipe.task
    return _message(task, _title(changeset), work_in(ledger, [changeset]), contents.trailers(ledger.folder))


def squashed_message(ledger: Ledger, changesets: Sequence[Changeset], skipped: ChangeList) -> str:
    contents, split = CommitContents(skipped=skipped), set[int]()
    titles = []
    for each in changesets:
        contents.add(each.contents)
        if each.batch is None or each.is_undo:
            titles.append(_title(each))
        elif each.whole is None:
            split.add(each.batch.number)
    for lead, numbers in (("", contents.batches), ("part of ", split)):
        titles += [f"{lead}{'batches' if len(numbers) > 1 else 'batch'} {spans(numbers)}"] if numbers else []
    task, notes = _task(ledger, changesets)
    notes.append(f"In one commit: {'; '.join(dict.fromkeys(titles))}.")
    return _message(task, "", notes, contents.trailers(ledger.folder))


def slice_message(ledger: Ledger, changesets: Sequence[Changeset], piece: Slice, skipped: ChangeList) -> str:
    contents = CommitContents(listed=ChangeList(slice_title=piece.title), skipped=skipped)
    for each in changesets:
        contents.add(each.listed)
    task, notes = _task(ledger, changesets)
    title = CONTROLS.sub(" ", piece.title)
    if len(title) > LONGEST_TITLE:
        notes.append(f"Slice: {title}")
        title = title[: LONGEST_TITLE - 3] + "..."
    return _message(task, title, [*notes, *work_in(ledger, changesets)], contents.trailers(ledger.folder))


def work_in(ledger: Ledger, changesets: Sequence[Changeset]) -> list[str]:
    """Who did how many items, in sentences."""
    done, undone, results, flags = defaultdict[str, set[int]](set), set[int](), [], dict[str, None]()
    for each in changesets:
        items = {change.item.number for change in changes_in([each]) if change.item}
        if each.batch is None:
            results.append(f"Results for {count(ledger.steps[each.step].items.tally().done, 'item')}.")
        elif each.is_undo:
            undone |= items
        else:
            done[each.batch.worker] |= items
            flags |= {f"Flagged: {' '.join(each.batch.flag.split())}": None} if each.batch.flag else {}
    sentences = [f"Takes back {count(len(undone), 'item')}."] if undone else []
    sentences += [f"{count(len(items), 'item')} {by_worker(worker)}." for worker, items in done.items()]
    return [" ".join([*sentences, *results]), *flags]


def _title(changeset: Changeset) -> str:
    if (batch := changeset.batch) is None:
        return "results"
    is_whole = changeset.whole and not (changeset.is_undo and batch.kept)
    return f"{'undo ' if changeset.is_undo else ''}{'' if is_whole else 'part of '}batch {batch.number}"


def _task(ledger: Ledger, changesets: Sequence[Changeset]) -> tuple[str, list[str]]:
    """Of several steps, the subject has the names, and a note has each one's task."""
    steps = [ledger.steps[index] for index in sorted({each.step for each in changesets})]
    if len(steps) == 1:
        return steps[0].recipe.task, []
    notes = [f"{step.step_name}: {' '.join(step.recipe.task.split())}" for step in steps]
    return f"Steps {', '.join(step.step_name or '' for step in steps)}", notes


def _message(task: str, title: str, notes: list[str], trailers: str) -> str:
    task = " ".join(CONTROLS.sub(" ", storable(without_keys(task))).split())
    ending = f" ({title})" if title else ""
    subject, room = SENTENCE_END.split(task)[0].removesuffix("."), SUBJECT_WIDTH - len(ending)
    if len(subject) > room:
        subject = subject[: room - 3].rsplit(" ", 1)[0] + "..."
    body = [CONTROLS.sub(" ", without_keys(note)) for note in notes]
    if subject != task.removesuffix("."):
        body.insert(0, task)
    paragraphs = [textwrap.fill(text, SUBJECT_WIDTH, break_long_words=False, break_on_hyphens=False) for text in body]
    return storable("\n\n".join([subject + ending, *paragraphs, trailers]))
