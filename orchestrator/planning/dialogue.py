"""A fork of the briefing in which the planner is asked for a plan, and asked again. Its turns reach no worker."""

import re
from collections.abc import Mapping
from dataclasses import field
from typing import Any

from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.markup import as_json, clip, size_of
from orchestrator.core.stray_characters import refuse_stray_characters
from orchestrator.models.conversation import BYTES_PER_TOKEN, Conversation, Json, Turn, estimate_tokens
from orchestrator.models.provider import Fault
from orchestrator.planning.prompts import planner_checkpoint
from orchestrator.recipe.rules import script_problem
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.labels import label_form
from orchestrator.workers.agent.tools import ReadOnlyTools, converse, tools_for
from orchestrator.workspace.workspace import Workspace

# These two are in bytes. A model with less room than the second gets the brief form of the planner's prompt.
LEAST_ROOM = 500
BRIEF_BELOW = 18_000
# A model that does not think is a small one. Its plan is short, and it may repeat itself until it is stopped.
ANSWER_TOKENS, SMALL_MODELS_ANSWER_TOKENS = 8_000, 1_500
FENCED = re.compile(r"\s*```(?:python|py)?\n(.*?)```\s*", re.DOTALL)
LARGEST_BATCH, LARGEST_BATCH_OF_LABELS = 100, 200


@frozen
class PlannerAnswer:
    strategy: str = "agent"
    script: str | None = None
    instructions: str | None = None
    context: list[str] = field(default_factory=list)
    batch_size: int | None = None
    examples: list[Json] = field(default_factory=list)
    script_is_right: bool = False
    procedure: str | None = None
    problem: str | None = None
    """Why the reply cannot be used."""


class Dialogue:
    def __init__(
        self, recipe: Recipe, workspace: Workspace, model: MeteredModel, context: Mapping[str, str], name: str
    ) -> None:
        """A resumed run gets the replies that it has paid for under this `name` from the ledger."""
        self._workspace, self._model, self._name = workspace, model, name
        self._recipe, self._context = recipe, context
        self._asked = 0
        self._last = self._unanswered = ""
        self._fit_to_model()

    def _fit_to_model(self) -> None:
        model = self._model
        self.checkpoint = planner_checkpoint(self._recipe, self._context, tools_for(model), model.room < BRIEF_BELOW)
        self._conversation, self.room = self.checkpoint.fork(), model.room - self.checkpoint.size
        if self.room < LEAST_ROOM:
            raise InputError(
                f"The planner's briefing takes about {estimate_tokens(self.checkpoint.size):,} tokens, which leaves "
                f"no room in the context budget of {model.room // BYTES_PER_TOKEN:,}. Shorten the facts, context "
                f"files and examples, {model.limits.advice_for_more_room}, "
                "or write `instructions` so that no planner is needed."
            )

    @property
    def size(self) -> int:
        return self._conversation.size

    async def ask(self, text: str) -> PlannerAnswer:
        self._asked += 1
        # A reply that broke off is kept out of the conversation, so what it was to answer is said again.
        text = self._unanswered = f"{self._unanswered}\n\n{text}".strip()
        conversation = self._conversation.add(Turn("user", text))
        has_lost_turns = self._last and not self._conversation.turns
        if has_lost_turns or conversation.size - self.checkpoint.size > self.room * 4 // 5:
            conversation = self._afresh(text)
        tokens = ANSWER_TOKENS if self._model.abilities.thinks else SMALL_MODELS_ANSWER_TOKENS
        spec = RequestSpec("planner", tokens, replay_key=f"{self._name}:{self._asked}")
        try:
            reply, conversation = await converse(self._model, conversation, spec, ReadOnlyTools(self._workspace))
        except Fault as fault:
            if self._model.room < self.checkpoint.size + self.room:  # The window has only now come to light.
                self._fit_to_model()
                self._asked -= 1
                return await self.ask("")
            self.room //= 2
            return PlannerAnswer(problem=str(fault))
        if reply.stop != "end" or reply.answer is None:
            return PlannerAnswer(
                problem=f"The answer was {'cut off' if reply.stop == 'cut_off' else 'not a JSON plan'}."
            )
        self._conversation, self._last, self._unanswered = conversation, as_json(reply.answer), ""
        return _read(reply.answer, LARGEST_BATCH_OF_LABELS if label_form(self._recipe) else LARGEST_BATCH)

    def _afresh(self, text: str) -> Conversation:
        """Drops the earlier turns to stay within the context budget, and keeps only the last plan."""
        last = f"Your last plan:\n{clip(self._last, self.room // 2)}\n\n" if self._last else ""
        return self._conversation.rewind().add(Turn("user", last + clip(text, self.room - size_of(last))))


def _read(data: Json, largest_batch: int) -> PlannerAnswer:
    """An optional key of the wrong type is left out, since asking again would cost more than the key is worth."""

    def typed(key: str, kind: type) -> Any:
        return data[key] if type(data.get(key)) is kind else None

    strategy, script = typed("strategy", str), typed("script", str)
    if strategy not in ("script", "agent", "hybrid"):
        return PlannerAnswer(problem='"strategy" must be "script", "hybrid" or "agent".')
    if script and (fenced := FENCED.fullmatch(script)):
        script = fenced[1]
    script = script if strategy != "agent" and script and script.strip() else None
    try:
        refuse_stray_characters(script or "")
    except ItemError as error:
        return PlannerAnswer(problem=f"In the script, {error}.")
    found = script_problem(script) if script else None
    size = typed("batch_size", int)
    return PlannerAnswer(
        strategy=strategy,
        script=script,
        instructions=(typed("instructions", str) or "").strip() or None,
        context=[path for path in typed("context", list) or [] if isinstance(path, str)],
        batch_size=min(size, largest_batch) if size and size > 0 else None,
        examples=[example for example in typed("examples", list) or [] if isinstance(example, dict)],
        script_is_right=bool(typed("script_is_right", bool)),
        procedure=typed("procedure", str),
        problem=f"The script {found.fault}." if found else None,
    )
