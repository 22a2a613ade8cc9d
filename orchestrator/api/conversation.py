"""Reads a caller's conversation in the form that the providers' SDKs take, and asks a model for its next message."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.standalone import standalone_model
from orchestrator.core.errors import InputError, OrchestratorError
from orchestrator.core.keys import redact
from orchestrator.models.catalog import Settings, choose_models
from orchestrator.models.conversation import Checkpoint, Turn
from orchestrator.models.provider import Fault
from orchestrator.models.retries import Pacer
from orchestrator.recipe.schema import Model, Models

TEXT_BLOCKS = ("text", "input_text", "output_text")
THINKING_BLOCKS = ("thinking", "redacted_thinking")
ONLY_TEXT = "A checkpoint holds only text: write what matters of it as a user or assistant message."


def read_messages(messages: Iterable[Mapping[str, object]], system: str) -> Checkpoint:
    systems, turns = [_text(system, "system")], list[Turn]()
    for number, message in enumerate(messages):
        name = f"messages[{number}]"
        if not isinstance(message, Mapping):
            raise InputError(f'{name} is not a dict. Write it as {{"role": "user", "content": "..."}}.')
        role = message.get("role")
        if role == "tool" or message.get("tool_calls"):
            raise InputError(f"{name} is a tool call or its result. {ONLY_TEXT}")
        if role not in ("system", "developer", "user", "assistant"):
            raise InputError(f"{name} has the role {role!r}. Give user, assistant or system.")
        if not (text := _text(message.get("content"), name)).strip():
            raise InputError(f"{name} has no text, which providers refuse. Leave it out.")
        if role in ("user", "assistant"):
            turns.append(Turn("user" if role == "user" else "assistant", text))
        elif turns:
            raise InputError(f"{name} is a {role} message after the start. Move it there, or give it the role user.")
        else:
            systems.append(text)
    return Checkpoint("\n\n".join(filter(None, systems)), tuple(turns))


def _text(content: object, name: str) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple):
        raise InputError(f"{name} has neither text nor a list of blocks as its content. Give one of them.")
    texts = []
    for block in content:
        # The SDKs' replies hold objects where requests hold dicts.
        fields = block if isinstance(block, Mapping) else getattr(block, "__dict__", {})
        kind, text = fields.get("type"), fields.get("text")
        if kind in TEXT_BLOCKS and isinstance(text, str):
            texts.append(text)
        elif kind not in THINKING_BLOCKS:  # Those are valid only with the system text and tools they were made under.
            raise InputError(f"{name} has a block of type {kind!r}. {ONLY_TEXT}")
    return "\n\n".join(texts)


async def next_reply(checkpoint: Checkpoint, model: str | None, max_tokens: int) -> str:
    if not checkpoint.turns or checkpoint.turns[-1].role != "user":
        raise InputError("There is nothing to reply to. End the conversation with a user message, using add().")
    if max_tokens < 1:
        raise InputError(f"max_tokens is {max_tokens}. Give 1 or more.")
    conversation = replace(checkpoint, turns=checkpoint.turns[:-1]).fork().add(checkpoint.turns[-1])
    name = choose_models(Models(), model, None).planner
    settings = Settings(Model.model_construct(max_output=max_tokens))
    async with standalone_model(name, settings, Pacer(1, _ignore), _ignore) as opened:
        try:
            reply = await opened.ask(conversation, RequestSpec("notes", max_tokens))
        except Fault as fault:
            raise OrchestratorError(redact(f"{name} gave no reply: {fault}")) from None
        max_tokens = opened.limits.output_cap(conversation, max_tokens)
    if reply.stop == "cut_off":
        raise OrchestratorError(f"The reply was cut off at {max_tokens:,} tokens. Raise max_tokens, or ask for less.")
    if reply.stop != "end":
        what = "refused" if reply.stop == "refusal" else "called a tool, though it has none"
        raise OrchestratorError(f"{name} {what}. Reword the last message. {reply.turn.text[:300]}".strip())
    return reply.turn.text


def _ignore(notice: str) -> None:
    pass
