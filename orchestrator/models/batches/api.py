"""What the two batch APIs share."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import httpx2

from orchestrator.models.connection import Connection
from orchestrator.models.conversation import Conversation, Json
from orchestrator.models.faults import sort_error
from orchestrator.models.json_text import decode_body
from orchestrator.models.protocols.common import Codec
from orchestrator.models.provider import Fault, FaultKind, Usage

# The longest silence on a connection, not the time that a whole upload may take.
TIMEOUT = 600.0
PAGE = 100


class Gone(Exception):
    """The provider does not have, or will not show, what was asked for."""


@dataclass(frozen=True, slots=True)
class Remote:
    """A submission as its provider reports it."""

    id: str
    created: float
    requests: int
    done: int
    succeeded: int
    ended: bool
    cancelled: bool
    results: tuple[str, ...] = ()
    """This says where they are to be had."""
    tag: str | None = None
    refusal: Fault | None = None
    """Why none of it was worked on. A rate limit means that the account's queue is full."""


@dataclass(frozen=True, slots=True)
class RequestResult:
    """With neither a body nor a fault, the request expired or was cancelled before anyone worked on it."""

    custom_id: str
    body: Json | None = None
    fault: Fault | None = None


class BatchApi(ABC):
    """Each call raises `Fault` or `Gone`, whatever the server does."""

    path: str
    most_requests: int
    most_bytes: int
    keeps_tags: bool
    """Whether a submission carries its tag. If not, only the ids of its results show whose it is."""

    def __init__(self, connection: Connection, codec: Codec) -> None:
        self._connection, self._client, self.codec = connection, connection.client, codec
        endpoint = connection.endpoint
        self.account = hashlib.sha256(f"{endpoint.base_url} {endpoint.key}".encode()).hexdigest()[:8]
        """Tells one address and key from another, and gives neither away."""

    def line(self, custom_id: str, conversation: Conversation, max_output: int) -> bytes:
        """Returns one request of a submission's file."""
        body = self.codec.encode(self.codec.request(conversation, max_output), conversation.base)
        return self._line(custom_id.encode(), body)

    async def upload(self, file: IO[bytes], tag: str) -> str | None:
        """Uploading is free, so it may be repeated. Returns None where the requests go with `create`."""
        return None

    async def discard(self, upload: str) -> None:
        return None

    @abstractmethod
    async def create(self, file: IO[bytes], upload: str | None, tag: str) -> Remote: ...

    async def look(self, remote_id: str) -> Remote:
        with self._calling():
            return self._remote(await self._get(f"{self.path}/{remote_id}"))

    async def cancel(self, remote_id: str) -> None:
        with self._calling():
            await self._post(f"{self.path}/{remote_id}/cancel")

    async def since(self, moment: float) -> list[Remote]:
        """Lists all the account's submissions from then on."""
        found = list[Remote]()
        with self._calling():
            while True:
                page = await self._get(self.path, limit=PAGE, **(self._after(found[-1].id) if found else {}))
                found += map(self._remote, page["data"])
                if not (page["has_more"] and page["data"]) or found[-1].created < moment:
                    return [remote for remote in found if remote.created >= moment]

    async def results(self, remote: Remote) -> AsyncGenerator[RequestResult, None]:
        """The results come in no order. A line that cannot be read is left out, so the caller must count."""
        for address in remote.results:
            with self._calling():
                response = await self._client.get(
                    address, cast_to=httpx2.Response, stream=True, options={"timeout": TIMEOUT}
                )
                try:
                    rest = b""
                    async for chunk in response.aiter_bytes():
                        *lines, rest = (rest + chunk).split(b"\n")
                        for result in filter(None, map(self._read_line, lines)):
                            yield result
                    if last := self._read_line(rest):
                        yield last
                finally:
                    await response.aclose()

    async def close(self) -> None:
        await self._connection.close()

    @contextmanager
    def _calling(self) -> Iterator[None]:
        endpoint = self._connection.endpoint
        with self._connection.faults(TIMEOUT):
            try:
                yield
            except (self._connection.sdk.NotFoundError, self._connection.sdk.PermissionDeniedError) as error:
                raise Gone(f"{endpoint.name} answered {error.status_code} for {error.request.url.path}.") from None
            except (LookupError, TypeError, ValueError, AttributeError):
                raise Fault(FaultKind.PASSING, f"{endpoint.name} sent something other than a batch reply.") from None

    async def _get(self, path: str, **query: object) -> Any:
        options = {"timeout": TIMEOUT, "params": query}
        return decode_body((await self._client.get(path, cast_to=httpx2.Response, options=options)).content)

    async def _post(self, path: str, headers: dict[str, str] | None = None, **content: object) -> Any:
        options = {"timeout": TIMEOUT, "headers": headers or {}}
        return decode_body((await self._client.post(path, cast_to=httpx2.Response, options=options, **content)).content)

    def _read_line(self, line: bytes) -> RequestResult | None:
        try:
            return self._result(decode_body(line))
        except (LookupError, TypeError, AttributeError):
            return None

    def _fault(self, status: int, body: object) -> Fault:
        """Neither provider bills a request that failed inside a submission."""
        fault = sort_error(self._connection.endpoint, status, body, {})
        fault.usage = Usage()
        return fault

    @abstractmethod
    def _line(self, custom_id: bytes, body: bytes) -> bytes: ...

    @abstractmethod
    def _after(self, remote_id: str) -> dict[str, str]: ...

    @abstractmethod
    def _remote(self, body: Json) -> Remote: ...

    @abstractmethod
    def _result(self, line: Json) -> RequestResult: ...
