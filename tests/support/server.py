"""A loopback server that speaks Messages, Responses and Chat Completions, and refuses what the providers refuse.

It streams when it is asked to, and answers at the clouds' addresses too. It also serves both providers' batch APIs,
which a test steers through `server.batches`.

with ModelServer(lambda seen: {"items": []}) as server:
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
"""

import json
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, Self
from urllib.parse import parse_qsl

from orchestrator.models.provider import Usage
from tests.support.server_batches import Answer, Batches
from tests.support.server_batches_bodies import read_body
from tests.support.server_batches_records import Call, Download
from tests.support.server_batches_routes import batch_protocol, serve
from tests.support.server_cache import PromptCache
from tests.support.server_clouds import GOOGLE_TOKEN, unwrap
from tests.support.server_errors import ERRORS, error_reply
from tests.support.server_pictures import LARGEST_REQUEST, answer_to_sight_test, is_sight_test
from tests.support.server_records import (
    BreaksOff,
    Calls,
    CutOff,
    Drop,
    Error,
    Garbage,
    Json,
    Miscounted,
    Refusal,
    Refused,
    Seen,
    Slow,
    Stream,
)
from tests.support.server_replies import what_is_said, write_chat, write_messages, write_responses
from tests.support.server_requests import Request, read_chat, read_messages, read_responses
from tests.support.server_streams import EVENTS, as_aws_frame, as_server_sent

__all__ = ["BreaksOff", "Calls", "CutOff", "Drop", "Error", "Garbage", "Miscounted", "ModelServer", "Refusal", "Seen"]

PROTOCOLS = {"/v1/messages": "messages", "/v1/responses": "responses", "/v1/chat/completions": "chat"}
PINGS = 20
READERS = {"messages": read_messages, "responses": read_responses, "chat": read_chat}
WRITERS = {"messages": write_messages, "responses": write_responses, "chat": write_chat}
KEYS = {"messages": "test-anthropic-key", "responses": "test-openai-key", "chat": "test-compatible-key"}


class ModelServer:
    """`respond` runs in one thread per connection. If it raises, so does leaving the `with` block."""

    def __init__(
        self, respond: Callable[[Seen], object], props: Json | None = None, routes: Json | None = None
    ) -> None:
        """`props` is what llama.cpp's `/props` answers. `routes` has a function of the body for each other path."""
        self.respond = respond
        self.routes = {"/token": lambda _: {"access_token": GOOGLE_TOKEN, "expires_in": 3600}, **(routes or {})}
        if props:
            self.routes["/props"] = lambda _: props
        self.requests: list[Seen] = []
        self.refused: list[str] = []
        """Why, for each request that never reached `respond`."""
        self.blind: Literal["refuses", "drops"] | None = None
        """What it does with pictures, if its model cannot see."""
        self.sight_tests: list[Seen] = []
        """The questions about the test picture. They reach neither `respond` nor `requests`."""
        self.take_sight_test: Callable[[Seen], object] = answer_to_sight_test
        self.cache = PromptCache()
        self.batches = Batches(partial(self.answer, batched=True))
        self._failures: list[BaseException] = []

    def __enter__(self) -> Self:
        self._listener = _Listener(self)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        self.env = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEYS["messages"],
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEYS["responses"],
        }
        for prefix in ("COMPATIBLE", "OLLAMA", "OPENROUTER", "GEMINI"):
            self.env |= {f"{prefix}_BASE_URL": f"{self.url}/v1", f"{prefix}_API_KEY": KEYS["chat"]}
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._listener.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._failures:
            raise self._failures[0]

    def answer(
        self, protocol: str, headers: dict[str, str], raw: bytes, batched: bool = False, address: str = ""
    ) -> Answer | Stream:
        return self._check_headers(protocol, headers) or self._answer(protocol, headers, raw, batched, address)

    def answer_cloud(self, address: str, headers: dict[str, str], raw: bytes) -> tuple[str, Answer | Stream] | None:
        path, _, query = address.partition("?")
        try:
            request = unwrap(path, dict(parse_qsl(query)), headers, raw)
        except Refused as error:
            return "messages", self._refuse("key", str(error))
        return request and (request.protocol, self._answer(request.protocol, headers, request.raw, False, address))

    def _answer(
        self, protocol: str, headers: dict[str, str], raw: bytes, batched: bool, address: str
    ) -> Answer | Stream:
        if headers.get("content-type") != "application/json":
            return self._refuse("rejected", "the content type is wrong")
        if len(raw) > LARGEST_REQUEST:
            return self._refuse("overflow", "request_too_large")
        try:
            body = json.loads(raw.decode())
            request = READERS[protocol](body)
            if self.blind == "refuses" and any(part.picture for part in request.parts):
                raise Refused("this model does not support image input")
            request.parts = [part for part in request.parts if not (self.blind and part.picture)]
            prompt = request.prefix(len(request.parts))
        except (Refused, ValueError, LookupError, TypeError) as error:
            return self._refuse("rejected", str(error) if isinstance(error, Refused) else f"malformed: {error!r}")
        try:
            return self._reply(
                replace(_seen(protocol, request, body, raw, headers), batched=batched, address=address), request, prompt
            )
        except BaseException as failure:
            self._failures.append(failure)
            return Error("key", message=f"the test's respond function raised {failure!r}")

    def answer_batch_call(self, protocol: str, call: Call) -> Answer | Download:
        try:
            return self._check_headers(protocol, call.headers) or serve(self.batches, protocol, call, self.refused)
        except BaseException as failure:
            self._failures.append(failure)
            return Error("key", message=f"a hook of the test raised {failure!r}")

    def _check_headers(self, protocol: str, headers: dict[str, str]) -> Error | None:
        keys = [KEYS[protocol], KEYS["responses"]] if protocol == "chat" else [KEYS[protocol]]
        if headers.get("authorization", "").removeprefix("Bearer ") not in keys:
            return self._refuse("key", "the key is wrong")
        if protocol == "messages" and "anthropic-version" not in headers:
            return self._refuse("rejected", "anthropic-version is required")
        return None

    def _reply(self, seen: Seen, request: Request, prompt: bytes) -> Answer | Stream:
        started = self.cache.now()
        marked = [request.prefix(index + 1) for index, part in enumerate(request.parts) if part.marked]
        automatic = seen.protocol == "chat" or seen.model.startswith(("gpt-4", "gpt-5.4", "gpt-5.5"))
        if automatic:
            marked = [seen.checkpoint]
        elif seen.protocol == "responses" and seen.body.get("prompt_cache_options", {}).get("mode") != "explicit":
            marked.append(prompt)
        seen.usage = self.cache.bill(seen.protocol, prompt, marked, pays_for_writes=not automatic)
        (self.sight_tests if is_sight_test(seen) else self.requests).append(seen)
        answer = self.take_sight_test(seen) if is_sight_test(seen) else self.respond(seen)
        if isinstance(answer, Error):
            assert answer.kind in ERRORS, f"the kinds of error are {list(ERRORS)}"
        if isinstance(answer, Error) or (isinstance(answer, Garbage) and 400 <= answer.status < 500):
            seen.usage = Usage()
        if isinstance(answer, Error | Garbage | Drop):
            return answer
        said = what_is_said(answer, request, seen.protocol)
        billed = Usage(answer.prompt_tokens) if isinstance(answer, Miscounted) else seen.usage
        seen.usage = replace(
            billed, output=said.tokens if said.thought else min(said.tokens, seen.max_output or said.tokens)
        )
        self.cache.keep(seen.protocol, marked, started, request.long_lived)
        return _as_asked(seen, answer, WRITERS[seen.protocol](request, said, seen.usage))

    def _refuse(self, kind: str, reason: str) -> Error:
        self.refused.append(reason)
        return Error(kind, message=reason)


def _as_asked(seen: Seen, answer: object, body: Json) -> Answer | Stream:
    seconds = answer.seconds if isinstance(answer, Slow) else 0
    if not seen.body.get("stream"):
        time.sleep(seconds and min(seconds, answer.idle))
        return Drop() if seconds and seconds > answer.idle else body
    events = list(EVENTS[seen.protocol](body))
    if isinstance(answer, BreaksOff):
        del events[-2:]
        if seen.protocol == "chat":  # Some servers give their counts with every chunk.
            events = [event | {"usage": body["usage"]} for event in events]
        if answer.error:
            error = error_reply(seen.protocol, answer.error)[1]
            events.append(error["error"] | {"type": "error"} if seen.protocol == "responses" else error)
    return Stream(events, seconds)


def _seen(protocol: str, request: Request, body: Json, raw: bytes, headers: dict[str, str]) -> Seen:
    parts = request.parts
    asked = [index for index, part in enumerate(parts) if part.role == "user" and part.kind == "text"]
    last = asked[-1] if asked else len(parts)
    checkpoint_end = next((index + 1 for index, part in enumerate(parts) if part.marked), last)
    return Seen(
        protocol=protocol,
        model=request.model,
        body=body,
        raw=raw,
        headers=headers,
        system="\n".join(part.text for part in parts if part.role == "system"),
        text="\n".join(part.text for part in parts if part.text),
        last_user=parts[last].text if asked else "",
        tool_results=[part.text for part in parts if part.kind == "result"],
        tools=[tool["name"] for tool in request.tools],
        schema=request.schema,
        max_output=request.max_output,
        checkpoint=request.prefix(checkpoint_end),
        long_lived=request.long_lived,
        pictures=[
            replace(part.picture, caption=parts[index - 1].text if index else "")
            for index, part in enumerate(parts)
            if part.picture
        ],
    )


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, models: ModelServer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.models = models
        self.connections: set[socket.socket] = set()

    def server_bind(self) -> None:
        # The inherited method also looks the host's name up, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        # Tests kill their clients.
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        models, headers = self.server.models, {k.lower(): v for k, v in self.headers.items()}
        raw = read_body(self.rfile, headers)
        path, _, query = self.path.partition("?")
        if raw is not None and (protocol := batch_protocol(path)):
            call = Call(self.command, path, dict(parse_qsl(query)), headers, raw)
            self._deliver(protocol, models.answer_batch_call(protocol, call))
        elif raw is not None and self.command == "POST" and (protocol := PROTOCOLS.get(path)):
            self._deliver(protocol, models.answer(protocol, headers, raw, address=self.path))
        elif raw is not None and (answered := models.answer_cloud(self.path, headers, raw)):
            self._deliver(*answered)
        elif path in models.routes:
            self._send(200, models.routes[path](raw))
        else:
            self._send(404, "Not found")

    do_GET = do_DELETE = do_POST

    def _deliver(self, protocol: str, answer: Answer | Download | Stream) -> None:
        if isinstance(answer, Stream):
            self._stream(protocol, answer)
        elif isinstance(answer, Drop):
            self.close_connection = True
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{"id":' if answer.midway else b"")
        elif isinstance(answer, Download):
            self._send(200, answer.content, kind=answer.content_type)
        elif isinstance(answer, Garbage):
            self._send(answer.status, answer.body)
        elif isinstance(answer, Error):
            wait = "" if answer.retry_after is None else f"Retry-After: {answer.retry_after}\r\n"
            self._send(*error_reply(protocol, answer), wait)
        else:
            self._send(200, answer)

    def _stream(self, protocol: str, stream: Stream) -> None:
        def send(data: bytes) -> None:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

        is_aws = self.path.startswith("/bedrock")
        kind = "application/vnd.amazon.eventstream" if is_aws else "text/event-stream"
        self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nTransfer-Encoding: chunked\r\n\r\n".encode())
        for _ in range(PINGS * bool(stream.seconds)):
            time.sleep(stream.seconds / PINGS)
            send(b": ping\n\n")
        events = b"".join(map(as_aws_frame if is_aws else as_server_sent, stream.events))
        send(events + b"data: [DONE]\n\n" * (protocol == "chat"))
        send(b"")

    def _send(self, status: int, body: Json | str | bytes, more_headers: str = "", kind: str = "text/html") -> None:
        kind = "application/json" if isinstance(body, dict) else kind
        text = json.dumps(body) if isinstance(body, dict) else body
        content = text.encode() if isinstance(text, str) else text
        head = (
            f"HTTP/1.1 {status} Reply\r\nContent-Type: {kind}\r\nContent-Length: {len(content)}\r\n{more_headers}\r\n"
        )
        self.wfile.write(head.encode() + content)
