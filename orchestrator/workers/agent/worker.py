"""The sub-agent: each batch is one fork of the checkpoint, and the fork is dropped afterwards."""

import asyncio
import json
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from orchestrator.billing.budget import RequestTooExpensive
from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError, ItemError, Paused
from orchestrator.core.input import Input
from orchestrator.core.item import MOST_RESTARTS, Attempt
from orchestrator.core.markup import size_of
from orchestrator.core.picture import MOST_PICTURES, Picture
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import NotLanded, Proposal, Rejected, RejectionKind, WorkerResult
from orchestrator.core.protocols import Retry, Sink, Worker
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.cache import ResultCache
from orchestrator.models.conversation import (
    BYTES_PER_TOKEN,
    Checkpoint,
    Conversation,
    Json,
    Turn,
    estimate_tokens,
    size_of_pictures,
)
from orchestrator.models.provider import Fault, FaultKind, Reply
from orchestrator.models.room import MOST_OUTPUT
from orchestrator.notes.decisions import Ramp
from orchestrator.notes.notebook import Notebook
from orchestrator.workers.agent.answer_cache import AnswerCache, Ask, Deduplicator
from orchestrator.workers.agent.answers import entries_by_id, only_entry
from orchestrator.workers.agent.batch_sizer import BatchSizer
from orchestrator.workers.agent.checkpoint import answer_scope, build_checkpoint, long_enough_to_cache
from orchestrator.workers.agent.draft_tools import NOT_FOR_PARTS, UNFINISHED, DraftTools, ToolCommands, draft_tools
from orchestrator.workers.agent.judge import NAME, AgentProposal, Judge, Origin
from orchestrator.workers.agent.labels import LabelForm, label_form
from orchestrator.workers.agent.packing import answer_tokens, count_fitting, no_room_for_items, room_for_feedback
from orchestrator.workers.agent.parts.asking import LEAST_ROOM_TO_SPLIT, Channel, Question
from orchestrator.workers.agent.request import check_text, item_size, item_text, pictures_of, request_text
from orchestrator.workers.agent.tool_need import may_need_files
from orchestrator.workers.agent.tools import RECALL, NoRoomForTools, ReadOnlyTools, calls_tools, converse, tools_for
from orchestrator.workspace.workspace import Workspace

LEAST_ROOM = 300
# Notes take at most one part in this many of what the checkpoint leaves.
NOTES_SHARE = 3
ITEMS_SHARE_WITH_TOOLS = 0.8
# Where the answer is as long as the items, they must stay within what a model can write at once.
MOST_TO_REWRITE = 48_000


@dataclass(frozen=True, slots=True)
class Fork:
    model: MeteredModel
    conversation: Conversation
    """Up to the next request."""
    spec: RequestSpec
    item_bytes: int
    tools: ReadOnlyTools
    notebook: Notebook

    @property
    def tool_rounds(self) -> int:
        return len(self.conversation.turns) // 2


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
        start = ledger.conversation
        tools = tools_for(model, *([RECALL] if recipe.budget.notes_tokens else ()), *draft_tools(recipe))
        self._sink, self._commands = sink, commands
        self.tries_its_work = bool(recipe.tools and tools)
        """Then each item has a fork to itself, since every turn sends the whole fork again."""
        self.full_checkpoint = full = build_checkpoint(recipe, plan, tools, start)
        """With every tool and full entries. What is stored goes by this one, so a shorter form voids no paid work."""
        self.labels = label_form(recipe)
        self.checkpoint = self._checkpoint_for_labels(self.labels, plan, start) if self.labels else full
        scope = digest(json.dumps([answer_scope(full, recipe), model.label, recipe.script]).encode())[:24]
        self._entries = Judge(ledger, workspace, sink, scope, plan)
        self.long_items = LongItems(ledger, workspace, models, scope)
        self.answers = AnswerCache(ledger, cache, self._entries)
        self._deduplicator = Deduplicator(self.answers, self.ask_now)
        self._has_short_answers = recipe.output is not None and recipe.items.kind in ("row", "entry")
        size = recipe.batch.size or plan.batch_size or (20 if self._has_short_answers else 5)
        self._sizer = BatchSizer(1 if self.tries_its_work else size, lambda: min(MOST_OUTPUT, model.limits.most_output))
        slots = model.abilities.slots or models.concurrency
        self.most_in_flight = recipe.batch.concurrency or min(slots, models.concurrency)
        self._part_slots = asyncio.Semaphore(self.most_in_flight)
        self.ramp = Ramp(ledger.notes, self.most_in_flight)
        self._check_bytes = sum(size_of(text) + 2 for text in check_text(recipe))
        self.warm = False
        """Whether a reply has come, so that the provider has the checkpoint in its cache."""
        if self.has_stronger_model:
            models.pricing(models.names.planner)  # A missing price is refused now, not at some item's last try.
        self._require_room(InputError)

    def _checkpoint_for_labels(self, labels: LabelForm, plan: Plan, start: Checkpoint | None) -> Checkpoint:
        offered = self.full_checkpoint.tools
        reads_files = bool(offered) and may_need_files(self._ledger, self._workspace, plan, start)
        tools = [tool for tool in offered if (labels.invites_notes if tool is RECALL else reads_files)]
        checkpoint, rules = build_checkpoint(self._recipe, plan, tools, start, labels), self.model.abilities.cache
        return long_enough_to_cache(checkpoint, rules.fewest_tokens) if rules else checkpoint

    def _require_room(self, error: type[InputError | Paused]) -> None:
        if self.room(self.model) < LEAST_ROOM:
            raise error(no_room_for_items(self.checkpoint, self.model, self._ledger.conversation))

    @property
    def notes_room(self) -> int:
        spare = max(0, self.model.room - self.checkpoint.size)
        return min(self._recipe.budget.notes_tokens * BYTES_PER_TOKEN, spare // NOTES_SHARE)

    @property
    def batch_size(self) -> int:
        return self._sizer.size

    @property
    def concurrency(self) -> int:
        """One request puts the checkpoint in the provider's cache before the rest fan out."""
        return self.ramp.limit if self.warm else 1

    def accepts(self, attempt: Attempt) -> bool:
        return True

    def room(self, model: MeteredModel) -> int:
        room = model.room - self.checkpoint.size - self.notes_room - self._check_bytes
        return min(room, MOST_TO_REWRITE) if self._recipe.items.target else room

    def capacity(self, inputs: Sequence[Input]) -> int:
        """Room is left for tool results and feedback."""
        if len(inputs) < 2 or self.tries_its_work:
            return min(1, len(inputs))
        room = min(self._sizer.room, self.room(self.model) * (ITEMS_SHARE_WITH_TOOLS if self.checkpoint.tools else 1))
        whole = takewhile(lambda given: not self.long_items.is_begun(given), inputs)
        return max(1, count_fitting(whole, room, self._ledger.notes, self.notes_room))

    @property
    def may_share_answers(self) -> bool:
        """Among equal rows. A note that the user adds during the run could change the answer for one."""
        return self._has_short_answers and self._ledger.has_first_notes

    async def propose(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        return await within_budget(inputs, self.recall_or_ask(inputs))

    async def recall_or_ask(self, inputs: Sequence[Input], ask: Ask | None = None) -> list[WorkerResult]:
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
        return left - 1 if rejected.kind == "gave_up" and left > 1 and self.has_stronger_model else left

    def settled(self, landed: Sequence[Proposal], not_landed: Sequence[NotLanded]) -> None:
        self.answers.share(landed)
        self.ramp.after_batch(overruled=any(isinstance(e, Rejected) and e.kind == "overruled" for e in not_landed))

    async def ask_now(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        if fork := await self.open_fork(inputs):
            return await self.follow(fork, inputs)
        model = await self._model_for(inputs)
        return [await self._in_parts(model, inputs[0], self.room_for_part(model))]

    def room_for_part(self, model: MeteredModel) -> int:
        room = self.room(model)
        return (
            max(int(room * ITEMS_SHARE_WITH_TOOLS), min(room, LEAST_ROOM_TO_SPLIT)) if self.checkpoint.tools else room
        )

    async def open_fork(self, inputs: Sequence[Input]) -> Fork | None:
        """None for an item that is too large for one request."""
        room = self.room(model := await self._model_for(inputs))
        if len(inputs) == 1 and self.needs_parts(inputs[0], model):
            return None
        pictures, notebook = pictures_of(inputs), self.notebook()
        room += self._check_bytes - size_of_pictures(pictures)
        request = request_text(inputs, self._recipe, self._workspace, room)
        return self._fork(model, request.text, pictures, inputs, self.tools(notebook, request.seen, inputs), notebook)

    def needs_parts(self, given: Input, model: MeteredModel) -> bool:
        is_long = item_size(given) + room_for_feedback(given) > self.room(model)
        return is_long or len(given.pictures) > MOST_PICTURES or self.long_items.is_begun(given)

    async def follow(self, fork: Fork, inputs: Sequence[Input]) -> list[WorkerResult]:
        ending = await self.ending_of(fork)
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

    async def ending_of(self, fork: Fork) -> Reply | Fault:
        try:
            return await self._converse(fork)
        except Fault as fault:
            return fault

    async def conclude(self, fork: Fork, inputs: Sequence[Input], ending: Reply | Fault) -> list[WorkerResult]:
        if isinstance(ending, Fault):
            if ending.kind is FaultKind.OVERFLOW:
                self._require_room(Paused)  # The window may have only now come to light.
                if len(inputs) == 1:
                    return [await self._after_overflow(fork, inputs[0], ending)]
                self._sizer.failed(len(inputs))
            return _all(inputs, "permanent", str(ending))
        if ending.stop == "refusal":
            return _all(inputs, "permanent", f"the model refused it. {ending.turn.text[:300]}".strip())
        if ending.stop == "cut_off":
            self._sizer.failed(len(inputs))
            room = self.room_for_part(fork.model)
            if len(inputs) == 1 and room >= LEAST_ROOM_TO_SPLIT and self.long_items.shortens_answer(inputs[0]):
                self.long_items.note_cut_off(inputs[0], room)
                return [await self._in_parts(fork.model, inputs[0], room)]
            return _all(inputs, "wrong", "the answer was cut off at the token limit; keep it shorter")
        answer = self.labels.in_full(ending.answer) if self.labels else ending.answer
        if (entries := entries_by_id(answer)) is None:
            return _all(inputs, "wrong", 'the answer was not a JSON object with a list of "items"', ending.turn.text)
        fork.notebook.take(ending.answer)
        omitted = sum(given.item.id not in entries for given in inputs)
        self._sizer.answered(len(inputs), omitted, fork.item_bytes, estimate_tokens(size_of(ending.turn.text)))
        return [self._judge(each, entries.get(each.item.id, []), fork.tools, fork.notebook) for each in inputs]

    def _judge(self, given: Input, entries: Sequence[Json], tools: ReadOnlyTools, notebook: Notebook) -> WorkerResult:
        origin = Origin(
            tools.seen, not tools.used, notebook.for_item(partial(item_text, given)), notebook.told, tools.since
        )
        try:
            entry = only_entry(entries)
            if isinstance(tools, DraftTools):
                entry = tools.without_applied(entry)
            return self._entries.judge(given, entry, origin)
        except ItemError as error:
            return Rejected(given, "wrong", str(error))

    def notebook(self, told: Sequence[int] = ()) -> Notebook:
        notes = self._ledger.notes
        return Notebook(notes, self.notes_room, map(notes.get, told))

    def tools(self, notebook: Notebook, seen: dict[str, str], inputs: Sequence[Input] = ()) -> ReadOnlyTools:
        workspace, recall = self._workspace, notebook.recall if self.notes_room else None
        drafts = {path: text for given in inputs if given.draft for path, text in given.draft.texts.items()}
        if not (self.tries_its_work and inputs):
            return ReadOnlyTools(workspace, recall, seen=seen, drafts=drafts)
        sink, commands, keep = self._sink, self._commands, self._ledger.items.keep_attempt
        return DraftTools(
            workspace, recall, seen=seen, drafts=drafts, given=inputs[0], sink=sink, commands=commands, keep=keep
        )

    def _fork(
        self,
        model: MeteredModel,
        text: str,
        pictures: tuple[Picture, ...],
        inputs: Sequence[Input],
        tools: ReadOnlyTools,
        notebook: Notebook,
        tries: int = 0,
    ) -> Fork:
        size, tries = size_of(text) + size_of_pictures(pictures), tries + max(each.attempt.tries for each in inputs)
        tokens = answer_tokens(self._recipe, self.labels, size, len(inputs), has_lists=self.long_items.has_lists)
        tokens *= 2 ** min(3, tries)
        spec = RequestSpec("worker", tokens, [given.item.number for given in inputs], is_short=self._has_short_answers)
        conversation = self.checkpoint.fork().add(
            Turn("user", notebook.before(text), pictures=pictures, item_ids=tuple(e.item.id for e in inputs))
        )
        return Fork(model, conversation, spec, size, tools, notebook)

    async def _converse(self, fork: Fork) -> Reply:
        # A reply from the ledger warms no cache.
        is_replay = not self.warm and fork.spec.replay_key and fork.model.requests.replay_keys(fork.spec.replay_key)
        reply, _ = await converse(fork.model, fork.conversation, fork.spec, fork.tools, fork.tool_rounds)
        if not self.warm and reply.usage and not fork.tools.used:
            share = self.checkpoint.size / fork.conversation.size
            self._ledger.step_state.checkpoint_tokens = round(reply.usage.prompt * share)
        self.warm |= not is_replay
        return reply

    async def _in_parts(self, model: MeteredModel, given: Input, room: int) -> WorkerResult:
        tools = self.tools(notebook := self.notebook(), {})
        preface = [*check_text(self._recipe), *([NOT_FOR_PARTS] if self.tries_its_work else ())]

        async def send(text: str, question: Question, tries: int, key: str) -> Reply:
            fork = self._fork(model, "\n\n".join([*preface, text]), question.pictures, [given], tools, notebook, tries)
            tokens = question.answer_tokens * 2**tries if question.answer_tokens and not self.labels else None
            spec = replace(fork.spec, answer_tokens=tokens or fork.spec.answer_tokens, replay_key=key)
            reply = await self._converse(replace(fork, spec=spec))
            notebook.take(reply.answer)
            return replace(reply, answer=self.labels.in_full(reply.answer)) if self.labels else reply

        attempts = self._recipe.batch.attempts
        channel = Channel(send, partial(self.room, model), lambda: self.warm, self._part_slots, attempts)
        entry = await self.long_items.answer(given, channel, room, tools.seen, model.limits.way_to_more)
        return entry if isinstance(entry, Rejected) else self._judge(given, [entry], tools, notebook)

    async def _after_overflow(self, fork: Fork, given: Input, fault: Fault) -> WorkerResult:
        if (smaller := fork.item_bytes * 2 // 3) < LEAST_ROOM_TO_SPLIT:
            # Another try may call fewer tools.
            return Rejected(given, "wrong" if isinstance(fault, NoRoomForTools) else "permanent", str(fault))
        room = min(smaller, max(self.room_for_part(fork.model), LEAST_ROOM_TO_SPLIT))
        return await self._in_parts(fork.model, given, room)

    @property
    def has_stronger_model(self) -> bool:
        return self._models.names.planner != self.model.name and self._recipe.batch.attempts > 1

    async def _model_for(self, inputs: Sequence[Input]) -> MeteredModel:
        """An item's last try goes to the planner's model."""
        if not self.has_stronger_model or any(s.attempt.tries < self._recipe.batch.attempts - 1 for s in inputs):
            return self.model
        stronger = await self._models.planner()
        return stronger if self.room(stronger) >= LEAST_ROOM else self.model


async def within_budget(inputs: Sequence[Input], work: Awaitable[list[WorkerResult]]) -> list[WorkerResult]:
    """A batch that the budget cannot cover is split, since a smaller request may fit."""
    try:
        return await work
    except RequestTooExpensive as pause:
        if len(inputs) == 1:
            raise
        return _all(inputs, "batch_too_large", str(pause))


def _all(inputs: Sequence[Input], kind: RejectionKind, reason: str, answer: str = "") -> list[WorkerResult]:
    """When a whole request goes wrong, no item is blamed until it has been tried alone."""
    return [Rejected(each, kind if len(inputs) == 1 else "batch_too_large", reason, answer=answer) for each in inputs]
