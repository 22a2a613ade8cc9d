"""Downloads and the cache, against a hub on loopback."""

import asyncio
import json
import socket
import threading

import pytest

from orchestrator.core.errors import InputError, Paused
from orchestrator.models.local.store import DEFAULT_REPO, model_file, parse_source
from tests.support.hub import Hub

pytest.importorskip("huggingface_hub")

WEIGHTS = b"GGUF" + bytes(5000)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("ORCHESTRATOR_MODELS", str(tmp_path / "models"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        yield server
        server.flowing.set()
        server.shutdown()


def fetch(name, notice=print):
    return asyncio.run(model_file(parse_source(name), notice))


def test_the_publishers_gguf_is_announced_downloaded_and_then_needs_no_network(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up_token")
    hub.repos[f"{DEFAULT_REPO}-GGUF"] = {"m-f16.gguf": b"large", "m-q4_k_m.gguf": WEIGHTS}
    hub.flowing.clear()
    notices = []

    def notice(text):
        notices.append(text)
        hub.flowing.set()  # So the download ends only if it was announced.

    path = fetch("local", notice)
    assert path.read_bytes() == WEIGHTS
    assert hub.downloads() == ["m-q4_k_m.gguf"]
    assert all(part in notices[0] for part in ("m-q4_k_m.gguf", "1 MB", str(tmp_path / "models")))
    assert {headers["Authorization"] for headers in hub.headers} == {"Bearer hf_made_up_token"}
    assert all(f"{DEFAULT_REPO}-GGUF" in asked for _, asked in hub.log)

    hub.log.clear()
    assert fetch("local") == path
    assert hub.log == []


def test_an_interrupted_download_is_not_taken_for_a_model(hub):
    hub.repos["acme/tiny"] = {"tiny.gguf": WEIGHTS}
    hub.flowing.clear()
    source = parse_source("local/acme/tiny")

    async def interrupt():
        task = asyncio.create_task(model_file(source, print))
        assert await asyncio.to_thread(hub.half_sent.wait, 60)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(interrupt())
    assert source.cached() is None
    hub.flowing.set()
    assert fetch("local/acme/tiny").read_bytes() == WEIGHTS
    assert list((source.folder.parent / ".partial").iterdir()) == []


def test_two_processes_share_one_download(hub):
    hub.repos["acme/tiny"] = {"tiny.gguf": WEIGHTS}
    hub.flowing.clear()

    def notice(text):
        if text.startswith("Waiting for another process"):
            hub.flowing.set()

    async def both():
        fetches = [model_file(parse_source("local/acme/tiny"), notice) for _ in range(2)]
        return await asyncio.wait_for(asyncio.gather(*fetches), 60)

    first, second = asyncio.run(both())
    assert first == second and first.read_bytes() == WEIGHTS
    assert hub.downloads() == ["tiny.gguf"]


def test_an_unknown_architecture_is_refused_before_its_weights_are_fetched(hub):
    config = json.dumps({"architectures": ["MambaForCausalLM"]}).encode()
    hub.repos[DEFAULT_REPO] = {"config.json": config, "model.safetensors": WEIGHTS}
    notices = []
    with pytest.raises(InputError, match=r"MambaForCausalLM.*Name a repository or file in GGUF"):
        fetch("local", notices.append)
    assert "-GGUF is not available" in notices[0]
    assert hub.downloads() == ["config.json"]


def test_a_refused_repository_names_the_fix(hub):
    with pytest.raises(InputError, match=r"refuses acme/secret \(HTTP 403\).*HF_TOKEN"):
        fetch("local/acme/secret")


def test_an_unreachable_hub_pauses(hub, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(Paused, match=r"Could not download acme/tiny.*Check the network"):
            fetch("local/acme/tiny")


def test_a_cache_that_cannot_be_written_names_the_setting(hub, tmp_path):
    (tmp_path / "models").write_text("a file where the folder should be")
    with pytest.raises(Paused, match="ORCHESTRATOR_MODELS"):
        fetch("local/acme/tiny")
