"""Opens a fork of the checkpoint for a batch, or for a part of a long item, and has the model answer it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.markup import size_of
from orchestrator.core.picture import Picture
from orchestrator.core.protocols import Sink
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.conversation import Checkpoint, Conversation, Turn, size_of_pictures
from orchestrator.models.provider import Fault, Reply
from orchestrator.notes.notebook import Notebook
from orchestrator.workers.agent.draft_tools import NOT_FOR_PARTS, DraftTools, ToolCommands
from orchestrator.workers.agent.labels import LabelForm
from orchestrator.workers.agent.packing import answer_tokens, has_short_answers
from orchestrator.workers.agent.parts.asking import Channel, PartQuestion
from orchestrator.workers.agent.request import check_text, pictures_of, request_text
from orchestrator.workers.agent.room import Room
from orchestrator.workers.agent.tools import ReadOnlyTools, converse
from orchestrator.workspace.workspace import Workspace

# The room for an answer doubles with each failed try, up to this many times.
MOST_DOUBLINGS = 3


@frozen
class Fork:
    """One batch's conversation, with all that is needed to go on with it."""

    model: MeteredModel
    conversation: Conversation
    """It ends with the turn that is to be sent next."""
    spec: RequestSpec
    item_bytes: int
    tools: ReadOnlyTools
    notebook: Notebook

    @property
    def tool_rounds(self) -> int:
        return len(self.conversation.turns) // 2


@dataclass(kw_only=True)
class Forks:
    checkpoint: Checkpoint
    room: Room
    ledger: StepLedger
    workspace: Workspace
    sink: Sink
    commands: ToolCommands | None
    """The recipe's `tools`, or None if it has none or the model cannot call any."""
    labels: LabelForm | None
    has_lists: bool
    """Whether a result has lists, which make the answer grow with the item."""
    part_slots: asyncio.Semaphore
    """The parts of all long items share these, so that together they keep to the step's concurrency."""
    warm: bool = False
    """Whether a reply has come, so that the provider has the checkpoint in its cache."""

    def open(self, model: MeteredModel, inputs: Sequence[Input]) -> Fork:
        pictures, notebook = pictures_of(inputs), self.notebook()
        room = self.room.for_items(model) + self.room.for_check_text - size_of_pictures(pictures)
        request = request_text(inputs, self.ledger.recipe, self.workspace, room)
        return self._fork(model, request.text, pictures, inputs, self.tools(notebook, request.seen, inputs), notebook)

    def notebook(self, told: Sequence[int] = ()) -> Notebook:
        """`told` has the numbers of the notes that a parked fork was shown."""
        notes = self.ledger.notes
        return Notebook(notes, self.room.for_notes, map(notes.get, told))

    def tools(self, notebook: Notebook, seen: dict[str, str], inputs: Sequence[Input] = ()) -> ReadOnlyTools:
        recall = notebook.recall if self.room.for_notes else None
        drafts = {path: text for given in inputs if given.draft for path, text in given.draft.texts.items()}
        if not (self.commands and inputs):
            return ReadOnlyTools(self.workspace, recall, seen=seen, drafts=drafts)
        return DraftTools(
            self.workspace,
            recall,
            seen=seen,
            drafts=drafts,
            given=inputs[0],
            sink=self.sink,
            commands=self.commands,
            keep=self.ledger.items.keep_attempt,
        )

    async def ending_of(self, fork: Fork) -> Reply | Fault:
        """Returns the model's last reply, after any tool calls, or the fault that came in its place."""
        try:
            return await self._converse(fork)
        except Fault as fault:
            return fault

    def channel(self, model: MeteredModel, given: Input, tools: ReadOnlyTools, notebook: Notebook) -> Channel:
        """For a long item. Each question about it gets a fork, and all of those share the tools and the notebook."""
        recipe = self.ledger.recipe
        preface = [*check_text(recipe), *([NOT_FOR_PARTS] if self.commands else ())]

        async def send(text: str, question: PartQuestion, tries: int, key: str) -> Reply:
            fork = self._fork(model, "\n\n".join([*preface, text]), question.pictures, [given], tools, notebook, tries)
            spec = replace(fork.spec, replay_key=key)
            if question.answer_tokens and not self.labels:
                spec = replace(spec, answer_tokens=question.answer_tokens * 2**tries)
            reply = await self._converse(replace(fork, spec=spec))
            notebook.take(reply.answer)
            return replace(reply, answer=self.labels.in_full(reply.answer)) if self.labels else reply

        room = partial(self.room.for_items, model)
        return Channel(send, room, lambda: self.warm, self.part_slots, recipe.batch.attempts)

    def _fork(
        self,
        model: MeteredModel,
        text: str,
        pictures: tuple[Picture, ...],
        inputs: Sequence[Input],
        tools: ReadOnlyTools,
        notebook: Notebook,
        tries_at_part: int = 0,
    ) -> Fork:
        recipe, items = self.ledger.recipe, [given.item for given in inputs]
        size = size_of(text) + size_of_pictures(pictures)
        tries = tries_at_part + max(given.attempt.tries for given in inputs)
        tokens = answer_tokens(recipe, self.labels, size, len(items), has_lists=self.has_lists)
        tokens *= 2 ** min(MOST_DOUBLINGS, tries)
        spec = RequestSpec("worker", tokens, [item.number for item in items], is_short=has_short_answers(recipe))
        turn = Turn("user", notebook.before(text), pictures=pictures, item_ids=tuple(item.id for item in items))
        return Fork(model, self.checkpoint.fork().add(turn), spec, size, tools, notebook)

    async def _converse(self, fork: Fork) -> Reply:
        # A reply from the ledger warms no cache.
        is_replay = not self.warm and fork.spec.replay_key and fork.model.requests.replay_keys(fork.spec.replay_key)
        reply, _ = await converse(fork.model, fork.conversation, fork.spec, fork.tools, fork.tool_rounds)
        if not self.warm and reply.usage and not fork.tools.used:
            share = self.checkpoint.size / fork.conversation.size
            self.ledger.step_state.checkpoint_tokens = round(reply.usage.prompt * share)
        self.warm |= not is_replay
        return reply
