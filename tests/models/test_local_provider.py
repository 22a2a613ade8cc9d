"""The life of the embedded server: start, restart, end, and what users are told when it cannot run."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from orchestrator.core.errors import InputError
from orchestrator.models.conversation import Checkpoint, Turn
from orchestrator.models.local.provider import RESTARTS_IN_A_ROW, LocalProvider
from orchestrator.models.provider import Abilities, Fault, FaultKind
from tests.support.llama import SMALL_MODEL, local_model_env, small_model_file

QUESTION = Checkpoint("Answer briefly.").fork().add(Turn("user", "What is the capital of France?"))
PARENT = """
import asyncio, os, signal, sys
from orchestrator.models.local.server import LlamaServer
from orchestrator.models.local.store import parse_source

server = asyncio.run(LlamaServer.start(parse_source(sys.argv[1]).cached(), 1))
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
print(server.process.child.pid, server.key, flush=True)
sys.stdin.read()
"""


@asynccontextmanager
async def running(notice=print):
    provider = LocalProvider(f"local/{small_model_file()}", notice, 1000)
    try:
        await provider.open()
        yield provider
    finally:
        await provider.close()


def alive_in_group(group):
    """The command lines of a process group, less the dead that nobody has collected."""
    table = subprocess.check_output(["ps", "-A", "-ww", "-o", "pgid=,stat=,args="], text=True)
    rows = (line.split(None, 2) for line in table.splitlines())
    return [row[2] for row in rows if int(row[0]) == group and not row[1].startswith("Z")]


def ends(group):
    deadline = time.monotonic() + 60
    while alive_in_group(group) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not alive_in_group(group)


def refusal(name):
    with pytest.raises(InputError) as caught:
        asyncio.run(LocalProvider(name, print, None).open())
    return str(caught.value)


def test_it_answers_quietly_on_loopback_and_ends_when_closed(capfd, monkeypatch):
    small_model_file()
    capfd.readouterr()
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:9")  # The user's text must not go to a proxy.
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")

    async def use():
        async with running() as provider:
            assert await provider.open() == Abilities(tools=False, window=5120, slots=1, thinks=False, sees=False)
            assert "Paris" in (await provider.send(QUESTION, 16)).turn.text
            return provider._running.server

    server = asyncio.run(use())
    assert server.url.startswith("http://127.0.0.1:")
    assert ends(server.process.child.pid)
    assert capfd.readouterr() == ("", "")


def test_it_outlives_ctrl_c_but_not_its_parent():
    command, root = [sys.executable, "-c", PARENT, SMALL_MODEL], Path(__file__).parents[2]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=root, env=local_model_env(), start_new_session=True, **pipes) as parent:
        pid, key = parent.stdout.readline().split()
        os.killpg(parent.pid, signal.SIGINT)
        assert parent.stdout.readline() == "interrupted\n"
        commands = alive_in_group(int(pid))
        assert commands and key not in "".join(commands)
        parent.kill()
        assert ends(int(pid))


def test_a_server_that_dies_is_restarted_until_it_keeps_dying():
    notices = []

    async def kill_and_send(provider):
        await provider.open()
        os.kill(provider._running.server.process.child.pid, signal.SIGKILL)
        faults = await asyncio.gather(*(provider.send(QUESTION, 4) for _ in range(2)), return_exceptions=True)
        assert all(isinstance(fault, Fault) for fault in faults) and faults[0].kind == faults[1].kind
        return faults[0]

    async def use():
        async with running(notices.append) as provider:
            assert (await kill_and_send(provider)).kind == FaultKind.PASSING
            assert "Paris" in (await provider.send(QUESTION, 16)).turn.text
            return [await kill_and_send(provider) for _ in range(RESTARTS_IN_A_ROW + 1)]

    *passing, last = asyncio.run(use())
    assert {fault.kind for fault in passing} == {FaultKind.PASSING}
    assert last.kind == FaultKind.FATAL and "SIGKILL" in str(last) and "resume" in str(last)
    assert len(notices) == RESTARTS_IN_A_ROW + 1


def test_a_file_that_is_not_a_model(tmp_path):
    pytest.importorskip("xllamacpp")
    (tmp_path / "m.gguf").write_text("<html>Not found</html>")
    assert "not a GGUF file. To go on, download it again" in refusal(f"local/{tmp_path}/m.gguf")


def test_a_cached_model_that_was_cut_short_names_the_folder_to_delete(tmp_path, monkeypatch):
    folder = tmp_path / "acme--tiny"
    folder.mkdir()
    with small_model_file().open("rb") as model:
        (folder / "m.gguf").write_bytes(model.read(5_000_000))
    monkeypatch.setenv("ORCHESTRATOR_MODELS", str(tmp_path))
    message = refusal("local/acme/tiny")
    assert f"delete {folder}" in message and "corrupted or incomplete" in message


def test_a_missing_extra_is_reported_before_any_download(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    assert "pip install '.[local]'" in refusal("local")


def test_a_missing_system_library_is_named(tmp_path, monkeypatch):
    model = small_model_file()
    (tmp_path / "xllamacpp.py").write_text("raise ImportError('libgomp.so.1: cannot open shared object file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "install libgomp1" in refusal(f"local/{model}")
