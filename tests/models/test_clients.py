"""The HTTP clients: proxies, certificates, redirects, compression, timeouts and keep-alive."""

import asyncio
import gzip
import json
import shutil
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from orchestrator.models.conversation import Checkpoint, Turn
from orchestrator.models.provider import Fault, Usage
from tests.support.project import wait_for
from tests.support.server_model import compatible_provider

ESTABLISHED, KEEP_ALIVE_TIMER = "01", "02"
REPLY = json.dumps({"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers["Authorization"], body["model"]))
        if self.path.startswith("/silent"):
            self.rfile.read()
            return
        content = gzip.compress(REPLY)
        self.send_response(307 if self.path.startswith("/moved") else 200)
        self.send_header("Location", "/v1/chat/completions")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def listening(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", server.seen
        finally:
            server.shutdown()


def greet(url, timeout=30):
    async def talk():
        provider = compatible_provider(url, "secret", timeout=timeout)
        try:
            return (await provider.send(Checkpoint("").fork().add(Turn("user", "Hi")), 5)).turn.text
        finally:
            await provider.close()

    return asyncio.run(talk())


def test_a_redirect_is_followed_and_a_compressed_reply_is_read():
    with listening() as (address, seen):
        assert greet(f"http://{address}/v1") == greet(f"http://{address}/moved") == "Hello"
    assert seen[-1] == ("/v1/chat/completions", "Bearer secret", "small")


def test_a_proxy_in_the_environment_is_used(monkeypatch):
    # So that the target, which is the test's own server too, does not count as this machine.
    monkeypatch.setattr("orchestrator.models.clients.LOOPBACK", ())
    with listening() as (proxy, proxied), listening() as (address, direct):
        for name, value in {"http_proxy": f"http://{proxy}", "no_proxy": ""}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        assert greet(f"http://{address}/v1") == "Hello"
    assert proxied[0][0] == f"http://{address}/v1/chat/completions" and not direct


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_certificate_is_checked_against_those_that_the_user_trusts(tmp_path, monkeypatch):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with listening(tls) as (address, _):
        with pytest.raises(Fault, match=r"Cannot reach.*certificate") as caught:
            greet(f"https://{address}/v1")
        assert caught.value.usage == Usage()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
        assert greet(f"https://{address}/v1") == "Hello"


def test_a_reply_that_never_comes_may_have_been_billed():
    with listening() as (address, _), pytest.raises(Fault) as caught:
        greet(f"http://{address}/silent", timeout=0.5)
    assert "did not answer within" in str(caught.value) and caught.value.usage is None


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's table of connections")
@pytest.mark.parametrize("model", ["anthropic/claude-haiku-5-5", "openai/gpt-6-luna", "compatible/small"])
def test_a_connection_that_waits_for_its_reply_is_kept_alive(connect, model):
    def timers():
        port = int(client.server.url.rpartition(":")[2])
        lines = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
        return [line[5][:2] for line in lines if line[2].endswith(f":{port:04X}") and line[3] == ESTABLISHED]

    client = connect(model, lambda _: wait_for(lambda: timers() == [KEEP_ALIVE_TIMER]) or "Hello")
    assert client.send(Checkpoint("Be brief.").fork().add(Turn("user", "Hi"))).turn.text == "Hello"
