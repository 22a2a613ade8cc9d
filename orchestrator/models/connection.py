"""Posts one request through an official SDK, and turns whatever goes wrong into a `Fault`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import httpx2

from orchestrator.core.errors import InputError
from orchestrator.models.conversation import Checkpoint, Json
from orchestrator.models.faults import Endpoint, Unavailable, sort_error
from orchestrator.models.json_text import decode_body, encode
from orchestrator.models.protocols.common import Codec
from orchestrator.models.provider import Fault, FaultKind, Reply, Usage
from orchestrator.models.transport import http_client

CONNECT_SECONDS = 10.0
NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)


class Connection:
    """Both SDKs have the same `post` and the same error classes, so one class drives either.

    Bodies go out and come back as bytes: the typed methods cost CPU for every message and validate nothing.
    """

    def __init__(
        self, sdk: ModuleType, client_class: type[Any], endpoint: Endpoint, *, streams: bool = False, **options: Any
    ) -> None:
        self.endpoint, self.sdk = endpoint, sdk
        try:
            options["http_client"] = http_client(endpoint.base_url, streams=streams)
            self.client = client_class(base_url=endpoint.base_url, max_retries=0, **options)
        except (ValueError, ImportError, OSError, httpx2.InvalidURL) as error:
            raise InputError(
                f"Cannot set up {endpoint.name}: {endpoint.quote(str(error))}. "
                f"Check {endpoint.url_variable} and any proxy or certificate settings."
            ) from None
        # Joining a path to its own base costs the SDK a tenth of its CPU.
        self._base_url = str(self.client.base_url).rstrip("/")

    async def exchange(self, path: str, request: Json, codec: Codec, checkpoint: Checkpoint, timeout: float) -> Reply:
        content, options = codec.encode(request, checkpoint), {"timeout": _timeouts(timeout)}
        with self.faults(timeout):
            url = self._base_url + path
            response = await self.client.post(url, cast_to=httpx2.Response, content=content, options=options)
        body = decode_body(response.content)
        if not isinstance(body, dict):
            shown = self.endpoint.quote(response.content.decode(errors="replace"))[:80] or "nothing"
            message = f"{self.endpoint.name} sent something other than a reply: {shown}"
            raise Fault(FaultKind.PASSING, message)
        if body.get("error"):
            fault = sort_error(self.endpoint, 200, body, response.headers)
            fault.usage = codec.usage(body)
            raise fault
        return codec.reply(body, checkpoint)

    async def get(self, url: str, timeout: float) -> Any:
        """Returns the JSON at `url`, or None if there is none to be had."""
        try:
            response = await self.client.get(url, cast_to=httpx2.Response, options={"timeout": timeout})
        except (self.sdk.APIError, httpx2.HTTPError):
            return None
        return decode_body(response.content)

    async def call(self, url: str, request: Json, timeout: float) -> tuple[int, Any]:
        """Returns the status and JSON of a post that the caller can do without. The status is 0 if no reply came."""
        try:
            response = await self.client.post(
                url, cast_to=httpx2.Response, content=encode(request), options={"timeout": timeout}
            )
        except (self.sdk.APIError, httpx2.HTTPError) as error:
            return getattr(error, "status_code", 0), None
        return response.status_code, decode_body(response.content)

    async def close(self) -> None:
        await self.client.close()

    @contextmanager
    def faults(self, timeout: float) -> Iterator[None]:
        try:
            yield
        except self.sdk.APIStatusError as error:
            raw = error.response.content
            body = decode_body(raw) or raw.decode(errors="replace")
            raise sort_error(self.endpoint, error.status_code, body, error.response.headers) from None
        except (self.sdk.APIError, httpx2.HTTPError) as error:
            raise self._broken(error.__cause__ or error, timeout) from None

    def _broken(self, cause: BaseException, timeout: float) -> Fault:
        name, detail = self.endpoint.name, self.endpoint.quote(str(cause)).rstrip(".") or type(cause).__name__
        if isinstance(cause, NEVER_SENT):
            host = urlsplit(self.endpoint.base_url).netloc.rpartition("@")[2]
            message = f"Cannot reach {name} at {host} ({self.endpoint.url_variable}): {detail}."
            return Unavailable(FaultKind.PASSING, message, usage=Usage())
        if isinstance(cause, httpx2.TimeoutException):
            return Fault(FaultKind.PASSING, f"{name} did not answer within {timeout:g} seconds.")
        return Fault(FaultKind.PASSING, f"The connection to {name} broke: {detail}.")


@lru_cache
def _timeouts(seconds: float) -> httpx2.Timeout:
    return httpx2.Timeout(seconds, connect=min(seconds, CONNECT_SECONDS))
