"""Asks a model for its next message: one request, retried as in a run, but in no ledger."""

from dataclasses import replace
from functools import partial

from orchestrator.core.errors import InputError, OrchestratorError
from orchestrator.core.keys import redact
from orchestrator.models.catalog import choose_models, make_provider
from orchestrator.models.conversation import Checkpoint, estimate_tokens
from orchestrator.models.pacing import Pacer
from orchestrator.models.provider import Fault
from orchestrator.recipe.schema import Models

LEAST_OUTPUT = 64


async def next_reply(checkpoint: Checkpoint, model: str | None, max_tokens: int) -> str:
    if not checkpoint.turns or checkpoint.turns[-1].role != "user":
        raise InputError("There is nothing to reply to. End the conversation with a user message, using add().")
    if max_tokens < 1:
        raise InputError(f"max_tokens is {max_tokens}. Give 1 or more.")
    conversation = replace(checkpoint, turns=checkpoint.turns[:-1]).fork().add(checkpoint.turns[-1])
    provider = make_provider(choose_models(Models(), model, None).planner, notice=_ignore)
    try:
        if window := (await provider.open()).window:
            max_tokens = min(max_tokens, max(LEAST_OUTPUT, window - estimate_tokens(conversation.size)))
        reply = await Pacer(1, _ignore).call(partial(provider.send, conversation, max_tokens))
    except Fault as fault:
        raise OrchestratorError(redact(f"{provider.name} gave no reply: {fault}")) from None
    finally:
        await provider.close()
    if reply.stop == "cut_off":
        raise OrchestratorError(f"The reply was cut off at {max_tokens:,} tokens. Raise max_tokens, or ask for less.")
    if reply.stop != "end":
        what = "refused" if reply.stop == "refusal" else "called a tool, though it has none"
        raise OrchestratorError(f"{provider.name} {what}. Reword the last message. {reply.turn.text[:300]}".strip())
    return reply.turn.text


def _ignore(notice: str) -> None:
    pass
