"""A short description of each slice of a `commit`, to paste into a pull request."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.core.frozen import frozen
from orchestrator.core.keys import keys_read_once, without_keys
from orchestrator.core.wording import count, first_lines, some
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.commit.changesets import changes_in
from orchestrator.operations.commit.commit import CommittedSlice
from orchestrator.operations.commit.messages import work_in
from orchestrator.operations.commit.plan import Choices
from orchestrator.operations.commit.verify import Judgement
from orchestrator.views.markdown import code, prose
from orchestrator.views.patterns import PatternFinder, RunPattern
from orchestrator.views.secrets import without_secrets
from orchestrator.views.wording import in_step, shortened

MOST_LISTED, FILES_NAMED = 5, 3
LONGEST_TASK, LONGEST_TEXT = 600, 200


@frozen
class _Share:
    """What one slice has of a pattern."""

    pattern: RunPattern
    times: Counter[str]
    """By path."""

    @property
    def is_odd(self) -> bool:
        return self.pattern.is_rare or self.pattern.kind == "warning"


def descriptions(ledger: Ledger, choices: Choices, slices: Sequence[CommittedSlice], prefix: str) -> list[str]:
    with keys_read_once():
        shares = _shares(ledger, slices, prefix)
    return [
        "\n\n".join(filter(None, _paragraphs(ledger, choices, committed, shares[index], prefix))) + "\n"
        for index, committed in enumerate(slices)
    ]


def size_of(committed: CommittedSlice) -> str:
    added, removed = sum(each.added for each in committed.files), sum(each.removed for each in committed.files)
    return f"{count(len(committed.files), 'file')}, +{added:,} -{removed:,}"


def _paragraphs(
    ledger: Ledger, choices: Choices, committed: CommittedSlice, shares: list[_Share], prefix: str
) -> Iterator[str]:
    for index in sorted({each.step for each in committed.changesets}):
        step = ledger.steps[index]
        label = f"Step {code(step.step_name)}" if step.step_name else "Task"
        yield f"**{label}:** {prose(_short(step.recipe.task, LONGEST_TASK))}"
    yield _bullets("", list(_facts(ledger, choices, committed)))
    yield _bullets("Checks", [*_checks_in_the_run(ledger, committed), *_checks_alone(committed.judgement)])
    common = sorted((each for each in shares if not each.is_odd), key=lambda each: -each.times.total())
    yield _bullets(
        "Main changes", first_lines([f"{_label(each.pattern)}: {_amount(each)}" for each in common], MOST_LISTED)
    )
    odd = [f"{_label(each.pattern)}: {_named([prefix + it for it in each.times])}" for each in shares if each.is_odd]
    yield _bullets("Worth a look", first_lines(odd, MOST_LISTED))
    yield f"Made by orchestrator, run {code(ledger.name)}."


def _facts(ledger: Ledger, choices: Choices, committed: CommittedSlice) -> Iterator[str]:
    kind = {"folder": "Folder", "owner": "Owners", None: "Slice"}[choices.by]
    mixed = ". These files go together, so they are a slice of their own" if committed.slice.is_mixed else ""
    yield f"{kind}: {code(_short(committed.slice.title, LONGEST_TASK))}{mixed}"
    yield f"Size: {size_of(committed)}"
    if 0 < len(committed.files) <= FILES_NAMED:
        yield f"Files: {_named([each.path for each in committed.files])}"
    work, *flags = work_in(ledger, committed.changesets)
    yield f"Work: {work or 'none is left.'}"
    yield from (prose(_short(flag, LONGEST_TEXT)) for flag in flags[:MOST_LISTED])
    if committed.slice.builds_on:
        yield f"Builds on: {_named(committed.slice.builds_on)}, whose files it imports"


def _checks_in_the_run(ledger: Ledger, committed: CommittedSlice) -> list[str]:
    """Commands are named by their keys, since their text may hold a secret."""
    passed, failed, unknown = list[str](), list[str](), list[str]()
    work = [each for each in committed.changesets if not each.is_undo]
    is_final = ledger.state[0] == "finished" and not ledger.batches.has_undone()
    for step in (ledger.steps[index] for index in sorted({each.step for each in work})):
        recipe, name = step.recipe, step.step_name and code(step.step_name)
        first = min(each.batch.number if each.batch else 1 for each in work if each.step == step.index)
        has_run = first > step.step_state.checks_changed_after
        if recipe.check:
            (passed if has_run else unknown).append(in_step("`check` on each item", name))
        if recipe.verify and not recipe.output:
            (passed if has_run else unknown).append(in_step("`verify` after each batch", name))
        if step.step_state.verify_at_end_problem:
            failed.append(in_step("`verify_at_end`", name))
        elif recipe.verify_at_end:
            (passed if has_run and is_final else unknown).append(in_step("`verify_at_end`", name))
    results = {
        "**Failed** on the whole change": failed,
        "Passed during the run, beside its other changes": passed,
        "Not known to have run on the change as it is now": unknown,
    }
    lines = [f"{result}: {', '.join(names)}" for result, names in results.items() if names]
    return lines or ["No test or other command checked this during the run"]


def _checks_alone(judgement: Judgement | None) -> Iterator[str]:
    if judgement and judgement.passed:
        caveat = ". That was in a mirror, where an editable install sees all slices" if judgement.in_a_mirror else ""
        yield f"Passed with this slice alone: {prose(', '.join(judgement.passed))}{caveat}"
    else:
        yield "Not checked: this slice alone"
    if judgement and judgement.cannot_judge:
        names = prose(", ".join(judgement.cannot_judge))
        yield f"**Fails** with this slice, but also on the base or on the whole change: {names}"


def _shares(ledger: Ledger, slices: Sequence[CommittedSlice], prefix: str) -> dict[int, list[_Share]]:
    """By the index of a slice. Patterns are those of the whole run, so they are named and judged as in its review."""
    finder, shares = PatternFinder(ledger), defaultdict[int, list[_Share]](list)
    for batch, outcomes in (kept for step in ledger.steps if not step.recipe.output for kept in step.batches.kept()):
        for outcome in outcomes:
            finder.add(batch, without_secrets(outcome))
    places = _places(slices, prefix)
    # Flags are among the slice's facts already.
    for pattern in (each for each in finder.unusual_first() if not each.label.startswith("flagged")):
        times = defaultdict[int, Counter[str]](Counter)
        for location in pattern.locations:
            if place := places.get((location.item, location.path)):
                index, path = place
                times[index][path] += 1
        for index in times:
            shares[index].append(_Share(pattern, times[index]))
    return shares


def _places(slices: Sequence[CommittedSlice], prefix: str) -> dict[tuple[int, str], tuple[int, str]]:
    """By an item's number and a path, the index of the slice and the file. No path stands for the item's first file."""
    places: dict[tuple[int, str], tuple[int, str]] = {}
    for index, committed in enumerate(slices):
        paths = {path for each in committed.files for path in (each.path, each.renamed_from)}
        for change in changes_in(committed.changesets):
            if change.item and not change.undoes and prefix + change.file.path in paths:
                places[change.item.number, change.file.path] = index, change.file.path
                places.setdefault((change.item.number, ""), (index, change.file.path))
    return places


def _short(text: str, most: int) -> str:
    return shortened(without_keys(text), most)


def _label(pattern: RunPattern) -> str:
    pieces = (code(piece) if at % 2 else prose(piece) for at, piece in enumerate(pattern.pieces) if piece)
    # The spaces keep two code spans from running into each other.
    label = re.sub(r"(?<=`) (?=[,;)])", "", " ".join(filter(None, pieces)))
    return in_step(label, pattern.step and code(pattern.step))


def _amount(share: _Share) -> str:
    return f"{count(share.times.total(), 'time')} in {count(len(share.times), 'file')}"


def _named(names: list[str]) -> str:
    return some([code(name) for name in names], FILES_NAMED)


def _bullets(heading: str, lines: list[str]) -> str:
    listed = "\n".join(f"- {line}" for line in lines)
    return f"**{heading}**\n\n{listed}" if heading and lines else listed
