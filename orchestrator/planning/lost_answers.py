"""Finds the paid answers that no longer apply since the job has changed, so that the user hears of it in time."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.plan import Plan
from orchestrator.core.protocols import Source, load_all
from orchestrator.core.wording import count
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.runs import Runs
from orchestrator.models.cache import ResultCache
from orchestrator.models.catalog import settings_for
from orchestrator.planning.workload import Workload
from orchestrator.sources.rows import shown_row
from orchestrator.workers.agent.judge import users_mark_in

MOST_LOOKED_UP = 1_000
MOST_EARLIER_RUNS = 8
MOST_BILLS_READ = 50
# The keys of a recipe that every answer depends on, besides those that reach it through the plan.
ANSWERED_FROM = ("task", "facts", "examples", "writable", "tools", "script")
USERS_NOTES = "the notes of yours that the model is told"
Recall = Callable[[Sequence[Input]], Container[int]]
"""Gives the numbers of those that have a usable answer."""


@frozen
class LostAnswers:
    work: Workload
    """The items that will be asked about again."""
    is_exact: bool
    run: str | None
    """The earlier run that had most of these answers. None if that is this run."""
    causes: list[str]
    usd_before: float | None
    """What so many answers cost in that run, if it has the bills."""

    def text(self, usd: float | None, *, at_most: bool = False) -> str:
        """`at_most` is for a plan whose script or command may yet do some of the items."""
        hedge = "Up to " if at_most else "" if self.is_exact else "About "
        answers = f"{hedge}{count(round(self.work.items), 'paid answer')}"
        origin = f" from run {self.run}" if self.run else ""
        cost = "at a price that is unknown" if usd is None else f"for about ${usd:,.{2 if usd >= 1 else 4}f}"
        causes = f" What has changed: {'; '.join(self.causes)}." if self.causes else ""
        return f"{answers}{origin} will be asked for again, {cost}.{causes}"


@frozen
class _Unanswered:
    """What is kept of an item that has no usable answer. Its text may be too large to hold for a thousand."""

    item: Item
    fingerprint: str
    work: Workload


def find_lost_answers(
    step: StepLedger,
    source: Source,
    cache: ResultCache,
    attempts: Sequence[Attempt],
    items: float,
    recall: Recall,
    context: dict[str, str] | None = None,
) -> LostAnswers | None:
    """`attempts` stand for the `items` that the sub-agent has to do, and may be a sample of them.

    A step that has no plan yet gives its `context`. An answer is then taken to be safe if its job has not changed.
    """
    safe = set[int]()
    unanswered: list[_Unanswered] | None = None
    lost, most, run, causes, usd_each = dict[int, Workload](), 0, None, list[str](), None
    for earlier in chain(islice(_earlier_steps(step), MOST_EARLIER_RUNS if cache.reuse else 0), [step]):
        if not (earlier.batches.has_landed() or earlier.answers.item_numbers()):
            continue
        if unanswered is None:
            unanswered = list(_unanswered(step, source, attempts, recall))
        found, has_other_notes = _answered_in(earlier, step, unanswered, cache)
        changed = _what_changed(earlier, step, context)
        if has_other_notes:
            changed.append(USERS_NOTES)
        if context is not None and not changed:
            safe.update(each.item.number for each in found)
            continue
        lost |= {each.item.number: each.work for each in found}
        if len(found) > most:
            most, run, causes = len(found), None if earlier is step else earlier.name, changed
            usd_each = _usd_for_each(earlier)
    if not (lost := {number: each for number, each in lost.items() if number not in safe}):
        return None
    work = sum(lost.values(), Workload()).times(items / len(attempts))
    return LostAnswers(work, round(items) == len(attempts), run, causes, usd_each and usd_each * work.items)


def _earlier_steps(step: StepLedger) -> Iterator[StepLedger]:
    """Lists the steps that did the same job, newest first. Dry runs and evals have paid for their answers too."""
    recipe, setup = step.recipe, step.setup
    for run in Runs(step.folder.parent).ledgers():
        for earlier in run.steps if run.name != step.name and run.recorded_setup.use_cache else ():
            is_same_recipe = run.setup.recipe_path == setup.recipe_path and earlier.step_name == step.step_name
            if earlier.models and (is_same_recipe or earlier.recipe.task == recipe.task):
                yield earlier


def _unanswered(step: StepLedger, source: Source, attempts: Sequence[Attempt], recall: Recall) -> Iterator[_Unanswered]:
    for attempt in attempts:
        for given in load_all(source, [attempt])[0]:
            if given.item.number not in recall([given]):
                work = Workload()
                work.add_item(step.recipe, given)
                yield _Unanswered(given.item, given.fingerprint, work)


def _answered_in(
    earlier: StepLedger, step: StepLedger, unanswered: Sequence[_Unanswered], cache: ResultCache
) -> tuple[list[_Unanswered], bool]:
    """Returns the items that `earlier` has a paid answer for, and whether it had other notes of the user's.

    An answer that the user has taken back is gone from the cache, and one to another text is no loss.
    """
    if (columns := earlier.recipe.items.columns) != step.recipe.items.columns:
        unanswered = [
            replace(each, fingerprint=Input(Attempt(each.item), row=shown_row(each.item.row, columns)).fingerprint)
            for each in unanswered
            if each.item.row and each.item.rows is None
        ]
    if not unanswered:
        return [], False
    keys = earlier.batches.cache_keys([each.fingerprint for each in unanswered]) if cache.reuse else []
    paid = {fingerprint: key for fingerprint, key in keys if cache.get(key) is not None}
    waiting = step.answers.of([each.item for each in unanswered]) if earlier is step else {}
    numbers = {number for number, _ in waiting}
    found = [each for each in unanswered if each.fingerprint in paid or each.item.number in numbers]
    return found, bool(set(map(users_mark_in, paid.values())) - {step.notes.users_mark()})


def _usd_for_each(earlier: StepLedger) -> float | None:
    own = (each for each in earlier.requests.exchanges(role="worker") if each.items and each.step == earlier.index)
    bills = [(each.usd, each.items) for each in islice(own, MOST_BILLS_READ) if each.usd is not None and each.reply]
    return sum(usd for usd, _ in bills) / sum(items for _, items in bills) if bills else None


def _what_changed(earlier: StepLedger, step: StepLedger, context: dict[str, str] | None) -> list[str]:
    old, new = earlier.recipe, step.recipe
    old_plan, new_plan = earlier.plan() or Plan("agent"), step.plan() or Plan("agent")
    pairs = {key: (getattr(old, key), getattr(new, key)) for key in ANSWERED_FROM}
    pairs["output.schema"] = (old.output and old.output.result_schema, new.output and new.output.result_schema)
    pairs["items.columns"] = (old.items.columns, new.items.columns)
    pairs["budget.notes_tokens"] = (bool(old.budget.notes_tokens), bool(new.budget.notes_tokens))
    if context is None:
        pairs["context"] = (old_plan.context, new_plan.context)
        author = "instructions" if new_plan.author == "recipe" else "the plan's instructions"
        pairs[author] = ((old_plan.instructions, old_plan.examples), (new_plan.instructions, new_plan.examples))
    else:
        # The earlier plan also holds the files that its planner picked.
        pairs["context"] = ((old.context, old_plan.context | context), (new.context, old_plan.context))
        pairs["instructions"] = (old.instructions, new.instructions)
    changed = [name for name, (before, now) in pairs.items() if before != now]
    if (before := worker_label(earlier)) != (now := worker_label(step)):
        changed.append(f"the model, from {before} to {now}")
    return changed


def worker_label(step: StepLedger) -> str | None:
    """Names the sub-agent's model, with the settings that can change an answer."""
    if not step.models:
        return None
    return settings_for("worker", step.models[1], step.recipe, step.setup.model_flags).label(step.models[1])
