"""What may stand before the slash in a model's name, and the variables that say where and how to reach each."""

import re
from dataclasses import replace
from typing import Literal
from urllib.parse import urlsplit

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import headers_in
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.environment import setting

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
OLLAMA_PORT = 11434


@frozen
class Vendor:
    protocol: Literal["messages", "responses", "chat"]
    key_variables: tuple[str, ...]
    url_variable: str
    headers_variable: str
    url: str = ""
    """The default address. It is empty for a cloud, whose client works the address out."""
    price_list: str | None = None
    """Its name in genai-prices."""
    needs_key: bool = True
    has_batch_api: bool = False

    def key_variable(self) -> str | None:
        return next(filter(setting, self.key_variables), None)


def _chat(prefix: str, url: str = "", price_list: str | None = None, *, needs_key: bool = False) -> Vendor:
    variables = (f"{prefix}_API_KEY",), f"{prefix}_BASE_URL", f"{prefix}_CUSTOM_HEADERS"
    return Vendor("chat", *variables, url, price_list, needs_key)


def _claude(cloud: str, key_variables: tuple[str, ...], price_list: str, *, needs_key: bool = False) -> Vendor:
    variables = key_variables, f"ANTHROPIC_{cloud}_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS"
    return Vendor("messages", *variables, price_list=price_list, needs_key=needs_key)


VENDORS = {
    "anthropic": Vendor(
        "messages",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_CUSTOM_HEADERS",
        "https://api.anthropic.com",
        "anthropic",
        has_batch_api=True,
    ),
    "openai": Vendor(
        "responses",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        "OPENAI_CUSTOM_HEADERS",
        "https://api.openai.com/v1",
        "openai",
        has_batch_api=True,
    ),
    "azure": Vendor(
        "responses",
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        "AZURE_OPENAI_ENDPOINT",
        "AZURE_OPENAI_CUSTOM_HEADERS",
        price_list="azure",
    ),
    "bedrock": _claude("BEDROCK", ("AWS_BEARER_TOKEN_BEDROCK",), "aws"),
    "vertex": _claude("VERTEX", (), "google"),
    "foundry": _claude("FOUNDRY", ("ANTHROPIC_FOUNDRY_API_KEY",), "azure", needs_key=True),
    "ollama": _chat("OLLAMA", f"http://127.0.0.1:{OLLAMA_PORT}/v1"),
    "openrouter": _chat("OPENROUTER", "https://openrouter.ai/api/v1", "openrouter", needs_key=True),
    "gemini": _chat("GEMINI", "https://generativelanguage.googleapis.com/v1beta/openai", "google", needs_key=True),
    "compatible": _chat("COMPATIBLE"),
}


def split_name(name: str) -> tuple[str, str]:
    """Returns a model's vendor, or `local`, and its id there."""
    prefix, _, model_id = name.partition("/")
    if name == "local" or (model_id.strip() and prefix in (*VENDORS, "local")):
        return prefix, model_id
    guesses = {"claude": "anthropic", "gpt": "openai", "gemini-": "gemini"}
    guess = next((vendor for start, vendor in guesses.items() if name.startswith(start)), None)
    fix = f"Write {guess}/{name}." if guess else f"Write {', '.join(f'{vendor}/ID' for vendor in VENDORS)} or local."
    raise InputError(f"{name!r} is not a model name. {fix}")


def vendor_of(name: str) -> Vendor | None:
    prefix = name.partition("/")[0]
    # Always one whole set of variables, so that a key goes only to the address it was set for.
    if prefix == "compatible" and not (setting("COMPATIBLE_BASE_URL") or setting("COMPATIBLE_API_KEY")):
        return _chat("OPENAI")
    if prefix == "ollama" and not setting("OLLAMA_BASE_URL") and (host := setting("OLLAMA_HOST")):
        return replace(VENDORS[prefix], url_variable="OLLAMA_HOST", url=host)
    return VENDORS.get(prefix)


def endpoint_of(name: str) -> Endpoint:
    """Raises `InputError` if the environment lacks something, or holds what cannot be sent."""
    vendor = vendor_of(name)
    assert vendor
    if (key_variable := vendor.key_variable()) is None and vendor.needs_key:
        raise InputError(f"{name} needs a key. Set {vendor.key_variables[0]}, or name another model with --model.")
    url = setting(vendor.url_variable) or vendor.url
    if vendor.url_variable == "OLLAMA_HOST":
        url = _from_ollama_host(url)
    if url:
        _require_address(url, vendor.url_variable)
    elif vendor.protocol == "chat":
        raise InputError(f"{name} needs a server. Set COMPATIBLE_BASE_URL to its address, such as http://HOST:PORT/v1.")
    key = setting(key_variable) if key_variable else ""
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{key_variable} holds a character that no key has. Copy the key again.")
    credentials = key_variable or (vendor.key_variables[0] if vendor.protocol == "chat" else "your cloud credentials")
    return Endpoint(name, url, key, vendor.url_variable, credentials, _headers(vendor.headers_variable))


def secret_variables(name: str) -> tuple[str, ...]:
    """The variables that hold this model's key and headers."""
    vendor = vendor_of(name)
    return (*vendor.key_variables, vendor.headers_variable) if vendor else ()


def _from_ollama_host(host: str) -> str:
    """Ollama's own variable may leave out the scheme, and either the host or the port."""
    if "://" not in host:
        port = "" if re.search(r":\d+/?$", host) else f":{OLLAMA_PORT}"
        missing_host = "127.0.0.1" if host.startswith(":") else ""
        host = f"http://{missing_host}{host.rstrip('/')}{port}"
    # A server listens on 0.0.0.0, but that is no address to call.
    return f"{host.replace('//0.0.0.0', '//127.0.0.1').rstrip('/').removesuffix('/v1')}/v1"


def _require_address(url: str, variable: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"{variable} is not an address. Write it as http://HOST:PORT/PATH or https://HOST/PATH.")


def _headers(variable: str) -> dict[str, str]:
    headers = headers_in(variable)
    if not all(HEADER_NAME.fullmatch(name) and text.isascii() and text.isprintable() for name, text in headers.items()):
        raise InputError(f"{variable} holds what is not a header. Write one `Name: value` on each line, in ASCII.")
    return headers
