"""Anthropic's Message Batches."""

import os
from collections.abc import AsyncIterator
from datetime import datetime
from typing import IO, Any
from urllib.parse import urlsplit

from orchestrator.models.batches.api import TIMEOUT, BatchApi, Remote, RequestResult
from orchestrator.models.conversation import Json
from orchestrator.models.protocols.common import count, string

OPENING, CLOSING = b'{"requests":[', b"]}"
PATH = "/v1/messages/batches"
CHUNK = 1 << 20
# An error inside a submission has a type and no status.
STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class MessageBatches(BatchApi):
    most_requests, most_bytes = 100_000, 256_000_000 - len(OPENING + CLOSING)
    keeps_tags = False

    async def create(self, file: IO[bytes], upload: str | None, tag: str) -> Remote:
        """The SDK's own method wants all the requests in memory, and they can be 256 MB. So the file is posted."""
        from anthropic.types.messages import MessageBatch

        async def body() -> AsyncIterator[bytes]:
            file.seek(1)  # Past the first request's comma.
            yield OPENING
            while chunk := file.read(CHUNK):
                yield chunk
            yield CLOSING

        length = file.seek(0, os.SEEK_END) - 1 + len(OPENING + CLOSING)
        options = {"timeout": TIMEOUT, "headers": {"Content-Length": str(length)}}
        with self._calling():
            return self._remote(await self._client.post(PATH, cast_to=MessageBatch, content=body(), options=options))

    def _line(self, custom_id: bytes, body: bytes) -> bytes:
        return b',{"custom_id":"%s","params":%s}' % (custom_id, body)

    @property
    def _batches(self) -> Any:
        return self._client.messages.batches

    def _remote(self, batch: Any) -> Remote:
        body = batch.to_dict(mode="json", warnings=False)
        name, counts = string(body["id"]), body["request_counts"]
        done = sum(count(counts, ending) for ending in ("succeeded", "errored", "canceled", "expired"))
        address = body.get("results_url") or ""
        # Behind a gateway the address is the provider's own, and the gateway's key must not go there.
        if urlsplit(address)[:2] != urlsplit(self._connection.endpoint.base_url)[:2]:
            address = f"{PATH}/{name}/results"
        return Remote(
            id=name,
            created=datetime.fromisoformat(body["created_at"]).timestamp(),
            requests=done + count(counts, "processing"),
            done=done,
            succeeded=count(counts, "succeeded"),
            ended=body["processing_status"] == "ended",
            cancelled=bool(body.get("cancel_initiated_at")),
            results=(address,),
        )

    def _result(self, line: Json) -> RequestResult:
        name, result = string(line["custom_id"]), line["result"]
        if result["type"] == "succeeded":
            return RequestResult(name, body={**result["message"]})
        if result["type"] == "errored":
            error = result["error"].get("error") or result["error"]
            return RequestResult(name, fault=self._fault(STATUSES.get(error.get("type"), 500), error))
        return RequestResult(name)
