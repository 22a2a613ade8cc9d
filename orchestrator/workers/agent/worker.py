"""The sub-agent: each batch is one fork of the checkpoint, and the fork is dropped afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.billing.metered_model import MOST_OUTPUT, MeteredModel, RequestSpec
from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.markup import size_of
from orchestrator.core.plan import Plan
from orchestrator.core.proposal import Input, Rejected, RejectionKind, WorkerResult
from orchestrator.ledger.notes import Note
from orchestrator.models.conversation import BYTES_PER_TOKEN, Checkpoint, Conversation, Json, Turn, estimate_tokens
from orchestrator.models.provider import Fault, FaultKind, Reply
from orchestrator.notes.notebook import Notebook
from orchestrator.notes.selection import FRAME_BYTES, fitting
from orchestrator.operations.job import Job
from orchestrator.workers.agent.answer_cache import AnswerCache, Ask, Deduplicator, Origin
from orchestrator.workers.agent.answers import entries_by_id, only_entry
from orchestrator.workers.agent.batch_size import BatchSizer
from orchestrator.workers.agent.checkpoint import build_checkpoint
from orchestrator.workers.agent.large_files import answer_in_parts
from orchestrator.workers.agent.request import item_text, request_text
from orchestrator.workers.agent.tools import RECALL, NoRoomForTools, ReadOnlyTools, converse, tools_for


@dataclass(frozen=True, slots=True)
class Fork:
    model: MeteredModel
    conversation: Conversation
    """Up to the next request."""
    purpose: RequestSpec
    item_bytes: int
    looker: ReadOnlyTools
    notebook: Notebook

    @property
    def tool_rounds(self) -> int:
        return len(self.conversation.turns) // 2


LEAST_ROOM = 300
LEAST_ROOM_TO_SPLIT = 1_800
RETRY_BYTES = 600
# Notes take at most one part in this many of what the checkpoint leaves.
NOTES_SHARE = 3
ITEMS_SHARE_WITH_TOOLS = 0.8
# Where the answer is as long as the items, they must stay within what a model can write at once.
MOST_TO_REWRITE = 48_000


class AgentWorker:
    def __init__(self, job: Job, plan: Plan, models: ModelPool, model: MeteredModel) -> None:
        self._job, self._models, self.model = job, models, model
        notes_tokens, start = job.recipe.budget.notes_tokens, job.ledger.setup.conversation
        tools = tools_for(model, *[RECALL] * bool(notes_tokens))
        self.checkpoint = build_checkpoint(job.recipe, plan, tools, Checkpoint.from_json(start) if start else None)
        self.notes_room = min(notes_tokens * BYTES_PER_TOKEN, max(0, model.room - self.checkpoint.size) // NOTES_SHARE)
        self.book = AnswerCache(job, self.checkpoint.hash, model.name)
        self._twins = Deduplicator(self.book, self.ask_now)
        size = job.recipe.batch.size or plan.batch_size or (20 if _has_short_answers(job) else 5)
        self._sizing = BatchSizer(size, min(MOST_OUTPUT, model.abilities.window or MOST_OUTPUT))
        self.warm = False
        """Whether a reply has come, so that the provider has the checkpoint in its cache."""
        if self.has_stronger_model:
            models.pricing(models.names.planner)  # A missing price is refused now, not at some item's last try.
        if self.room(model) < LEAST_ROOM:
            raise InputError(
                f"The task, facts, context and examples take {estimate_tokens(self.checkpoint.size):,} tokens, "
                f"which leaves no room for items in the context budget of {model.room // BYTES_PER_TOKEN:,}. "
                "Raise budget.context_tokens, shorten them, or use a model with a larger window."
            )

    @property
    def size(self) -> int:
        return self._sizing.size

    def room(self, model: MeteredModel) -> int:
        room = model.room - self.checkpoint.size - self.notes_room
        return min(room, MOST_TO_REWRITE) if self._job.recipe.items.target else room

    def fitting(self, sources: Sequence[Input]) -> int:
        """How many of these, from the first, go into one request. Room is left for tool results and feedback."""
        if len(sources) < 2:
            return len(sources)
        room = min(self._sizing.room, self.room(self.model) * (ITEMS_SHARE_WITH_TOOLS if self.checkpoint.tools else 1))
        notes, decisions = self._job.ledger.notes, set[Note]()
        has_decisions = bool(self.notes_room and notes.latest_decision())
        for count, source in enumerate(sources):
            text = item_text(source)
            room -= size_of(text) + 2 + RETRY_BYTES * bool(source.attempt.failure)
            # A batch that cannot be told all the decisions that it needs would only be overruled.
            decisions.update(notes.decisions_for(text) if has_decisions else ())
            if room < 0 or (decisions and len(fitting(decisions, self.notes_room - FRAME_BYTES)) < len(decisions)):
                return max(1, count)
        return len(sources)

    @property
    def may_share_answers(self) -> bool:
        """Among equal rows. A note that the user adds during the run could change the answer for one."""
        return _has_short_answers(self._job) and not self._job.ledger.notes.has_users()

    async def propose(self, sources: Sequence[Input], ask: Ask | None = None) -> list[WorkerResult]:
        recalled = self.book.recall(sources)
        to_ask = [source for source in sources if source.item.number not in recalled]
        ask = ask or (self._twins.ask if self.may_share_answers else self.ask_now)
        verdicts = await ask(to_ask) if to_ask else []
        self.book.keep(verdicts)
        return [*recalled.values(), *verdicts]

    async def ask_now(self, sources: Sequence[Input]) -> list[WorkerResult]:
        if fork := await self.open_fork(sources):
            return await self.follow(fork, sources)
        room = self.room(model := await self._model_for(sources))
        beside_tools = max(int(room * ITEMS_SHARE_WITH_TOOLS), min(room, LEAST_ROOM_TO_SPLIT))
        return [await self._in_parts(model, sources[0], beside_tools if self.checkpoint.tools else room)]

    async def open_fork(self, sources: Sequence[Input]) -> Fork | None:
        """None for an item that is too large for one request."""
        room = self.room(model := await self._model_for(sources))
        if len(sources) == 1 and size_of(item_text(sources[0])) + RETRY_BYTES * bool(sources[0].attempt.failure) > room:
            return None
        request, notebook = request_text(sources, self._job.workspace, room), self.notebook()
        return self._fork(model, request.text, sources, self.looker(notebook, request.seen), notebook)

    async def follow(self, fork: Fork, sources: Sequence[Input]) -> list[WorkerResult]:
        try:
            ending: Reply | Fault = await self._converse(fork)
        except Fault as fault:
            ending = fault
        return await self.conclude(fork, sources, ending)

    async def conclude(self, fork: Fork, sources: Sequence[Input], ending: Reply | Fault) -> list[WorkerResult]:
        if isinstance(ending, Fault):
            if ending.kind is FaultKind.OVERFLOW and len(sources) == 1:
                return [await self._in_parts(fork.model, sources[0], fork.item_bytes * 2 // 3, ending)]
            if ending.kind is FaultKind.OVERFLOW:
                self._sizing.failed(len(sources))
            return _all(sources, "hopeless", str(ending))
        if ending.stop == "refusal":
            return _all(sources, "hopeless", f"the model refused it. {ending.turn.text[:300]}".strip())
        if ending.stop == "cut_off":
            self._sizing.failed(len(sources))
            return _all(sources, "wrong", "the answer was cut off at the token limit; keep it shorter")
        if (entries := entries_by_id(ending.answer)) is None:
            return _all(sources, "wrong", 'the answer was not a JSON object with a list of "items"', ending.turn.text)
        fork.notebook.take(ending.answer)
        omitted = sum(source.item.id not in entries for source in sources)
        self._sizing.answered(len(sources), omitted, fork.item_bytes, estimate_tokens(size_of(ending.turn.text)))
        return [self._judge(each, entries.get(each.item.id, []), fork.looker, fork.notebook) for each in sources]

    def _judge(self, source: Input, entries: Sequence[Json], looker: ReadOnlyTools, notebook: Notebook) -> WorkerResult:
        origin = Origin(looker.seen, not looker.used, notebook.for_item(source), notebook.told, looker.since)
        try:
            return self.book.judge(source, only_entry(entries), origin)
        except ItemError as error:
            return Rejected(source.attempt, "wrong", str(error))

    def notebook(self, told: Sequence[int] = ()) -> Notebook:
        notes = self._job.ledger.notes
        return Notebook(notes, self.notes_room, map(notes.get, told))

    def looker(self, notebook: Notebook, seen: dict[str, str]) -> ReadOnlyTools:
        return ReadOnlyTools(self._job.workspace, notebook.recall if self.notes_room else None, seen=seen)

    def _fork(
        self,
        model: MeteredModel,
        text: str,
        sources: Sequence[Input],
        looker: ReadOnlyTools,
        notebook: Notebook,
        tries: int = 0,
    ) -> Fork:
        tokens = self._answer_tokens(text, sources) * 2 ** min(3, tries + max(each.attempt.tries for each in sources))
        purpose = RequestSpec("worker", tokens, [source.item.number for source in sources])
        conversation = self.checkpoint.fork().add(Turn("user", notebook.before(text)))
        return Fork(model, conversation, purpose, size_of(text), looker, notebook)

    async def _converse(self, fork: Fork) -> Reply:
        reply, _ = await converse(fork.model, fork.conversation, fork.purpose, fork.looker, fork.tool_rounds)
        if not self.warm and reply.usage and not fork.looker.used:
            share = self.checkpoint.size / fork.conversation.size
            self._job.ledger.step_state.checkpoint_tokens = round(reply.usage.prompt * share)
        self.warm = True
        return reply

    def _answer_tokens(self, text: str, sources: Sequence[Input]) -> int:
        recipe, given = self._job.recipe, estimate_tokens(size_of(text))
        if recipe.output:
            return 256 + 200 * len(sources) + given // 2
        return 256 + given * 3 // 2 + 1024 * len(sources) * bool(recipe.items.target or recipe.writable)

    async def _in_parts(
        self, model: MeteredModel, source: Input, room: int, cause: Fault | None = None
    ) -> WorkerResult:
        if source.item.path is None or self._job.recipe.output or room < LEAST_ROOM_TO_SPLIT:
            tokens = estimate_tokens(self.checkpoint.size + size_of(item_text(source)))
            too_large = f"it needs about {tokens:,} tokens, more than the context budget; raise budget.context_tokens"
            # Another try may call fewer tools.
            kind: RejectionKind = "wrong" if isinstance(cause, NoRoomForTools) else "hopeless"
            return Rejected(source.attempt, kind, str(cause or too_large))
        looker = self.looker(notebook := self.notebook(), {})

        async def ask(text: str, tries: int) -> Json | None:
            said = f"{self.checkpoint.hash}{source.attempt.tries}{tries}{text}".encode(errors="replace")
            fork = self._fork(model, text, [source], looker, notebook, tries)
            reply = await self._converse(
                replace(fork, purpose=replace(fork.purpose, replay_key=f"part:{digest(said)}"))
            )
            notebook.take(reply.answer)
            return reply.answer if reply.stop == "end" else None

        try:
            return self._judge(
                source, [await answer_in_parts(self._job, source, room, ask, looker.seen)], looker, notebook
            )
        except (Fault, ItemError) as error:
            if isinstance(error, Fault) and error.kind is FaultKind.OVERFLOW:
                return await self._in_parts(model, source, room * 2 // 3, error)
            return Rejected(source.attempt, "hopeless", str(error))

    @property
    def has_stronger_model(self) -> bool:
        return self._models.names.planner != self.model.name and self._job.recipe.batch.attempts > 1

    async def _model_for(self, sources: Sequence[Input]) -> MeteredModel:
        """An item's last try goes to the planner's model."""
        if not self.has_stronger_model or any(s.attempt.tries < self._job.recipe.batch.attempts - 1 for s in sources):
            return self.model
        stronger = await self._models.planner()
        return stronger if self.room(stronger) >= LEAST_ROOM else self.model


def _has_short_answers(job: Job) -> bool:
    return job.recipe.output is not None and job.recipe.items.kind != "file"


def _all(sources: Sequence[Input], kind: RejectionKind, reason: str, answer: str = "") -> list[WorkerResult]:
    """When a whole request goes wrong, no item is blamed until it has been tried alone."""
    return [
        Rejected(each.attempt, kind if len(sources) == 1 else "too_many", reason, answer=answer) for each in sources
    ]
