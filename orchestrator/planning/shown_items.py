"""What the planner is shown at first besides the survey: the items that need work, and matches outside the items."""

import time
from contextlib import suppress
from dataclasses import field, replace
from itertools import islice
from pathlib import Path

from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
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


@frozen
class ShownItems:
    shown: list[Input]
    held_back: list[Input]
    check_failures: dict[int, str] = field(default_factory=dict)
    """By item number, why `check` fails on the file as it is. The text is empty if the file passes."""


async def needing_work(trials: Trials, found: Survey) -> ShownItems:
    """Prefers the files that fail `check` as they are. One that passes goes along, to show what is right already."""
    recipe = trials.ledger.recipe
    if not recipe.check or recipe.output or recipe.items.target or recipe.items.findings or recipe.items.kind != "file":
        return ShownItems(found.shown, found.held_back)
    failing, passing, check_failures = list[Input](), list[Input](), dict[int, str]()
    candidates, deadline, wanted = iter(found.candidates), time.monotonic() + MOST_SECONDS, len(found.shown)
    while len(failing) < wanted and time.monotonic() < deadline:
        if not (numbers := list(islice(candidates, CHECKED_AT_ONCE))):
            break
        inputs = trials.inputs(numbers)
        for given, failure in zip(inputs, await all_of(_check_failure(trials, given) for given in inputs), strict=True):
            check_failures[given.item.number] = failure
            (failing if failure else passing).append(given)
    if not failing:
        return ShownItems(found.shown, found.held_back)
    most_failing = wanted - 1 if passing and wanted > 1 else wanted
    shown = [*failing[:most_failing], *passing][:wanted]
    rest = [given for given in (*failing, *passing, *found.held_back) if given not in shown]
    return ShownItems(shown, rest[: len(found.held_back)], check_failures)


async def _check_failure(trials: Trials, given: Input) -> str:
    alone = given.with_attempt(replace(given.attempt, item=replace(given.item, group=None)))
    _, failures = await check_all(trials.checks, [Proposal(alone, "planner")])
    return next((each.reason for each in failures if isinstance(each, Rejected)), "")


def matching_outside(ledger: StepLedger, workspace: Workspace) -> list[str]:
    """Lists the files that are not items, although `items.matching` is found in them."""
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
