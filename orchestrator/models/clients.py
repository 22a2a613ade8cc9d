"""Makes each vendor's own SDK client. An SDK is imported only when used: the two take over two seconds."""

import socket
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

from orchestrator.core.errors import InputError
from orchestrator.core.keys import headers_in
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.environment import setting

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Servers commonly close an idle connection after five seconds, and a request sent just then is lost.
IDLE_SECONDS = 4.0
# TCP_KEEPALIVE is macOS's name for TCP_KEEPIDLE.
KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}
# The SDK insists on a key, and takes OpenAI's from the environment if it is given none.
NO_KEY = "none"


def anthropic_client(endpoint: Endpoint) -> Any:
    import anthropic

    options = _common_options(anthropic, endpoint)
    match endpoint.vendor:
        case "bedrock":
            _require_extra(endpoint, "botocore")
            return anthropic.AsyncAnthropicBedrock(api_key=endpoint.key or None, **options)
        case "vertex":
            _require_extra(endpoint, "google", "google.auth")
            region, project = _required(endpoint, "CLOUD_ML_REGION"), _required(endpoint, "ANTHROPIC_VERTEX_PROJECT_ID")
            return anthropic.AsyncAnthropicVertex(region=region, project_id=project, **options)
        case "foundry":
            resource = None if endpoint.base_url else _required(endpoint, "ANTHROPIC_FOUNDRY_RESOURCE")
            return anthropic.AsyncAnthropicFoundry(api_key=endpoint.key, resource=resource, **options)
    # A key that is not scoped to a workspace needs this header, and the SDK does not send it with a key.
    if workspace := setting("ANTHROPIC_WORKSPACE_ID"):
        options["default_headers"].setdefault("anthropic-workspace-id", workspace)
    options["auth_token" if endpoint.key_variable == "ANTHROPIC_AUTH_TOKEN" else "api_key"] = endpoint.key
    return anthropic.AsyncAnthropic(**options)


def openai_client(endpoint: Endpoint) -> Any:
    import openai

    headers: dict[str, object] = {}
    if endpoint.key_variable != "OPENAI_API_KEY":
        # The SDK adds headers from the environment that are meant for OpenAI's address alone.
        custom = headers_in("OPENAI_CUSTOM_HEADERS")
        headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *custom], openai.omit)
        if endpoint.key_variable != "AZURE_OPENAI_API_KEY":
            headers |= {name: f"Bearer {endpoint.key or NO_KEY}" for name in custom if name.lower() == "authorization"}
    options = _common_options(openai, endpoint)
    options["default_headers"] = headers | options["default_headers"]
    client: openai.AsyncOpenAI
    if endpoint.vendor == "azure":
        # The portal shows a deployment's whole address, with the version in it.
        address = (options.pop("base_url") or _required(endpoint, endpoint.url_variable)).split("/openai/")[0]
        version = options["default_query"].get("api-version") or _required(endpoint, "OPENAI_API_VERSION")
        options["api_key" if endpoint.key_variable == "AZURE_OPENAI_API_KEY" else "azure_ad_token"] = endpoint.key
        client = openai.AsyncAzureOpenAI(azure_endpoint=address, api_version=version, **options)
    else:
        client = openai.AsyncOpenAI(api_key=endpoint.key or NO_KEY, **options)
    # The SDK reads this from the environment, and no request of ours needs it.
    client.admin_api_key = None
    return client


def _common_options(sdk: ModuleType, endpoint: Endpoint) -> dict[str, Any]:
    """The SDKs would put a request's path after the address's query, so that is given apart."""
    address, _, query = endpoint.base_url.partition("?")
    return {
        "base_url": address or None,
        "default_headers": dict(endpoint.headers),
        "default_query": dict(parse_qsl(query, keep_blank_values=True)),
        "http_client": _http_client(sdk, address),
        "max_retries": 0,
    }


def _required(endpoint: Endpoint, variable: str) -> str:
    if not (value := setting(variable)):
        raise InputError(f"{endpoint.name} needs {variable}. Set it, or name another model with --model.")
    return value


def _require_extra(endpoint: Endpoint, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        extra = f"pip install '.[{endpoint.vendor}]'"
        raise InputError(f"{endpoint.name} needs its cloud's library. Run this in your clone of orchestrator: {extra}")


def _http_client(sdk: ModuleType, url: str) -> Any:
    """Prefers the SDK's aiohttp client, which takes less CPU. A proxy or a password in the address rules it out."""
    address = urlsplit(url or "https://")
    # A proxy named in the environment cannot reach this machine's loopback.
    proxies = {} if address.hostname in LOOPBACK else getproxies()
    if (proxies.get(address.scheme) or proxies.get("all")) and not proxy_bypass(address.netloc):
        return sdk.DefaultAsyncHttpxClient()
    certificates = httpx2.create_ssl_context()
    if "@" in address.netloc:
        return sdk.DefaultAsyncHttpxClient(verify=certificates, trust_env=False)

    def session() -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            limit=0, ssl=certificates, keepalive_timeout=IDLE_SECONDS, socket_factory=_socket_with_keep_alive
        )
        return aiohttp.ClientSession(connector=connector)

    client = sdk.DefaultAioHttpClient(verify=certificates, trust_env=False)
    # The client has no argument for socket options. Its transport takes a session, which has.
    client._transport.client = session
    return client


def _socket_with_keep_alive(address: aiohttp.AddrInfoType) -> socket.socket:
    """Firewalls drop a silent connection without a word. This keeps it open, and notices when it is gone."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in KEEP_ALIVE.items():
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made
