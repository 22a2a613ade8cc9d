"""Sends one request through an official SDK, and turns whatever goes wrong into a `Fault`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

import aiohttp
import httpx2

from orchestrator.core.errors import InputError
from orchestrator.models.calls import BrokenStream, create_completion, create_message, create_response
from orchestrator.models.clients import anthropic_client, openai_client
from orchestrator.models.conversation import Checkpoint, Json
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.environment import number_setting
from orchestrator.models.faults import TimedOut, Unavailable, sort_error
from orchestrator.models.json_text import decode_body, without_surrogates
from orchestrator.models.protocols.common import Codec
from orchestrator.models.provider import Fault, FaultKind, Reply, Usage

CONNECT_SECONDS, SILENCE_SECONDS = 10.0, 600.0
Create = Callable[[Any, Json, bool, httpx2.Timeout], Awaitable[object]]
CALLS: dict[str, Create] = {"messages": create_message, "responses": create_response, "chat": create_completion}
# The SDKs' aiohttp client reports a connection that broke as one that was never made, so aiohttp's own error counts.
NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
NEVER_SENT_BY_HTTPX = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
CLOUD_LIBRARIES = ("botocore.", "google.auth.")


class Connection:
    """Both SDKs have the same error classes, so one class drives either."""

    def __init__(self, endpoint: Endpoint, protocol: str) -> None:
        self.endpoint, self._create = endpoint, CALLS[protocol]
        self.sdk = import_module("anthropic" if protocol == "messages" else "openai")
        try:
            self.client = (anthropic_client if protocol == "messages" else openai_client)(endpoint)
        except InputError:
            raise
        except Exception as error:
            # The SDKs and the clouds' libraries each have errors of their own for a setting that they cannot use.
            raise InputError(
                f"Cannot set up {endpoint.name}: {endpoint.quote(str(error)).rstrip('.')}. "
                f"Check {endpoint.url_variable} and any proxy or certificate settings."
            ) from None

    async def exchange(
        self, request: Json, codec: Codec, checkpoint: Checkpoint, *, stream: bool, timeout: float
    ) -> Reply:
        """`timeout` is the longest silence."""
        timeouts = httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS))
        # Two turns of the loop let it see an idle connection that the server has closed while it was busy.
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        with self.faults(timeout):
            try:
                body = await self._create(self.client, request, stream, timeouts)
            except UnicodeEncodeError:
                body = await self._create(self.client, without_surrogates(request), stream, timeouts)
            body = without_surrogates(body)
        if not isinstance(body, dict):
            raise self._no_reply(str(body or ""))
        if body.get("error"):
            fault = sort_error(self.endpoint, 200, body, {})
            fault.usage = codec.usage(body)
            raise fault
        return codec.reply(body, checkpoint)

    async def get(self, url: str, timeout: float) -> Any:
        """Returns the JSON at an address of the server's own, or None if there is none to be had."""
        with suppress(Fault), self.faults(timeout):
            response = await self.client.get(url, cast_to=httpx2.Response, options={"timeout": timeout})
            return decode_body(response.content)
        return None

    async def call(self, url: str, request: Json, timeout: float) -> tuple[int, Any]:
        """Returns the status and JSON of a post that the caller can do without. The status is 0 if no reply came."""
        try:
            with self.faults(timeout):
                body, options = without_surrogates(request), {"timeout": timeout}
                response = await self.client.post(url, cast_to=httpx2.Response, body=body, options=options)
        except Fault as fault:
            return fault.status, None
        return response.status_code, decode_body(response.content)

    async def close(self) -> None:
        await self.client.close()

    @contextmanager
    def faults(self, timeout: float) -> Iterator[None]:
        try:
            yield
        except self.sdk.APIStatusError as error:
            # An error inside a stream comes with the status 200, and with no content left to read.
            raw = b"" if error.status_code == 200 else error.response.content
            body = decode_body(raw) or raw.decode(errors="replace") or error.body
            raise sort_error(self.endpoint, error.status_code, body, error.response.headers) from None
        except (self.sdk.APIError, httpx2.HTTPError, aiohttp.ClientError, TimeoutError) as error:
            if body := getattr(error, "body", None):
                raise sort_error(self.endpoint, 200, {"error": body}, {}) from None
            raise self._broken(error, timeout) from None
        except BrokenStream:
            raise Fault(FaultKind.PASSING, f"The reply of {self.endpoint.name} broke off.") from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            # The SDKs validate no reply, so a garbled one can fail anywhere inside them.
            raise self._no_reply(str(error)) from None
        except Exception as error:
            if not _is_about_credentials(error):
                raise
            raise self._no_credentials(error) from None

    def _no_reply(self, instead: str) -> Fault:
        shown = self.endpoint.quote(instead)[:80] or "nothing"
        return Fault(FaultKind.PASSING, f"{self.endpoint.name} sent something other than a reply: {shown}")

    def _no_credentials(self, error: BaseException) -> Fault:
        said = self.endpoint.quote(str(error)).rstrip(".")
        message = f"Cannot sign in to {self.endpoint.name}: {said}. Check your cloud credentials, then resume."
        return Fault(FaultKind.FATAL, message, usage=Usage())

    def _broken(self, error: BaseException, timeout: float) -> Fault:
        causes = list(_causes(error))
        if about_credentials := next(filter(_is_about_credentials, causes), None):
            return self._no_credentials(about_credentials)
        from_aiohttp = [each for each in causes if isinstance(each, aiohttp.ClientError)]
        cause = (from_aiohttp or causes[1:] or causes)[0]
        name, detail = self.endpoint.name, self.endpoint.quote(str(cause)).rstrip(".") or type(cause).__name__
        if isinstance(cause, NEVER_SENT + NEVER_SENT_BY_HTTPX):
            host = self.client.base_url.netloc.decode()
            message = f"Cannot reach {name} at {host} ({self.endpoint.url_variable}): {detail}."
            return Unavailable(FaultKind.PASSING, message, usage=Usage())
        if isinstance(cause, httpx2.TimeoutException | TimeoutError):
            return TimedOut(FaultKind.PASSING, f"{name} did not answer within {timeout:g} seconds.")
        return Fault(FaultKind.PASSING, f"The connection to {name} broke: {detail}.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _is_about_credentials(error: BaseException) -> bool:
    """Where a cloud's library finds none, its SDK client raises a plain `RuntimeError`."""
    is_missing = isinstance(error, RuntimeError) and "could not resolve" in str(error).lower()
    return is_missing or type(error).__module__.startswith(CLOUD_LIBRARIES)


def longest_silence() -> float:
    """Returns the seconds after which a request that gets no bytes back times out."""
    return number_setting(
        "ORCHESTRATOR_TIMEOUT", SILENCE_SECONDS, "a number of seconds, such as 1800", may_be_zero=False
    )
