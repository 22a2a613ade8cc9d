"""Saved states, against real llama.cpp. What was read and what was restored shows in the tokens that it counts."""

import asyncio
import os
from dataclasses import replace

import pytest

from orchestrator.core.errors import InputError
from orchestrator.models.conversation import Checkpoint, Turn
from orchestrator.models.llama_cpp.api import LlamaApi
from orchestrator.models.llama_cpp.states import StateStore
from orchestrator.models.local.provider import LocalProvider
from orchestrator.models.local.server import LlamaServer
from orchestrator.models.provider import Keep
from tests.support.llama import small_model_file
from tests.support.server_model import compatible_provider

ENTRY = {"type": "object", "properties": {"id": {"type": "string"}}}
SCHEMA = {"type": "object", "properties": {"items": {"type": "array", "items": ENTRY}}}
RIVERS = Checkpoint("Be brief.", (Turn("user", "Rivers run to the sea. " * 3),), schema=SCHEMA)
HILLS = replace(RIVERS, system="Say little.")
# For the test that leaves copies in the server's memory, where the others would find them.
LAKES = replace(RIVERS, system="Keep it short.")
TOKENS = 28


@pytest.fixture(autouse=True)
def short_checkpoints_count(monkeypatch):
    monkeypatch.setattr("orchestrator.models.llama_cpp.slots.FEWEST_TOKENS", TOKENS)


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """A server of the user's own, with two slots that share memory, and a folder that the client does not know."""
    folder = tmp_path_factory.mktemp("slots")
    with asyncio.Runner() as runner:
        server = runner.run(LlamaServer.start(small_model_file(), 1, folder, slots=2))
        yield server, folder
        runner.run(server.stop())


async def restored(provider, checkpoint=RIVERS, item=1, keep=Keep.USUAL):
    reply = await provider.send(checkpoint.fork().add(Turn("user", f'<item id="{item}">')), 1, keep)
    return reply.usage.cache_read >= TOKENS > reply.usage.input


def with_provider(provider, use):
    async def run():
        try:
            await provider.open()
            return await use(provider)
        finally:
            await provider.close()

    return asyncio.run(run())


async def erase(provider):
    for slot in range(2):
        await provider._llama_cpp.erase(slot)


def resumed(server, use=restored):
    """As after a restart of both ends."""

    async def afresh(provider):
        await erase(provider)
        return await use(provider)

    return with_provider(compatible_provider(f"{server.url}/v1", server.key), afresh)


def test_the_embedded_model_restores_a_sound_state_and_only_that(fenced_off, tmp_path):
    def saved():
        return list(fenced_off.rglob("*.kv"))

    def embedded(use):
        return with_provider(LocalProvider(f"local/{small_model_file()}", print, 1), use)

    async def first(provider):
        assert not await restored(provider, HILLS, keep=Keep.BRIEFLY) and not saved()
        # Each batch's ids give it another schema, and the state is the same.
        assert [await restored(provider, item=n) for n in (1, 2)] == [False, True]

    async def mended(provider):
        assert not await restored(provider)

    embedded(first)
    (file,) = saved()
    with file.open("r+b") as stream:
        stream.seek(file.stat().st_size // 2)
        stream.write(b"\xff" * 64)
    embedded(mended)
    assert embedded(lambda provider: restored(provider, item=3))
    assert saved() == [file]


def test_another_server_reads_once_and_restores_into_each_slot(outside):
    server, _ = outside

    async def many(provider):
        return sorted(await asyncio.gather(*(restored(provider, LAKES, n) for n in range(4))))

    async def taken_over(provider):
        found = []
        for _ in range(3):
            found.append(await restored(provider, LAKES))
            await provider._llama_cpp.read(0, list(range(100, 140)))
        return found

    assert resumed(server, many) == [False, True, True, True]
    assert resumed(server, many) == [True] * 4
    assert resumed(server, taken_over)[::2] == [True, True]


def test_a_file_that_is_damaged_or_of_other_weights_is_read_afresh(outside, monkeypatch):
    server, folder = outside
    assert not resumed(server)
    for file in folder.iterdir():
        file.write_bytes(b"not a state" * 10)
    assert [resumed(server), resumed(server)] == [False, True]

    async def abort(*_):
        raise ConnectionAbortedError

    # A file that took the server down is not offered to it again.
    with monkeypatch.context() as patch:
        patch.setattr(LlamaApi, "restore", abort)
        with pytest.raises(ConnectionAbortedError):
            resumed(server)
        assert not resumed(server)

    async def other_weights(*_):
        return "other"

    monkeypatch.setattr(LlamaApi, "fingerprint", other_weights)
    assert not resumed(server)


def test_the_bound_holds_in_a_folder_that_is_out_of_reach(outside, monkeypatch):
    server, folder = outside
    for file in folder.iterdir():
        file.unlink()
    monkeypatch.setenv("ORCHESTRATOR_STATES_GIB", "0.001")
    resumed(server)
    resumed(server, lambda provider: restored(provider, HILLS))
    small, large = sorted(file.stat().st_size for file in folder.iterdir())
    assert small < 1000 and large < 0.001 * 2**30
    assert resumed(server, lambda provider: restored(provider, HILLS))


def test_the_least_recently_used_go_first_and_so_do_leftovers(tmp_path):
    states = StateStore(tmp_path, 250, holds_files=True)
    for age, name in enumerate(["new", "middle", "old", "leftover"], 1):
        (tmp_path / f"{name}.kv").write_bytes(b"x" * 100)
        assert name == "leftover" or states.add(name, 1, 100)
        for file in tmp_path.glob(f"{name}.*"):
            os.utime(file, (1000 - age, 1000 - age))
    assert states.record("old", states.find("old")) and not states.find("leftover")
    assert states.surplus() == ["middle", "leftover"]
    (tmp_path / "old.json").write_text("[")
    assert not states.find("old")


def test_the_setting_turns_saving_off_or_is_refused(monkeypatch):
    monkeypatch.setenv("ORCHESTRATOR_STATES_GIB", "0")
    assert StateStore.open("embedded", holds_files=True) is None
    monkeypatch.setenv("ORCHESTRATOR_STATES_GIB", "plenty")
    with pytest.raises(InputError, match="ORCHESTRATOR_STATES_GIB"):
        StateStore.open("embedded", holds_files=True)
