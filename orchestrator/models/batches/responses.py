"""OpenAI's Batch API: a file of Responses requests goes up, and files of results come down."""

from typing import IO, Any

from orchestrator.models.batches.api import TIMEOUT, BatchApi, Remote, RequestResult
from orchestrator.models.conversation import Json
from orchestrator.models.protocols.common import count, string
from orchestrator.models.provider import Fault, FaultKind

ENDPOINT = "/v1/responses"
TAG = "orchestrator"
ENDINGS = ("completed", "failed", "expired", "cancelled")
NOT_WORKED_ON = ("batch_expired", "batch_cancelled")
TOO_MUCH = ("token_limit_exceeded", "request_limit_exceeded", "too_many_tasks", "file_size_limit_exceeded")


class ResponseBatches(BatchApi):
    most_requests, most_bytes = 50_000, 200_000_000
    keeps_tags = True

    async def upload(self, file: IO[bytes], tag: str) -> str:
        file.seek(0)
        with self._calling():
            named = (f"{TAG}-{tag}.jsonl", file, "application/jsonl")
            return string((await self._client.files.create(file=named, purpose="batch", timeout=TIMEOUT)).id)

    async def discard(self, upload: str) -> None:
        with self._calling():
            await self._client.files.delete(upload, timeout=TIMEOUT)

    async def create(self, file: IO[bytes], upload: str | None, tag: str) -> Remote:
        order = {"input_file_id": upload, "endpoint": ENDPOINT, "completion_window": "24h", "metadata": {TAG: tag}}
        with self._calling():
            return self._remote(await self._batches.create(**order, timeout=TIMEOUT))

    def _line(self, custom_id: bytes, body: bytes) -> bytes:
        return b'{"custom_id":"%s","method":"POST","url":"%s","body":%s}\n' % (custom_id, ENDPOINT.encode(), body)

    @property
    def _batches(self) -> Any:
        return self._client.batches

    def _remote(self, batch: Any) -> Remote:
        body = batch.to_dict(warnings=False)
        status, counts = string(body["status"]), body.get("request_counts")
        files = filter(None, (body.get("output_file_id"), body.get("error_file_id")))
        return Remote(
            id=string(body["id"]),
            created=float(body["created_at"]),
            requests=count(counts, "total"),
            done=count(counts, "completed") + count(counts, "failed"),
            succeeded=count(counts, "completed"),
            ended=status in ENDINGS,
            cancelled=status in ("cancelling", "cancelled"),
            results=tuple(f"/files/{name}/content" for name in files),
            tag=(body.get("metadata") or {}).get(TAG),
            refusal=self._refusal(body) if status == "failed" else None,
        )

    def _refusal(self, body: Json) -> Fault:
        error = ((body.get("errors") or {}).get("data") or [{}])[0]
        fault = self._fault(400, error)
        if error.get("code") in TOO_MUCH:
            fault.kind = FaultKind.RATE_LIMIT
        return fault

    def _result(self, line: Json) -> RequestResult:
        name, response, error = string(line["custom_id"]), line.get("response"), line.get("error") or {}
        if response and response["status_code"] == 200:
            return RequestResult(name, body={**response["body"]})
        if response:
            return RequestResult(name, fault=self._fault(response["status_code"], response.get("body") or error))
        return RequestResult(name, fault=None if error["code"] in NOT_WORKED_ON else self._fault(500, error))
