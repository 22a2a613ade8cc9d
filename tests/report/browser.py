"""Drives headless Chromium over its DevTools pipe. It has no network where the system allows that."""

import base64
import itertools
import json
import os
import select
import shutil
import subprocess
import sys

NAMES = ("chromium-headless-shell", "chrome-headless-shell", "chromium", "chromium-browser", "google-chrome")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# Chromium reads commands from descriptor 3 and answers on 4.
ON_PIPES = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null'
PATIENCE = 120
KEYS = {"Enter": (13, "\r"), "Tab": (9, ""), "ArrowDown": (40, ""), "Backspace": (8, ""), " ": (32, " ")}
# The page draws after the address has changed, which is a task of its own.
SETTLED = "new Promise(done => setTimeout(() => requestAnimationFrame(() => setTimeout(done))))"
MIDDLE = """(element => {
    const middle = ([box] = element.getClientRects()) => [box.x + box.width / 2, box.y + box.height / 2];
    if (!element.contains(document.elementFromPoint(...middle()))) element.scrollIntoView({block: "center"});
    if (!element.contains(document.elementFromPoint(...middle()))) throw new Error("it is covered");
    return middle();
})"""


def find_browser():
    return next(filter(None, map(shutil.which, NAMES)), None)


def _without_network():
    works = sys.platform == "linux" and shutil.which("unshare")
    return ["unshare", "-Urn"] if works and not subprocess.run(["unshare", "-Urn", "true"]).returncode else []


class Browser:
    def __init__(self, program, profile):
        fence = _without_network()
        flags = ["--headless", "--disable-gpu", "--remote-debugging-pipe", f"--user-data-dir={profile}", *QUIET]
        flags += ["--no-sandbox"] if fence or os.geteuid() == 0 else []  # As root it does not start otherwise.
        command = [*fence, "sh", "-c", ON_PIPES, "sh", program, *flags, "about:blank"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, bufsize=0, **pipes)
        self._numbers, self._buffer, self._page, self.events = itertools.count(1), b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._page = {"sessionId": self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        with self._process:  # Closing the pipe ends it.
            pass

    def call(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **self._page}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._next()).get("id") != number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _next(self):
        while b"\0" not in self._buffer:
            assert select.select([self._process.stdout], [], [], PATIENCE)[0], "the browser does not answer"
            chunk = self._process.stdout.read(2**20)
            assert chunk, "the browser has ended"
            self._buffer += chunk
        text, _, self._buffer = self._buffer.partition(b"\0")
        if "method" in (message := json.loads(text)):
            self.events.append(message)
        return message

    def open(self, file, address="", *, width=1200, height=900, theme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
        self._load("Page.navigate", url="about:blank")  # Otherwise only the fragment would change.
        self._load("Page.navigate", url=file.as_uri() + address)

    def reload(self):
        assert self.problems() == []
        self._load("Page.reload")

    def _load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.seen("Page.loadEventFired"):
            self._next()

    def back(self, steps=1):
        self._after_hash_change(f"history.go({-steps})")

    def forward(self):
        self.back(-1)

    def _after_hash_change(self, action):
        self.value(f"new Promise(done => {{ addEventListener('hashchange', done, {{once: true}}); {action} }})")
        self.value(SETTLED)

    @property
    def address(self):
        return self.value("location.hash")

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def problems(self):
        """Script errors, refusals by the page's own policy, dialogs, and requests for anything but the page."""
        found = self.seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        return found + self.seen("Network.requestWillBeSent")[1:]

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        """Of the elements that can be seen, if need be by scrolling."""
        return self.value(f"{_visible(selector)}.map(each => each.textContent)")

    def text(self, selector="main"):
        return " ".join(self.value(f"{_visible(selector)}.map(each => each.innerText).join(' ')").split())

    def is_on_screen(self, selector, words=""):
        box = self.value(f"{_first(selector, words)}.getBoundingClientRect().toJSON()")
        return box["top"] >= 0 and box["bottom"] <= self.value("innerHeight")

    def click(self, selector, words=""):
        """With the mouse, on the first such element that has these words."""
        x, y = self.value(f"{MIDDLE}({_first(selector, words)})")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.value(SETTLED)

    def press(self, *keys):
        for key in keys:
            code, text = KEYS.get(key, (0, key))
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text, windowsVirtualKeyCode=code)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)
        self.value(SETTLED)

    def tab_to(self, words):
        for _ in range(200):
            self.press("Tab")
            if words in self.value("document.activeElement.id + document.activeElement.textContent"):
                return
        raise AssertionError(f"Tab does not reach {words}")

    def search(self, words):
        self.click("#search")
        self.value("document.activeElement.select()")
        self.press("Backspace", *words, "Enter")

    def choose(self, key, value):
        """The list that a `select` opens is no part of the page, so no click can reach it."""
        select = f"document.getElementById({json.dumps(f'filter-{key}')})"
        assert value in self.value(f"[...{select}.options].map(each => each.value)")
        self._after_hash_change(f"{select}.value = {json.dumps(value)}; {select}.dispatchEvent(new Event('change'))")

    def screenshot(self, file):
        file.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


def _visible(selector):
    return f"[...document.querySelectorAll({json.dumps(selector)})].filter(each => each.checkVisibility())"


def _first(selector, words):
    return f"{_visible(selector)}.find(each => each.textContent.replaceAll('\\xa0', ' ').includes({json.dumps(words)}))"
