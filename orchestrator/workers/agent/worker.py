"""The sub-agent as a worker: how large its batches are, what its replies come to, and when an item is tried again.

Each batch is one fork of the checkpoint, and the fork is dropped afterwards.
"""

import asyncio
import json
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from orchestrator.billing.budget import RequestTooExpensive
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError, ItemError, Paused
from orchestrator.core.input import Input
from orchestrator.core.item import MOST_RESTARTS, Attempt
from orchestrator.core.markup import size_of
from orchestrator.core.picture import MOST_PICTURES
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import NotLanded, Proposal, Rejected, RejectionKind, WorkerResult
from orchestrator.core.protocols import Retry, Sink, Worker
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.cache import ResultCache
from orchestrator.models.conversation import (
    Checkpoint,
    Json,
    estimate_tokens,
)
from orchestrator.models.limits import MOST_OUTPUT
from orchestrator.models.provider import Fault, FaultKind, Reply
from orchestrator.notes.decisions import Ramp
from orchestrator.notes.notebook import Notebook
from orchestrator.workers.agent.answer_cache import AnswerCache, AskAbout, Deduplicator
from orchestrator.workers.agent.answers import entries_by_id, only_entry
from orchestrator.workers.agent.batch_sizer import BatchSizer
from orchestrator.workers.agent.checkpoint import answer_scope, build_checkpoint, long_enough_to_cache
from orchestrator.workers.agent.draft_tools import UNFINISHED, DraftTools, ToolCommands, draft_tools
from orchestrator.workers.agent.forks import Fork, Forks
from orchestrator.workers.agent.judge import NAME, AgentProposal, Judge
from orchestrator.workers.agent.labels import LabelForm, label_form
from orchestrator.workers.agent.packing import count_fitting, has_short_answers, room_for_feedback
from orchestrator.workers.agent.parts.asking import LEAST_ROOM_TO_SPLIT
from orchestrator.workers.agent.request import item_size, item_text
from orchestrator.workers.agent.room import LEAST_ROOM, Room
from orchestrator.workers.agent.stored_answer import Origin
from orchestrator.workers.agent.tool_need import may_need_files
from orchestrator.workers.agent.tools import RECALL, NoRoomForTools, ReadOnlyTools, calls_tools, tools_for
from orchestrator.workspace.workspace import Workspace


class AgentWorker(Worker):
    name = NAME

    def __init__(
        self,
        plan: Plan,
        model: MeteredModel,
        models: ModelPool,
        ledger: StepLedger,
        workspace: Workspace,
        sink: Sink,
        cache: ResultCache,
        commands: ToolCommands,
    ) -> None:
        # Imported here, so that a run with no sub-agent starts quickly.
        from orchestrator.workers.agent.parts.long_items import LongItems

        self.model, self._models, self._ledger, self._workspace = model, models, ledger, workspace
        self._recipe = recipe = ledger.recipe
        tools = tools_for(model, *([RECALL] if recipe.budget.notes_tokens else ()), *draft_tools(recipe))
        self.tries_its_work = bool(recipe.tools and tools)
        """Whether it runs the recipe's `tools`. Each item then has its own fork, since every turn resends the fork."""

        self.full_checkpoint = full = build_checkpoint(recipe, plan, tools, ledger.conversation)
        """It has every tool and asks for full entries. Answers are stored under it, so a shorter form voids none."""
        self.labels = label_form(recipe)
        self.checkpoint = self._checkpoint_for_labels(self.labels, plan, ledger.conversation) if self.labels else full
        self.room = Room(recipe, self.checkpoint, model)

        scope = digest(json.dumps([answer_scope(full, recipe), model.label, recipe.script]).encode())[:24]
        self._judge = Judge(ledger, workspace, sink, scope, plan)
        self.long_items = LongItems(ledger, workspace, models, scope)
        self.answers = AnswerCache(ledger, cache, self._judge)
        self._deduplicator = Deduplicator(self.answers, self.ask_now)

        size = recipe.batch.size or plan.batch_size or (20 if has_short_answers(recipe) else 5)
        self._sizer = BatchSizer(1 if self.tries_its_work else size, lambda: min(MOST_OUTPUT, model.limits.most_output))
        slots = model.abilities.slots or models.concurrency
        self.most_in_flight = recipe.batch.concurrency or min(slots, models.concurrency)
        self.ramp = Ramp(ledger.notes, self.most_in_flight)
        self.forks = Forks(
            checkpoint=self.checkpoint,
            room=self.room,
            ledger=ledger,
            workspace=workspace,
            sink=sink,
            commands=commands if self.tries_its_work else None,
            labels=self.labels,
            has_lists=self.long_items.has_lists,
            part_slots=asyncio.Semaphore(self.most_in_flight),
        )

        if self._has_stronger_model:
            models.pricing(models.names.planner)  # A missing price is refused now, not at some item's last try.
        if problem := self.room.problem(ledger.conversation):
            raise InputError(problem)

    def _checkpoint_for_labels(self, labels: LabelForm, plan: Plan, start: Checkpoint | None) -> Checkpoint:
        offered = self.full_checkpoint.tools
        reads_files = bool(offered) and may_need_files(self._ledger, self._workspace, plan, start)
        tools = [tool for tool in offered if (labels.invites_notes if tool is RECALL else reads_files)]
        checkpoint, rules = build_checkpoint(self._recipe, plan, tools, start, labels), self.model.abilities.cache
        return long_enough_to_cache(checkpoint, rules.fewest_tokens) if rules else checkpoint

    @property
    def notes_room(self) -> int:
        return self.room.for_notes

    @property
    def warm(self) -> bool:
        return self.forks.warm

    @warm.setter
    def warm(self, warm: bool) -> None:
        """A new plan's sub-agent takes this over from an earlier one with the same checkpoint."""
        self.forks.warm = warm

    @property
    def batch_size(self) -> int:
        return self._sizer.size

    @property
    def concurrency(self) -> int:
        """One request puts the checkpoint in the provider's cache before the rest fan out."""
        return self.ramp.limit if self.warm else 1

    def accepts(self, attempt: Attempt) -> bool:
        return True

    def capacity(self, inputs: Sequence[Input]) -> int:
        if len(inputs) < 2 or self.tries_its_work:
            return min(1, len(inputs))
        room = min(self._sizer.room, self.room.for_batch)
        whole = takewhile(lambda given: not self.long_items.is_begun(given), inputs)
        return max(1, count_fitting(whole, room, self._ledger.notes, self.notes_room))

    @property
    def may_share_answers(self) -> bool:
        """Whether equal rows may share one answer. A note that the user adds during the run could change it."""
        return has_short_answers(self._recipe) and self._ledger.has_first_notes

    async def propose(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        return await within_budget(inputs, self.recall_or_ask(inputs))

    async def recall_or_ask(self, inputs: Sequence[Input], ask: AskAbout | None = None) -> list[WorkerResult]:
        """Asks only about the items that have no stored answer. The batch engine passes its own way to `ask`."""
        recalled: dict[int, WorkerResult] = {**self.answers.recall(inputs)}
        to_ask = [given for given in inputs if given.item.number not in recalled]
        if problem := self.model.sight.problem:
            recalled |= {each.item.number: Rejected(each, "unseen", problem) for each in to_ask if each.pictures}
            to_ask = [given for given in to_ask if not given.pictures]
        ask = ask or (self._deduplicator.ask if self.may_share_answers else self.ask_now)
        results = await ask(to_ask) if to_ask else []
        self.answers.keep(results)
        return [*recalled.values(), *results]

    def after_failure(self, rejected: Rejected) -> Retry | None:
        attempt, proposal, attempts = rejected.attempt, rejected.proposal, self._recipe.batch.attempts
        is_blameless = rejected.kind in ("overruled", "needs_file") and attempt.restarts < MOST_RESTARTS
        used = 0 if is_blameless else self._tries_used(rejected)
        if not is_blameless and attempt.tries + used >= attempts:
            if proposal or rejected.answer:
                self.long_items.forget(rejected.input)  # Its parts came to a wrong answer, and would again.
            return None
        answer = rejected.answer
        if isinstance(proposal, AgentProposal):
            self.answers.evict(proposal)
            # Shown its own losing answer, a model tends to repeat it.
            answer = "" if rejected.kind == "overruled" else proposal.entry_text
        attempt = replace(rejected.next_attempt(answer, used), restarts=attempt.restarts + is_blameless)
        # A last try goes alone, so that no neighbour can spoil it.
        return Retry(attempt, alone=rejected.kind == "needs_file" or attempt.tries >= attempts - 1)

    def _tries_used(self, rejected: Rejected) -> int:
        left = self._recipe.batch.attempts - rejected.attempt.tries
        if rejected.kind == "wrong":
            return 0 if isinstance(rejected.proposal, AgentProposal) and rejected.proposal.from_cache else 1
        # A model that gave up would do so again, but a stronger one may not.
        return left - 1 if rejected.kind == "gave_up" and left > 1 and self._has_stronger_model else left

    def settled(self, landed: Sequence[Proposal], not_landed: Sequence[NotLanded]) -> None:
        self.answers.share(landed)
        self.ramp.after_batch(overruled=any(isinstance(e, Rejected) and e.kind == "overruled" for e in not_landed))

    async def ask_now(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        if fork := await self.open_fork(inputs):
            return await self.follow(fork, inputs)
        model = await self._model_for(inputs)
        return [await self._in_parts(model, inputs[0], self.room.for_part(model))]

    async def open_fork(self, inputs: Sequence[Input]) -> Fork | None:
        """Returns None for an item that is too large for one request."""
        model = await self._model_for(inputs)
        return None if len(inputs) == 1 and self.needs_parts(inputs[0], model) else self.forks.open(model, inputs)

    def needs_parts(self, given: Input, model: MeteredModel) -> bool:
        is_long = item_size(given) + room_for_feedback(given) > self.room.for_items(model)
        return is_long or len(given.pictures) > MOST_PICTURES or self.long_items.is_begun(given)

    async def follow(self, fork: Fork, inputs: Sequence[Input]) -> list[WorkerResult]:
        """Sends the fork, follows it to its end, and judges the answer."""
        ending = await self.forks.ending_of(fork)
        if not (isinstance(fork.tools, DraftTools) and fork.tools.applied):
            return await self.conclude(fork, inputs, ending)
        return [await self._conclude_draft(fork, fork.tools.given, ending)]

    async def _conclude_draft(self, fork: Fork, drafted: Input, ending: Reply | Fault) -> WorkerResult:
        if isinstance(ending, Fault) or calls_tools(ending):
            return Rejected(drafted, "wrong", str(ending) if isinstance(ending, Fault) else UNFINISHED)
        [result] = await self.conclude(fork, [drafted], ending)
        # Otherwise a model could edit and start again without end.
        is_restart = isinstance(result, Rejected) and result.kind == "asked" and not result.attempt.draft
        return Rejected(result.input, "wrong", "you threw your draft away") if is_restart else result

    async def conclude(self, fork: Fork, inputs: Sequence[Input], ending: Reply | Fault) -> list[WorkerResult]:
        """Turns the end of a fork into one result for each of its items."""
        if isinstance(ending, Fault) and ending.kind is FaultKind.OVERFLOW:
            return await self._after_overflow(fork, inputs, ending)
        if isinstance(ending, Fault):
            return _reject_all(inputs, "permanent", str(ending))
        if ending.stop == "refusal":
            return _reject_all(inputs, "permanent", f"the model refused it. {ending.turn.text[:300]}".strip())
        if ending.stop == "cut_off":
            return await self._after_cut_off(fork, inputs)
        answer = self.labels.in_full(ending.answer) if self.labels else ending.answer
        if (entries := entries_by_id(answer)) is None:
            reason = 'the answer was not a JSON object with a list of "items"'
            return _reject_all(inputs, "wrong", reason, ending.turn.text)
        fork.notebook.take(ending.answer)
        omitted = sum(given.item.id not in entries for given in inputs)
        self._sizer.answered(len(inputs), omitted, fork.item_bytes, estimate_tokens(size_of(ending.turn.text)))
        return [self._result(each, entries.get(each.item.id, []), fork.tools, fork.notebook) for each in inputs]

    def _result(self, given: Input, entries: Sequence[Json], tools: ReadOnlyTools, notebook: Notebook) -> WorkerResult:
        origin = Origin(
            tools.seen, not tools.used, notebook.for_item(partial(item_text, given)), notebook.told, tools.since
        )
        try:
            entry = only_entry(entries)
            if isinstance(tools, DraftTools):
                entry = tools.without_applied(entry)
            return self._judge.judge(given, entry, origin)
        except ItemError as error:
            return Rejected(given, "wrong", str(error))

    async def _after_overflow(self, fork: Fork, inputs: Sequence[Input], fault: Fault) -> list[WorkerResult]:
        # The window may have only now come to light.
        if problem := self.room.problem(self._ledger.conversation):
            raise Paused(problem)
        if len(inputs) > 1:
            self._sizer.failed(len(inputs))
            return _reject_all(inputs, "permanent", str(fault))
        if (smaller := fork.item_bytes * 2 // 3) < LEAST_ROOM_TO_SPLIT:
            # Another try may call fewer tools.
            return _reject_all(inputs, "wrong" if isinstance(fault, NoRoomForTools) else "permanent", str(fault))
        room = min(smaller, max(self.room.for_part(fork.model), LEAST_ROOM_TO_SPLIT))
        return [await self._in_parts(fork.model, inputs[0], room)]

    async def _after_cut_off(self, fork: Fork, inputs: Sequence[Input]) -> list[WorkerResult]:
        self._sizer.failed(len(inputs))
        room = self.room.for_part(fork.model)
        if len(inputs) == 1 and room >= LEAST_ROOM_TO_SPLIT and self.long_items.shortens_answer(inputs[0]):
            self.long_items.note_cut_off(inputs[0], room)
            return [await self._in_parts(fork.model, inputs[0], room)]
        return _reject_all(inputs, "wrong", "the answer was cut off at the token limit; keep it shorter")

    async def _in_parts(self, model: MeteredModel, given: Input, room: int) -> WorkerResult:
        notebook = self.forks.notebook()
        tools = self.forks.tools(notebook, {})
        channel = self.forks.channel(model, given, tools, notebook)
        entry = await self.long_items.answer(given, channel, room, tools.seen, model.limits.advice_for_more_room)
        return entry if isinstance(entry, Rejected) else self._result(given, [entry], tools, notebook)

    @property
    def _has_stronger_model(self) -> bool:
        return self._models.names.planner != self.model.name and self._recipe.batch.attempts > 1

    def _is_last_try(self, given: Input) -> bool:
        return given.attempt.tries >= self._recipe.batch.attempts - 1

    async def _model_for(self, inputs: Sequence[Input]) -> MeteredModel:
        """An item's last try goes to the planner's model."""
        if not self._has_stronger_model or not all(map(self._is_last_try, inputs)):
            return self.model
        stronger = await self._models.planner()
        return stronger if self.room.for_items(stronger) >= LEAST_ROOM else self.model


async def within_budget(inputs: Sequence[Input], work: Awaitable[list[WorkerResult]]) -> list[WorkerResult]:
    """A batch that the budget cannot cover is split, since a smaller request may fit."""
    try:
        return await work
    except RequestTooExpensive as pause:
        if len(inputs) == 1:
            raise
        return _reject_all(inputs, "batch_too_large", str(pause))


def _reject_all(inputs: Sequence[Input], kind: RejectionKind, reason: str, answer: str = "") -> list[WorkerResult]:
    """When a whole request goes wrong, no item is blamed until it has been tried alone."""
    return [Rejected(each, kind if len(inputs) == 1 else "batch_too_large", reason, answer=answer) for each in inputs]
