"""Which models a run uses, with which settings, and the provider behind each."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.models.environment import setting
from orchestrator.models.provider import Provider
from orchestrator.models.vendors import VENDORS, endpoint_of, split_name, vendor_of
from orchestrator.recipe.schema import Model, Models, Recipe

if TYPE_CHECKING:
    from orchestrator.models.batches.api import BatchApi

ModelRole = Literal["planner", "worker"]


@frozen
class ModelNames:
    planner: str
    worker: str


# They have a known price, so that a dollar budget works with them. With both keys set, the first wins.
DEFAULTS = {
    "anthropic": ModelNames("anthropic/claude-opus-5-5", "anthropic/claude-haiku-5-5"),
    "openai": ModelNames("openai/gpt-6.2-sol", "openai/gpt-6-luna"),
}
NO_MODEL = """No model is named and no key is set. Choose one:
  set ANTHROPIC_API_KEY, or OPENAI_API_KEY
  --model ollama/ID, openrouter/ID or gemini/ID; or azure/ID, bedrock/ID, vertex/ID or foundry/ID
  --model compatible/ID, with COMPATIBLE_BASE_URL set to a Chat Completions server
  --model local, a small model that runs on this machine and needs no key"""
# These settings can change an answer, and hold for any model. The others are limits of one model or account.
ANSWER_SETTINGS = ("effort", "temperature")


def choose_models(recipe_models: Models, model: str | None, planner_model: str | None) -> ModelNames:
    """`model` and `planner_model` are the flags; `--model` is for all roles."""
    planner = planner_model or model or recipe_models.planner.name
    worker = model or recipe_models.worker.name
    if named := planner or worker:
        others = DEFAULTS.get(split_name(named)[0], ModelNames(named, named))
        names = ModelNames(planner or others.planner, worker or others.worker)
        split_name(names.worker)  # Refuses a misspelt worker before the planner is paid.
        return names
    for prefix, defaults in DEFAULTS.items():
        if VENDORS[prefix].key_variable():
            return defaults
    raise InputError(NO_MODEL)


@frozen
class Settings:
    """How one role uses its model."""

    given: Model
    """What the recipe and the flags say."""
    default_effort: str | None = None

    @property
    def effort(self) -> str | None:
        return None if self.given.effort == "default" else self.given.effort or self.default_effort

    def label(self, name: str) -> str:
        """The name with whatever the user has set that can change an answer. Answers are kept under it."""
        changed = [f"effort {self.given.effort}"] if self.effort != self.default_effort else []
        changed += [] if self.given.temperature is None else [f"temperature {self.given.temperature:g}"]
        return f"{name} ({', '.join(changed)})" if changed else name


def settings_for(role: ModelRole, name: str, recipe: Recipe, flags: Mapping[str, object]) -> Settings:
    written: Model = getattr(recipe.models, role)
    is_for_another = written.name not in (None, name)
    kept = written.model_dump(include=set(ANSWER_SETTINGS)) if is_for_another else written.model_dump()
    return Settings(
        Model.model_validate({**kept, **flags, "name": name}),
        default_effort(role, name, has_output=bool(recipe.output)),
    )


def default_effort(role: ModelRole, name: str, *, has_output: bool) -> str | None:
    """A plan is made once and decides every item, while the sub-agent's thinking is paid for in every batch."""
    # On other servers any effort can switch thinking on, and many refuse the field.
    if (vendor := vendor_of(name)) is None or vendor.protocol == "chat":
        return None
    return "high" if role == "planner" else "low" if has_output else "medium"


def make_provider(name: str, *, notice: Notify, context_tokens: int | None = None) -> Provider:
    """Sends nothing. `context_tokens` sizes the embedded model's window; other servers have their own."""
    prefix, model_id = split_name(name)
    if prefix == "local":
        from orchestrator.models.local.provider import LocalProvider

        return LocalProvider(name, notice, context_tokens)
    endpoint = endpoint_of(name)
    if VENDORS[prefix].protocol == "chat":
        from orchestrator.models.compatible import CompatibleProvider

        check_counts = setting("COMPATIBLE_CHECK_COUNTS") != "0"
        return CompatibleProvider(endpoint, model_id, notice=notice, check_counts=check_counts)

    from orchestrator.models.hosted import HostedProvider

    return HostedProvider(endpoint, model_id)


def has_batch_api(name: str) -> bool:
    vendor = VENDORS.get(split_name(name)[0])
    return vendor is not None and vendor.has_batch_api


def require_batch_api(name: str) -> None:
    if not has_batch_api(name):
        raise InputError(
            f"The batch engine needs an anthropic/ or openai/ model as the worker, and {name} is neither. "
            "Name one with --model, or pass --engine local."
        )


def make_batch_api(name: str) -> "BatchApi":
    from orchestrator.models.hosted import HostedProvider

    return HostedProvider(endpoint_of(name), split_name(name)[1]).batch_api()
