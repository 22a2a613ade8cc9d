"""Tries a model and this machine before a job depends on them. What it says holds no key, and no private path."""

import asyncio
import platform
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from orchestrator.billing.budget import OverBudget
from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.billing.standalone import standalone_model
from orchestrator.core.errors import OrchestratorError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import redact
from orchestrator.models.catalog import ModelRole, Settings, choose_models, default_effort
from orchestrator.models.conversation import TEXT, Checkpoint, Tool, ToolResult, Turn, record
from orchestrator.models.prices import price_of, window_of
from orchestrator.models.probes import TEST
from orchestrator.models.profile import consequences
from orchestrator.models.provider import Fault, FaultKind, Reply
from orchestrator.models.retries import Pacer, patience
from orchestrator.models.vendors import endpoint_of, vendor_of
from orchestrator.process.children import Children
from orchestrator.process.sandbox import available_sandbox, sandbox_problem
from orchestrator.recipe.schema import Model, Models
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.workspace import Workspace

MOST_USD = 0.01
# This is the cap where the price is unknown. It comes to a cent at half a dollar for a million tokens.
MOST_TOKENS = 20_000
MOST_OUTPUT, ANSWER_TOKENS, MOST_PATIENCE = 2_000, 64, 5.0
SMALL_WINDOW, LONG_PROMPT_TOKENS = 16_000, 5_000
# Each of its words is one token of four bytes.
FILLER = " the"
ANSWER = record({"word": {"type": "string", "enum": ["yes", "no"]}}, "word")
LOOK_UP = Tool("look_up", "Gives the word for a key.", record({"key": TEXT}, "key"))
SAY_YES = 'Answer with this JSON object and nothing else: {"word": "yes"}'

State = Literal["ok", "note", "problem", "not tried"]
Diagnosis = tuple[State, str]


@frozen
class DoctorLine:
    topic: str
    state: State
    text: str


async def examine(model: str | None, root: Path, notice: Notify) -> AsyncIterator[DoctorLine]:
    """With no model named it tries the default worker, and that the key may use the default planner."""
    sdks = ", ".join(f"{name} {version(name)}" for name in ("anthropic", "openai"))
    machine = f"Python {platform.python_version()} on {sys.platform} {platform.machine()}"
    yield DoctorLine("Versions", "ok", f"orchestrator {version('chunk-orchestrator')}, {sdks}, {machine}")
    for lines in (_machine(root), _models(model, notice)):
        async for line in lines:
            yield DoctorLine(line.topic, line.state, _shareable(line.text, root))


def _shareable(text: str, root: Path) -> str:
    for folder, name in ((root, "."), (Path.home(), "~")):
        text = text.replace(str(folder), name) if folder.parent != folder else text
    return redact(text)


async def _machine(root: Path) -> AsyncIterator[DoctorLine]:
    if problem := await asyncio.to_thread(sandbox_problem):
        yield DoctorLine("Sandbox", "problem", f"{problem} Install bubblewrap, or scripts will need --no-sandbox.")
    else:
        yield DoctorLine("Sandbox", "ok", f"Scripts run under {available_sandbox()}.")
    async with Children(outside=root) as children:
        obstacle = await Copies(Workspace(root), children).obstacle()
    if obstacle:
        cost = "so checks run in a mirror or one at a time in the workspace, which is slower"
        yield DoctorLine("Private copy", "note", f"There is none, since {obstacle}; {cost}. See docs/checks.md.")
    else:
        yield DoctorLine("Private copy", "ok", "Checks get a private copy of this folder at its own path.")


async def _models(model: str | None, notice: Notify) -> AsyncIterator[DoctorLine]:
    try:
        names = choose_models(Models(), model, None)
    except OrchestratorError as error:
        yield DoctorLine("Model", "problem", str(error))
        return
    spending, has_failed = _Spending(), False
    roles: dict[str, ModelRole] = {names.planner: "planner", names.worker: "worker"}
    for name, role in reversed(roles.items()):
        async for line in _model(name, role, spending, notice):
            yield line
            has_failed = line.topic == "Key" and line.state == "problem"
        if has_failed:
            break
    usd = f"${spending.usd:.4f}" if spending.is_priced else "an unknown price"
    yield DoctorLine("Cost", "ok", f"Requests: {spending.requests}, with {spending.tokens:,} tokens, for {usd}.")


@dataclass(slots=True)
class _Spending:
    requests: int = 0
    tokens: int = 0
    usd: float = 0.0
    is_priced: bool = True


async def _model(name: str, role: ModelRole, spending: _Spending, notice: Notify) -> AsyncIterator[DoctorLine]:
    pricing = price_of(name, {})
    settings = Settings(Model(max_output=MOST_OUTPUT), default_effort("worker", name, has_output=True))
    usd, tokens = (MOST_USD - spending.usd, None) if pricing else (None, MOST_TOKENS)
    try:
        yield DoctorLine("Model" if role == "worker" else "Planner", "ok", _where(name))
        pacer = Pacer(1, lambda _: None, seconds=min(patience(), MOST_PATIENCE))
        async with standalone_model(name, settings, pacer, notice, pricing=pricing, usd=usd, tokens=tokens) as opened:
            opened.limits.fewest_bytes_per_token = 3  # All that is sent here is plain English.
            try:
                async for line in _ModelTests(opened).lines(only_key=role == "planner"):
                    yield line
            finally:
                totals = opened.requests.totals()
                spending.requests += totals.requests
                spending.tokens += totals.tokens
                spending.usd += totals.at_most.usd
                spending.is_priced &= pricing is not None
    except OrchestratorError as error:
        yield DoctorLine("Key", "problem", str(error))
        return
    if pricing is None:
        fix = f"For a budget in dollars, add to the recipe: prices: {{{name}: {{input: 1, output: 5}}}}"
        yield DoctorLine("Price", "note", f"None is known. {fix}")


def _where(name: str) -> str:
    if vendor_of(name) is None:
        return f"{name}, on this machine"
    endpoint = endpoint_of(name)
    # A path or a query can hold a key.
    host = urlsplit(endpoint.base_url).netloc.rpartition("@")[2] or "its cloud's address"
    headers = f", with the headers {', '.join(endpoint.headers)}" if endpoint.headers else ""
    return f"{name} at {host}, {f'by {endpoint.key_variable}' if endpoint.key else 'with no key variable set'}{headers}"


class _ModelTests:
    """Each test asks as a run would, so what the server refuses is found out and worked around in the same way."""

    def __init__(self, model: MeteredModel) -> None:
        self._model = model

    async def lines(self, *, only_key: bool) -> AsyncIterator[DoctorLine]:
        tests: dict[str, Callable[[], Awaitable[Diagnosis]]] = {"Key": self._key}
        if not only_key:
            tests |= {"Structured output": self._schema, "Tools": self._tools}
            tests |= {"Cache": self._cache, "Window": self._window}
        for topic, test in tests.items():
            try:
                state, text = await test()
            except OverBudget:
                # A request that fails with no bill counts at its worst case, so a few of them use the cent up.
                if fault_text := self._last_fault():
                    yield DoctorLine(topic, "problem", f"{fault_text} Check the address and the server.")
                    return
                state, text = "not tried", "With this model, that could take the total above a cent."
            except Fault as fault:
                state, text = "problem", str(fault)
            except OrchestratorError as pause:
                yield DoctorLine(topic, "problem", str(pause).partition(" `orchestrator doctor")[0])
                return
            yield DoctorLine(topic, state, text)
        refused = self._model.profile.now.refused
        others = [option for option in refused if option != "tools" and "schema" not in option]
        for told in consequences(others, self._model.wanted, refused):
            yield DoctorLine("Options", "note", f"It {told}.")

    def _last_fault(self) -> str | None:
        exchanges = list(self._model.requests.exchanges())
        return exchanges[-1].fault if exchanges and exchanges[-1].usage is None else None

    async def _ask(self, checkpoint: Checkpoint, *turns: Turn) -> Reply:
        return await self._model.ask(checkpoint.fork().add(*turns), RequestSpec("worker", ANSWER_TOKENS))

    async def _key(self) -> Diagnosis:
        await self._ask(Checkpoint(TEST), Turn("user", "Say OK."))
        return "ok", "The server takes the request, and the model answers."

    async def _schema(self) -> Diagnosis:
        # The prompt does not give the answer's form, so only a schema that has reached the model can.
        reply = await self._ask(Checkpoint(TEST, schema=ANSWER), Turn("user", "Is water wet?"))
        if reply.stop == "cut_off":
            return "note", f"The model used {MOST_OUTPUT:,} tokens without answering. Set a lower effort for it."
        if (reply.answer or {}).get("word") not in ("yes", "no"):
            return "problem", "The answer did not fit the schema. Name another model, or another server for it."
        if "simple schema" in self._model.profile.now.refused:
            return "note", "The server cannot enforce a schema, so it goes in the prompt. The model kept to it."
        return "ok", "The answer fits the schema."

    async def _tools(self) -> Diagnosis:
        without = "Jobs run without them: put what the model must read in `context`."
        if not self._model.abilities.tools:
            return "note", f"The server says that this model takes none. {without}"
        checkpoint = Checkpoint(TEST, tools=(LOOK_UP,), schema=ANSWER)
        asked = Turn("user", 'Call look_up with the key "a". Then answer with the word that it gives.')
        reply = await self._ask(checkpoint, asked)
        if "tools" in self._model.profile.now.refused:
            return "note", f"The server refuses them. {without}"
        if not reply.turn.calls:
            return "note", f"The model called none. Some servers lose tools beside a schema. {without}"
        results = tuple(ToolResult(call.id, "yes") for call in reply.turn.calls)
        await self._ask(checkpoint, asked, reply.turn, Turn("user", results=results))
        return "ok", "The model called a tool, and the server took its result."

    async def _cache(self) -> Diagnosis:
        rules = self._model.abilities.cache
        tokens = min((rules.fewest_tokens if rules else 1024) + 50, self._model.limits.prompt_tokens // 2)
        checkpoint = Checkpoint(TEST, (Turn("user", f"Ignore this filler:{FILLER * tokens}"),), schema=ANSWER)
        await self._ask(checkpoint, Turn("user", SAY_YES))
        usage = (await self._ask(checkpoint, Turn("user", f"Once more. {SAY_YES}"))).usage
        if usage is None:
            return "note", "The server reports no token counts, so a budget counts each request at its worst case."
        if usage.cache_read:
            return "ok", f"The second request read {usage.cache_read:,} of its {usage.prompt:,} tokens from the cache."
        if rules:
            return "note", "The second request missed it. If that repeats, look for a gateway that drops cache marks."
        return "note", "The server reports no hit. It may cache without saying so; if not, raise batch.size."

    async def _window(self) -> Diagnosis:
        model, source = self._model, "by the server" if self._model.abilities.window else "by the price list"
        if not (model.abilities.window or window_of(model.name)):
            source, filler = "by trying", Turn("user", f"Ignore this filler:{FILLER * LONG_PROMPT_TOKENS}\n{SAY_YES}")
            try:
                await self._ask(Checkpoint(TEST, schema=ANSWER), filler)
            except Fault as fault:
                if fault.kind is not FaultKind.OVERFLOW or not model.limits.window:
                    raise
        if (window := model.limits.window) is None:
            return "note", (
                f"It takes {LONG_PROMPT_TOKENS:,} tokens, and does not say how many more. A run finds that out if it "
                "must; --window saves it the trouble."
            )
        if window >= SMALL_WINDOW:
            return "ok", f"{window:,} tokens, {source}."
        where = (
            "Set OLLAMA_CONTEXT_LENGTH=32768 where Ollama is started" if model.abilities.cuts_prompts else "Raise it"
        )
        return "note", f"{window:,} tokens, {source}. Batches will be small, and large files done in parts. {where}."
