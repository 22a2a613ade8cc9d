"""Runs a real codemod and a real coding agent as a recipe's `command`, through the installed `orchestrator`.

python -m benchmarks.other_programs [pyupgrade] [codex]

It installs this project and the programs into a temporary folder, and runs them fenced in as DEVELOPERS.md says.
That needs Linux with user namespaces, and npm for Codex. Codex's model is simulated, so this measures the machinery and
not a model's accuracy. It stops at the first result that is not as it should be.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.migrations import unpack
from tests.support.namespaces import OWN_PROCESSES, UNSHARE, raise_loopback
from tests.support.project import Project, items_in
from tests.support.server import Calls, ModelServer

REPOSITORY = Path(__file__).parents[1]
PACKAGE, PYUPGRADE, CODEX = "boto==2.49.0", "pyupgrade==3.22.0", "@openai/codex@0.177.3"
KEY = "OPENAI_API_KEY"

# Without the last flag pyupgrade exits with 1 when it changes a file, and that would count as a failure.
PYUPGRADE_COMMAND = "pyupgrade --py311-plus --exit-zero-even-if-changed {path}"
CODEX_COMMAND = "codex exec --strict-config --sandbox workspace-write --skip-git-repo-check --ephemeral - < {prompt}"
CODEX_CONFIG = """\
model = "simulated"
model_provider = "loopback"
approval_policy = "never"
cli_auth_credentials_store = "ephemeral"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
shell_environment_policy.exclude = ["OPENAI_API_KEY"]

[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
daemon_updates = false
plugins = false
remote_plugin = false
unbounded_connection_retries = false

[model_providers.loopback]
name = "loopback"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
"""
OLD_CLASS = re.compile(r"^class \w+\(object\):$", re.MULTILINE)
CODEX_JOB = {
    "task": "Write `class X:` for `class X(object):`.",
    "items": {"files": ["boto/s3/acl.py", "boto/s3/prefix.py", "boto/s3/tagging.py"]},
    "command": {"run": CODEX_COMMAND, "timeout": 120, "concurrency": 1},
    "check": "! grep -n '^class .*(object):' {path}",
}


def install(names, folder):
    """The only step that has a network. It runs none of the programs."""
    unpack(PACKAGE, folder)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", "-qq"]
    wanted = ["--no-compile", "--constraint", REPOSITORY / "constraints.txt", REPOSITORY, PYUPGRADE]
    subprocess.run([*pip, *wanted], check=True)
    if "codex" in names:
        quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--silent"]
        subprocess.run(["npm", "install", "--prefix", folder, *quietly, CODEX], check=True)
        (folder / "venv/bin/node").symlink_to(shutil.which("node"))
        (folder / "venv/bin/codex").symlink_to((folder / "node_modules/.bin/codex").resolve(strict=True))


def fenced_in(names, folder):
    """Runs this script again with an empty home, only these variables, and no network but loopback."""
    env = {"PATH": f"{folder}/venv/bin:{os.defpath}", "HOME": folder / "home", "TMPDIR": folder / "tmp"}
    env["HOME"].mkdir()
    env["TMPDIR"].mkdir()
    again = [sys.executable, "-m", __spec__.name, "--inside", folder, *names]
    return subprocess.run([*UNSHARE, *OWN_PROCESSES, *again], cwd=REPOSITORY, env=env).returncode


class Installed(Project):
    """A git repository that holds the package, worked on by the `orchestrator` on the PATH."""

    def __init__(self, folder, name):
        super().__init__(folder / name)
        self.env = {}
        shutil.copytree(folder / "original", self.root, dirs_exist_ok=True)
        for git in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm Start"):
            subprocess.run(["git", *git.split()], cwd=self.root, check=True)
        self.original = self.tree()

    def cli(self, *arguments, code=0):
        command, env = ["orchestrator", *arguments], os.environ | self.env
        ended = subprocess.run(
            command, cwd=self.root, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert ended.returncode == code, f"exit {ended.returncode}\n{ended.stdout}{ended.stderr}"
        return ended.stdout + ended.stderr

    def changed(self):
        now = self.tree()
        return sorted(path for path in {*now, *self.original} if now.get(path, 0) != self.original.get(path, 0))


def show(claim, holds, evidence=""):
    print("yes" if holds else "NO ", claim, flush=True)
    if not holds:
        sys.exit(evidence or 1)


def pyupgrade(folder):
    ours, direct = Installed(folder, "ours"), Installed(folder, "direct")
    paths = [path for path in direct.original if path.endswith(".py")]
    started = time.monotonic()
    subprocess.run([*PYUPGRADE_COMMAND.split()[:-1], *paths], cwd=direct.root, check=True, capture_output=True)
    between = time.monotonic()
    check = "python -m py_compile {path}"
    ours.recipe(task="Use Python 3.11's syntax.", items={"files": "**/*.py"}, command=PYUPGRADE_COMMAND, check=check)
    ours.run()
    print(
        f"{PYUPGRADE} on {PACKAGE}: {between - started:.0f} s directly, {time.monotonic() - between:.0f} s with checks"
    )
    changed = ours.changed()
    show(f"{len(changed)} of {len(paths)} files changed", changed)
    show("every file has the bytes and the mode that the direct run gave it", ours.tree() == direct.tree())
    ours.cli("rewind", "--to", "0")
    show("`rewind --to 0` gives back the original", not ours.changed())


class CodexServer(ModelServer):
    """Drops what Codex sends and the strict server refuses, and adds the total of tokens. The key is checked."""

    def answer(self, protocol, headers, raw, batched=False, address=""):
        body = json.loads(raw)
        kept = {key: body[key] for key in ("model", "stream", "store")}
        items = [item for item in body["input"] if item.get("type") != "reasoning"]
        for item in items:
            if "call_id" in item:  # The server would miss the reasoning that goes with an id of its own.
                item["call_id"] = f"codex_{item['call_id']}"
        tools = [tool for tool in body["tools"] if tool["type"] == "function"]
        loosened = kept | {"input": items, "tools": tools, "max_output_tokens": 10_000}
        return super().answer(protocol, headers, json.dumps(loosened).encode(), batched, address)

    def _reply(self, seen, request, prompt):
        stream = super()._reply(seen, request, prompt)
        usage = stream.events[-1]["response"]["usage"]
        usage["total_tokens"] = usage["input_tokens"] + usage["output_tokens"]
        return stream


class HastyModel:
    """Mends only a file's first class, and on a retry only those that the failure names. It edits by Codex's tools."""

    def __init__(self, project):
        self.project, self.also = project, ""
        self.prompts, self.touched_early = [], []

    def __call__(self, seen):
        [item] = items_in(seen)
        if seen.tool_results:
            assert "Success. Updated" in seen.tool_results[-1], seen.tool_results
            self.touched_early.append(item.path in self.project.changed())
            return "Done."
        self.prompts.append(seen.last_user)
        retry = re.search(r"<retry>(.*)</retry>", seen.last_user, re.DOTALL)
        lines = re.findall(r"\d+:(class .*)", retry[1]) if retry else OLD_CLASS.findall(item.text)[:1]
        hunks = "".join(f"@@\n-{line}\n+{line.replace('(object)', '')}\n" for line in lines)
        patch = f"*** Begin Patch\n*** Update File: {item.path}\n{hunks}{self.also}*** End Patch"
        return Calls(*(("exec_command", {"cmd": cmd}) for cmd in ("env", f"apply_patch <<'END'\n{patch}\nEND")))


def codex(folder):
    project = Installed(folder, "agent")
    model, paths = HastyModel(project), CODEX_JOB["items"]["files"]
    once = CODEX_JOB | {"items": {"files": "boto/s3/prefix.py"}, "batch": {"attempts": 1}}
    print(f"{CODEX} on {len(paths)} files of {PACKAGE}")
    with CodexServer(model) as server:
        (Path.home() / ".codex").mkdir()
        (Path.home() / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=server.url))
        key = project.env[KEY] = server.env[KEY]

        project.recipe(**once)
        said = project.run(code=1)
        is_keyless = f"Missing environment variable: `{KEY}`" in said and not server.requests + server.refused
        show("without --pass-env Codex has no key, and sends nothing", is_keyless and not project.changed(), said)

        project.recipe(**CODEX_JOB)
        started = time.monotonic()
        project.run("--pass-env", KEY)
        print(f"    {len(model.prompts)} tries, {len(server.requests)} requests, {time.monotonic() - started:.0f} s")
        sent = {seen.headers["authorization"] for seen in server.requests}
        show("with --pass-env every request has the key", sent == {f"Bearer {key}"} and not server.refused)
        listed = [result for seen in server.requests for result in seen.tool_results if "HOME=" in result]
        show("the commands that the model runs do not", listed and key not in "".join(listed))
        first, second = (prompt for prompt in model.prompts if 'path="boto/s3/acl.py"' in prompt)
        is_told = "<retry>" not in first and re.search(r"<retry>.*\d+:class Grant\(object\):", second, re.DOTALL)
        show("a first try fails `check`, and the second prompt has the failure", is_told, second)
        show("no edit is in the real workspace while Codex runs", set(model.touched_early) == {False})
        right = {p: re.sub(rb"(?m)^(class \w+)\(object\):", rb"\1:", project.original[p][0]) for p in paths}
        now = project.tree()
        show("the right bytes land, and nothing else", {path: now[path][0] for path in project.changed()} == right)
        project.cli("undo", "--batch", "1")
        show("`undo --batch 1` leaves only the retried file", project.changed() == ["boto/s3/acl.py"])
        project.cli("undo", "--batch", "2")
        show("`undo --batch 2` gives back the original", not project.changed())

        model.also = "*** Add File: NOTES.md\n+Dropped a base class.\n"
        project.recipe(**once)
        said = project.run("--pass-env", KEY, code=1)
        is_refused = "NOTES.md" in said and "`writable` does not cover" in said
        show("a write outside `writable` is refused, and nothing lands", is_refused and not project.changed(), said)
        project.recipe(**once, writable="NOTES.md")
        project.run("--pass-env", KEY)
        show("it lands once `writable` names the file", project.changed() == ["NOTES.md", "boto/s3/prefix.py"])
        project.cli("rewind", "--to", "0")
        show("`rewind --to 0` takes the new file away too", not project.changed())
    stored = [file.read_bytes() for file in (project.root / "runs").rglob("*") if file.is_file()]
    show("the key is in no file of the runs", stored and not any(key.encode() in data for data in stored))


PROGRAMS = {"pyupgrade": pyupgrade, "codex": codex}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(PROGRAMS))
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names = arguments.names or list(PROGRAMS)
    if unknown := set(names) - set(PROGRAMS):
        parser.error(f"there is no program {min(unknown)}")
    if arguments.inside:
        raise_loopback()
        for name in names:
            PROGRAMS[name](arguments.inside)
        return
    with tempfile.TemporaryDirectory() as folder:
        install(names, Path(folder).resolve())
        sys.exit(fenced_in(names, Path(folder).resolve()))


if __name__ == "__main__":
    main()
