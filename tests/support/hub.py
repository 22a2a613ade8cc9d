"""Hugging Face's hub, on loopback."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REVISION = "a" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.repos = {}
        self.log = []
        self.headers = []
        self.half_sent = threading.Event()
        self.flowing = threading.Event()
        self.flowing.set()

    def downloads(self):
        return [path.rpartition("/")[2] for method, path in self.log if method == "GET" and "/resolve/" in path]


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.log.append((self.command, path))
        hub.headers.append(self.headers)
        pinned = path.replace("/resolve/main/", f"/resolve/{REVISION}/")
        repo, _, file = pinned.removeprefix("/api/models").lstrip("/").partition(f"/resolve/{REVISION}/")
        if repo not in hub.repos:
            self.send_error(403)
            return
        listing = {"id": repo, "sha": REVISION, "siblings": [{"rfilename": name} for name in hub.repos[repo]]}
        body = hub.repos[repo][file] if file else json.dumps(listing).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2])
            if file:
                hub.half_sent.set()
                hub.flowing.wait()
            with suppress(ConnectionError):
                self.wfile.write(body[len(body) // 2 :])

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
