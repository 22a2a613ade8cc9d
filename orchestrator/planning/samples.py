"""What the planner is shown at first besides the survey: the items that need work, and matches outside the items."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.proposal import Proposal, Rejected
from orchestrator.core.protocols import check_all
from orchestrator.core.tasks import all_of
from orchestrator.ledger.ledger import StepLedger
from orchestrator.planning.survey import Survey
from orchestrator.planning.trial import Trials
from orchestrator.workspace.workspace import Workspace

CHECKED_AT_ONCE, MOST_SECONDS = 8, 30
MOST_SEARCHED, LARGEST_SEARCHED = 20_000, 1_000_000


@dataclass(frozen=True)
class Samples:
    shown: list[Input]
    held_back: list[Input]
    verdicts: dict[int, str] = field(default_factory=dict)
    """By item number, what `check` says of the file as it is: why it fails, or nothing if it passes."""


async def needing_work(trials: Trials, found: Survey) -> Samples:
    """Prefers the files that fail `check` as they are. One that passes goes along, to show what is right already."""
    recipe = trials.ledger.recipe
    if not recipe.check or recipe.output or recipe.items.target or recipe.items.findings or recipe.items.kind != "file":
        return Samples(found.shown, found.held_back)
    failing, passing, verdicts = list[Input](), list[Input](), dict[int, str]()
    candidates, deadline, wanted = iter(found.candidates), time.monotonic() + MOST_SECONDS, len(found.shown)
    while (
        len(failing) < wanted and time.monotonic() < deadline and (numbers := list(islice(candidates, CHECKED_AT_ONCE)))
    ):
        inputs = trials.inputs(numbers)
        for given, verdict in zip(inputs, await all_of(_verdict(trials, given) for given in inputs), strict=True):
            verdicts[given.item.number] = verdict
            (failing if verdict else passing).append(given)
    if not failing:
        return Samples(found.shown, found.held_back)
    room_for_control = bool(passing) and wanted > 1
    shown = [*failing[: wanted - room_for_control], *passing][:wanted]
    rest = [given for given in (*failing, *passing, *found.held_back) if given not in shown]
    return Samples(shown, rest[: len(found.held_back)], verdicts)


async def _verdict(trials: Trials, given: Input) -> str:
    alone = given.with_attempt(replace(given.attempt, item=replace(given.item, group=None)))
    _, failures = await check_all(trials.checks, [Proposal(alone, "planner")])
    return next((each.reason for each in failures if isinstance(each, Rejected)), "")


def matching_outside(ledger: StepLedger, workspace: Workspace) -> list[str]:
    """The files that are no items, and in which `items.matching` is found all the same."""
    recipe, found = ledger.recipe, []
    if (pattern := recipe.items.pattern) is None or recipe.output or recipe.items.target:
        return []
    known = {each.item.path for each in ledger.listing.known()}
    recipe_file = Path(ledger.setup.recipe_path).resolve()
    others = (path for path in workspace.tree.files() if path not in known and workspace.may_show(path))
    for path in islice(others, MOST_SEARCHED):
        with suppress(ItemError, OSError):
            file = workspace.root / path
            if file != recipe_file and file.stat().st_size <= LARGEST_SEARCHED:
                content = workspace.read(path)
                found += [path] if content and pattern.search(workspace.decode(content).text) else []
    return found
