"""A Chat Completions server for the labelling job, light enough not to be what is measured.

python -m benchmarks.speed.server [--port PORT] [--latency SECONDS] [--job FOLDER --rows N --size N]

With --job it also writes the rows and a recipe there, for profiling by hand.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.speed import ours, tickets

# Requests are searched as bytes: parsing them would cost more than all the rest.
LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
ITEM = re.compile(rb'<item id=\\"(\w+)\\"[^T]*Ticket (\d+):')
TICKET = re.compile(rb"Ticket (\d+):")
REPLY = (
    '{"id":"chat_1","object":"chat.completion","created":1,"model":"%s","choices":[{"index":0,"finish_reason":"stop",'
    '"message":{"role":"assistant","content":%s}}],'
    '"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}}'
)


@dataclass
class Tally:
    requests: int = 0
    rows: int = 0
    most_in_flight: int = 0
    first_request: float | None = None
    """On the monotonic clock, which all processes share."""


class Labeller:
    def __init__(self, latency):
        self.latency, self.tally, self.in_flight = latency, Tally(), 0

    def serve(self, line, body, transport):
        if line.startswith(b"GET /tally "):
            _send(transport, json.dumps(asdict(self.tally)))
            self.tally = Tally()
        elif not line.startswith(b"POST /v1/chat/completions "):
            _send(transport, "{}", "404 Not Found")
        elif self.latency:
            self.in_flight += 1
            self.tally.most_in_flight = max(self.tally.most_in_flight, self.in_flight)
            due = time.monotonic() + self.latency
            asyncio.get_running_loop().call_at(due, self._send_late, transport, self._reply(body))
        else:
            _send(transport, self._reply(body))

    def _send_late(self, transport, reply):
        self.in_flight -= 1
        _send(transport, reply)

    def _reply(self, body):
        self.tally.first_request = self.tally.first_request or time.monotonic()
        if asked := ITEM.findall(body):
            # A job of labels with numbered rows asks for pairs.
            entries = (f'[{id_.decode()},"{tickets.label_of(int(number))}"]' for id_, number in asked)
            answer = f'{{"items":[{",".join(entries)}]}}'
        else:
            # A request with no ticket is a client finding out what the server can do.
            asked = TICKET.findall(body)[-1:]
            answer = _result(asked[0] if asked else 0)
        self.tally.requests += bool(asked)
        self.tally.rows += len(asked)
        read, written = len(body) // 4, len(answer) // 4
        return REPLY % (ours.MODEL_ID, json.dumps(answer), read, written, read + written)


def _result(number):
    return f'{{"label":"{tickets.label_of(int(number))}"}}'


def _send(transport, text, status="200 OK"):
    if not transport.is_closing():
        head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n"
        transport.write((head + text).encode())


class Connection(asyncio.Protocol):
    def __init__(self, labeller):
        self._labeller, self._received = labeller, b""

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._received += data
        while (start := self._received.find(b"\r\n\r\n") + 4) >= 4:
            length = LENGTH.search(self._received, 0, start)
            end = start + (int(length[1]) if length else 0)
            if len(self._received) < end:
                return
            request, self._received = self._received[:end], self._received[end:]
            self._labeller.serve(request[:start], request[start:], self._transport)


@dataclass(frozen=True)
class Server:
    url: str

    def tally(self):
        """What has been asked since the last call."""
        connection = HTTPConnection(self.url.split("/")[2], timeout=30)
        try:
            connection.request("GET", "/tally")
            return Tally(**json.load(connection.getresponse()))
        finally:
            connection.close()


@contextmanager
def serving(latency=0.0):
    command = [sys.executable, "-m", "benchmarks.speed.server", "--latency", str(latency)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as process:
        try:
            yield Server(process.stdout.readline().strip().partition("=")[2])
        finally:
            process.kill()


async def listen(port, latency):
    labeller = Labeller(latency)
    loop = asyncio.get_running_loop()
    listener = await loop.create_server(lambda: Connection(labeller), "127.0.0.1", port, backlog=1024)
    print(f"COMPATIBLE_BASE_URL=http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1", flush=True)
    await listener.serve_forever()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--latency", type=float, default=0.0)
    parser.add_argument("--job", type=Path)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--size", type=int, default=1, help="rows a request")
    options = parser.parse_args()
    if options.job:
        options.job.mkdir(parents=True, exist_ok=True)
        ours.write_labelling(options.job, options.rows, options.size)
    with suppress(KeyboardInterrupt):
        asyncio.run(listen(options.port, options.latency))


if __name__ == "__main__":
    main()
