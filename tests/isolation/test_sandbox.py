"""Each refused action is also run without the sandbox, where it must succeed."""

import os
import socket
import subprocess
import sys

import pytest

from orchestrator.process.readable import Readable
from orchestrator.process.sandbox import macos_profile, works
from tests.isolation.helpers import KEY, items, statements, with_pool
from tests.support import no_sandbox
from tests.support.requirements import missing

READER = "def transform(item): return open(item.text).read()"
SECRETS = [".env", "app/.env.local", "app/.npmrc", ".git/config", "vendor/lib/.git/config", "../other"]
SECRETS += ["runs/1/ledger.sqlite", "runs/1/log"]


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    for name in ["a.txt", "app/b.txt", "docs/c.txt", "runs/mine.csv", *SECRETS]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    return root


def assert_only_the_sandbox_refuses(codes, root, *, then=lambda: None):
    codes = [f"import os, socket, subprocess; {code}" for code in codes]
    for code, outcome in statements(codes, root).items():
        assert outcome.kind == "error" and "Error: [Errno" in outcome.reason, code
    then()
    for code, outcome in statements(codes, root, sandboxed=False).items():
        assert outcome.kind != "error", (code, outcome.reason)


def snapshot(folder):
    return {path: (path.stat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_the_workspace_can_be_read(sandbox, root):
    (root / "link").symlink_to("docs/c.txt")
    expected = {
        "import os; os.chdir('app'); answer = open('b.txt').read()": "app/b.txt",
        "answer = open('a.txt').read()": "a.txt",
        "answer = open('runs/mine.csv').read()": "runs/mine.csv",
        "answer = open('link').read()": "docs/c.txt",
        "import glob; answer = ' '.join(sorted(glob.glob('**/*.txt', recursive=True)))": "a.txt app/b.txt docs/c.txt",
    }
    assert {code: outcome.text for code, outcome in statements(expected, root).items()} == expected


def test_files_that_land_during_the_run_can_be_read(sandbox, root):
    async def use(pool):
        await pool.run(items(["a.txt"]))
        for name in ("a.txt", "new.txt", "docs/c.txt"):
            (root / "next").write_text("landed")
            (root / "next").replace(root / name)
        (root / "app/.npmrc").unlink()
        return await pool.run(items(["a.txt", "new.txt", "docs/c.txt", ".env"]))

    assert [outcome.text for outcome in with_pool(use, READER, root)] == ["landed", "landed", "landed", None]


def test_a_process_can_be_restarted_after_a_hidden_file_has_gone(sandbox, root):
    async def use(pool):
        await pool.run(items(["die"]))
        (root / ".env").unlink()
        return await pool.run(items([""]))

    source = "import os\ndef transform(item): return os._exit(1) if item.text else 'alive'"
    assert with_pool(use, source, root)[0].text == "alive"


def test_secrets_and_other_folders_cannot_be_read(sandbox, root):
    (root / "docs/out").symlink_to("../../other")
    (root / "docs/in").symlink_to("../.env")
    (root / ".envrc").symlink_to("docs/c.txt")
    names = [*SECRETS, "docs/out", "docs/in", ".envrc", "docs/c.txt"]
    assert_only_the_sandbox_refuses([f"open({name!r}).read()" for name in names], root)


def test_nothing_can_be_written(sandbox, root):
    def nothing_changed():
        assert snapshot(root.parent) == before

    codes = [
        "open('a.txt', 'a')",
        "open('docs/new', 'w')",
        "open('../new', 'w')",
        "os.open('a.txt', os.O_RDONLY | os.O_TRUNC)",
        "os.truncate('app/b.txt', 0)",
        "os.chmod('a.txt', 0o600)",
        "os.utime('a.txt')",
        "os.mkdir('folder')",
        "os.symlink('a.txt', 'soft')",
        "os.link('a.txt', 'hard')",
        "os.rename('a.txt', 'moved')",
        "os.remove('docs/c.txt')",
        "subprocess.run(['/bin/sh', '-c', ': > made'], check=True)",
    ]
    before = snapshot(root.parent)
    assert_only_the_sandbox_refuses(codes, root, then=nothing_changed)


def test_a_refusal_says_what_to_do_instead(sandbox, root):
    [outcome] = statements(["open('a.txt', 'w')"], root).values()
    assert "return the new text or a Change instead" in outcome.reason


def test_there_is_no_network(sandbox, root, monkeypatch):
    monkeypatch.chdir(root)  # A socket's path must be short.
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server("local.sock", family=socket.AF_UNIX),
    ):
        udp.bind(("127.0.0.1", 0))
        codes = [
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            "socket.socket(socket.AF_UNIX).connect('local.sock')",
        ]
        assert_only_the_sandbox_refuses(codes, root)


def test_other_processes_are_out_of_reach(sandbox, root):
    def still_runs():
        assert other.poll() is None

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={**os.environ, "OPENAI_API_KEY": KEY}) as other:
        codes = [f"assert {KEY!r} in open('/proc/{other.pid}/environ').read()"] if sys.platform == "linux" else []
        assert_only_the_sandbox_refuses([*codes, f"os.kill({other.pid}, 15)"], root, then=still_runs)
        assert other.wait(30) == -15


@pytest.mark.parametrize("sandboxed", [True, False])
def test_a_script_gets_none_of_the_users_variables(sandboxed, root, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("DATABASE_PASSWORD", "secret")
    [outcome] = statements(["import os; answer = dict(os.environ)"], root, sandboxed=sandboxed).values()
    assert "PATH" in outcome.result
    assert {KEY, "secret"}.isdisjoint(outcome.result.values())


def test_the_macos_profile_hides_after_it_allows_and_quotes_paths(tmp_path):
    rules = macos_profile(Readable((tmp_path,), (tmp_path / 'a"b' / ".env",))).splitlines()
    assert "(deny default)" in rules
    assert rules[-1] == f'(deny file-read-data file-read-xattr (subpath "{tmp_path}/a\\"b/.env"))'


TRY_BOTH = """
import asyncio, pathlib
from orchestrator.core.errors import InputError
from orchestrator.process.children import Children
from orchestrator.process.sandbox import available_sandbox
from orchestrator.process.scripts import ScriptInput, ScriptPool
from orchestrator.recipe.schema import Limits

async def main(sandboxed):
    async with Children() as children:
        source = "def transform(item): return 'ran'"
        pool = ScriptPool(children, source, root=pathlib.Path(), limits=Limits(), sandboxed=sandboxed)
        print((await pool.run([ScriptInput("1")]))[0].text)

print(available_sandbox())
asyncio.run(main(False))
try:
    asyncio.run(main(True))
except InputError as error:
    print(error)
"""


@pytest.mark.skipif(not no_sandbox.SUPPORTED, reason="needs seccomp")
def test_without_a_sandbox_a_script_runs_only_when_allowed(root):
    found, allowed, refused = subprocess.check_output([*no_sandbox.PYTHON, "-c", TRY_BOTH], cwd=root).splitlines()
    assert (found, allowed) == (b"None", b"ran")
    assert b"--no-sandbox" in refused


@pytest.mark.skipif(not no_sandbox.SUPPORTED, reason="needs seccomp")
def test_without_landlock_bubblewrap_is_used(root):
    if not works("bubblewrap"):
        missing("bubblewrap is not available")
    printed = subprocess.check_output([*no_sandbox.PYTHON_WITHOUT_LANDLOCK, "-c", TRY_BOTH], cwd=root, text=True)
    assert printed.split() == ["bubblewrap", "ran", "ran"]
