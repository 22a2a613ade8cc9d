"""What the two batch APIs share."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import IO, Any

import httpx2

from orchestrator.core.frozen import frozen
from orchestrator.models.connection import Connection
from orchestrator.models.conversation import Checkpoint, Conversation, Json
from orchestrator.models.faults import sort_error
from orchestrator.models.json_text import decode_body, encode
from orchestrator.models.protocols.common import Codecs
from orchestrator.models.provider import Fault, Features, Reply, Usage

# The longest silence on a connection, not the time that a whole upload may take.
TIMEOUT = 600.0
PAGE = 100


class Gone(Exception):
    """The provider does not have, or will not show, what was asked for."""


@frozen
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
    """The addresses from which the results are downloaded."""
    tag: str | None = None
    refusal: Fault | None = None
    """Why none of it was worked on. A rate limit means that the account's queue is full."""


@frozen
class RequestResult:
    """With neither a body nor a fault, the request expired or was cancelled before anyone worked on it."""

    custom_id: str
    body: Json | None = None
    fault: Fault | None = None


class BatchApi(ABC):
    """Each call raises `Fault` or `Gone`, whatever the server does."""

    most_requests: int
    most_bytes: int
    keeps_tags: bool
    """Whether a submission carries its tag. If not, only the ids of its results show whose it is."""

    def __init__(self, connection: Connection, codecs: Codecs) -> None:
        self._connection, self._client, self._codecs = connection, connection.client, codecs
        endpoint = connection.endpoint
        self.account = hashlib.sha256(f"{endpoint.base_url} {endpoint.key}".encode()).hexdigest()[:8]
        """Tells one address and key from another, and gives neither away."""

    def line(
        self, custom_id: str, conversation: Conversation, max_output: int, features: Features, long_lived: bool
    ) -> bytes:
        """Returns one request of a submission's file."""
        request = self._codecs.of(features, long_lived=long_lived).request(conversation, max_output)
        return self._line(custom_id.encode(), encode(request))

    def reply(self, body: Json, checkpoint: Checkpoint, features: Features) -> Reply:
        return self._codecs.of(features).reply(body, checkpoint)

    async def upload(self, file: IO[bytes], tag: str) -> str | None:
        """Uploading is free, so it may be repeated. Returns None where the requests go with `create`."""
        return None

    async def discard(self, upload: str) -> None:
        return None

    @abstractmethod
    async def create(self, file: IO[bytes], upload: str | None, tag: str) -> Remote: ...

    async def look(self, remote_id: str) -> Remote:
        with self._calling():
            return self._remote(await self._batches.retrieve(remote_id, timeout=TIMEOUT))

    async def cancel(self, remote_id: str) -> None:
        with self._calling():
            await self._batches.cancel(remote_id, timeout=TIMEOUT)

    async def since(self, moment: float) -> list[Remote]:
        """Lists all the account's submissions from then on."""
        found = list[Remote]()
        with self._calling():
            # The newest come first, and the SDK fetches page after page.
            async for batch in self._batches.list(limit=PAGE, timeout=TIMEOUT):
                if (remote := self._remote(batch)).created < moment:
                    break
                found.append(remote)
        return found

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

    @property
    @abstractmethod
    def _batches(self) -> Any:
        """The SDK's resource. Both have `retrieve`, `cancel` and `list`."""

    @abstractmethod
    def _remote(self, batch: Any) -> Remote: ...

    @abstractmethod
    def _result(self, line: Json) -> RequestResult: ...
