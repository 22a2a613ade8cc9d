"""Model names, their defaults, and the provider behind each."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from orchestrator.core.errors import InputError
from orchestrator.models.faults import Endpoint
from orchestrator.models.provider import Provider
from orchestrator.recipe.schema import Models

if TYPE_CHECKING:
    from orchestrator.models.batches.api import BatchApi


@dataclass(frozen=True, slots=True)
class ModelNames:
    planner: str
    worker: str


@dataclass(frozen=True, slots=True)
class Vendor:
    defaults: ModelNames
    key_variables: tuple[str, ...]
    url_variable: str
    url: str

    def key_variable(self) -> str | None:
        return next(filter(_setting, self.key_variables), None)


# The defaults have a known price, so that a dollar budget works with them. With both keys set, the first wins.
VENDORS = {
    "anthropic": Vendor(
        ModelNames("anthropic/claude-opus-5-5", "anthropic/claude-haiku-5-5"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
    ),
    "openai": Vendor(
        ModelNames("openai/gpt-6.2-sol", "openai/gpt-6-luna"),
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
    ),
}
NO_MODEL = """No model is named and no key is set. Choose one:
  set ANTHROPIC_API_KEY, or OPENAI_API_KEY
  --model compatible/ID, with COMPATIBLE_BASE_URL set to a Chat Completions server
  --model local, a small model that runs on this machine and needs no key"""


def choose_models(recipe_models: Models, model: str | None, planner_model: str | None) -> ModelNames:
    """`model` and `planner_model` are the flags; `--model` is for all roles."""
    planner = planner_model or model or recipe_models.planner
    worker = model or recipe_models.worker
    if named := planner or worker:
        vendor = VENDORS.get(_split(named)[0])
        others = vendor.defaults if vendor else ModelNames(named, named)
        names = ModelNames(planner or others.planner, worker or others.worker)
        _split(names.worker)  # Refuses a misspelt worker before the planner is paid.
        return names
    for vendor in VENDORS.values():
        if vendor.key_variable():
            return vendor.defaults
    raise InputError(NO_MODEL)


def make_provider(name: str, *, notice: Callable[[str], None], context_tokens: int | None = None) -> Provider:
    """Sends nothing. `context_tokens` sizes the embedded model's window; other servers have their own."""
    prefix, model_id = _split(name)
    if prefix == "local":
        from orchestrator.models.local.provider import LocalProvider

        return LocalProvider(name, notice, context_tokens)
    if prefix == "compatible":
        return _compatible(name, model_id, notice)
    endpoint = _endpoint(name, VENDORS[prefix])

    from orchestrator.models.hosted import anthropic_provider, openai_provider

    return (anthropic_provider if prefix == "anthropic" else openai_provider)(endpoint, model_id)


def has_batch_api(name: str) -> bool:
    return _split(name)[0] in VENDORS


def require_batch_api(name: str) -> None:
    if not has_batch_api(name):
        raise InputError(
            f"The batch engine needs an anthropic/ or openai/ model as the worker, and {name} is neither. "
            "Name one with --model, or pass --engine local."
        )


def make_batch_api(name: str) -> "BatchApi":
    prefix, model_id = _split(name)
    endpoint = _endpoint(name, VENDORS[prefix])

    from orchestrator.models.hosted import anthropic_batches, openai_batches

    return (anthropic_batches if prefix == "anthropic" else openai_batches)(endpoint, model_id)


def _endpoint(name: str, vendor: Vendor) -> Endpoint:
    if (key_variable := vendor.key_variable()) is None:
        raise InputError(f"{name} needs a key. Set {vendor.key_variables[0]}, or name another model with --model.")
    url = _url(vendor.url_variable) or vendor.url
    return Endpoint(name, url, _key(key_variable), vendor.url_variable, key_variable)


def _compatible(name: str, model_id: str, notice: Callable[[str], None]) -> Provider:
    # Always one whole pair, so that a key goes only to the address it was set for.
    pair = "COMPATIBLE" if _setting("COMPATIBLE_BASE_URL") or _setting("COMPATIBLE_API_KEY") else "OPENAI"
    if not (url := _url(f"{pair}_BASE_URL")):
        raise InputError(f"{name} needs a server. Set COMPATIBLE_BASE_URL to its address, such as http://HOST:PORT/v1.")
    key, check_counts = _key(f"{pair}_API_KEY"), _setting("COMPATIBLE_CHECK_COUNTS") != "0"

    from orchestrator.models.compatible import CompatibleProvider

    return CompatibleProvider(name, model_id, url, key, notice=notice, variables=pair, check_counts=check_counts)


def _split(name: str) -> tuple[str, str]:
    prefix, _, model_id = name.partition("/")
    if name == "local" or (model_id.strip() and prefix in (*VENDORS, "compatible", "local")):
        return prefix, model_id
    guess = "anthropic" if name.startswith("claude") else "openai" if name.startswith("gpt") else None
    fix = f"Write {guess}/{name}." if guess else "Write anthropic/ID, openai/ID, compatible/ID or local."
    raise InputError(f"{name!r} is not a model name. {fix}")


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _key(variable: str) -> str:
    key = _setting(variable)
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Copy the key again.")
    return key


def _url(variable: str) -> str:
    url = _setting(variable)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if url and not valid:
        raise InputError(f"{variable} is not an address. Write it as http://HOST:PORT/PATH or https://HOST/PATH.")
    return url
