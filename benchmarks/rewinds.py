"""What a rewind costs: with llama.cpp after a resume, and with the hosted providers' prompt caches.

python -m benchmarks.rewinds [resume | cache] [--repeats N] [--model NAME]
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

from orchestrator.ledger.ledger import Ledger
from orchestrator.models.catalog import make_provider
from orchestrator.models.conversation import Checkpoint, Turn
from orchestrator.models.local.store import models_folder
from orchestrator.models.provider import Keep
from tests.support import commands
from tests.support.project import Project, each, parity
from tests.support.server import ModelServer
from tests.support.server_model import served_model, wave

# With the system text and the task, these make about 2,000 of SmolLM2's tokens.
FACTS = [f"Shelf {n} of the warehouse holds {n * 7 % 50} crates and is counted every week." for n in range(1, 82)]
EXAMPLES = [{"input": {"n": "8"}, "result": {"label": "even"}}]
AFRESH = {"ORCHESTRATOR_STATES_GIB": "0"}
HOSTED = {"anthropic": ("anthropic/claude-haiku-5-5", 600), "openai": ("openai/gpt-6-luna", 3600)}
"""Each with a gap between batches, in seconds, that outlasts its default lifetime."""
BATCHES, IN_FLIGHT, LATENCY = 200, 8, 0.02


def resume_speedup(repeats=3, model="local"):
    """Seconds with the saved state (`restored`) and with saving turned off (`afresh`), one figure a repeat.

    A run labels one row and stops. Each figure then comes from a new process with a new llama.cpp server:

    answer       The first request of `resume --limit 1`, as the ledger times it: from the model being loaded to the
                 whole answer for one row. It takes in finding, checking and restoring the state.
    command      All of that `resume`, with the start of the server and the loading of the model, less Python's imports.
    first_token  The same request cut off after one token, so with no time spent on writing the answer.

    The model and the state are in the operating system's file cache.
    """
    figures = {way: {"answer": [], "command": [], "first_token": [], "usage": []} for way in ("restored", "afresh")}
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(commands, "PATIENCE", 3600):
        project = _project(Path(folder), 2 * repeats + 2, examples=EXAMPLES, batch={"size": 1, "attempts": 1})
        # The model may have to be downloaded, and a test's project trusts no certificate.
        del project.env["SSL_CERT_FILE"], project.env["SSL_CERT_DIR"]
        first = project.run("--model", model, "--limit", 1, "--no-cache", code=None)
        assert project.counts()["pending"] == 2 * repeats + 1, first.text
        usual = project.env | {"ORCHESTRATOR_STATES_GIB": ""}
        for _ in range(repeats):
            for way, found in figures.items():
                project.env = usual | AFRESH if way == "afresh" else usual
                started = time.perf_counter()
                project.cli("resume", "--limit", 1, "--yes", code=None)
                found["command"].append(time.perf_counter() - started)
                with Ledger(project.ledger_file().parent) as ledger:
                    *_, exchange = ledger.requests.exchanges(role="worker")
                    conversation = ledger.requests.checkpoint(exchange.checkpoint).fork().add(exchange.sent)
                usage = exchange.usage
                assert (usage.cache_read > usage.input) == (way == "restored"), f"{way}: {usage}"
                found["answer"].append(exchange.seconds)
                found["usage"].append({"read": usage.input, "restored": usage.cache_read, "written": usage.output})
                with mock.patch.dict(os.environ, project.env):
                    found["first_token"].append(asyncio.run(_first_token(model, conversation)))
    restored, afresh = figures.values()
    speedup = {
        what: [slow / fast for slow, fast in zip(afresh[what], restored[what], strict=True)]
        for what in ("answer", "first_token", "command")
    }
    return {"model": model, "checkpoint_tokens": restored["usage"][0]["restored"], **figures, "speedup": speedup}


async def _first_token(model, conversation):
    provider = make_provider(model, notice=print)
    try:
        await provider.open()
        started = time.perf_counter()
        await provider.send(conversation, 1, Keep.USUAL)
        return time.perf_counter() - started
    finally:
        await provider.close()


def cache_share(repeats=3):
    """The checkpoint's tokens that the simulated providers billed as read from the cache, over 200 batches.

    steady  `orchestrator run`, 8 batches in flight, from a cold cache.
    slow    One batch at a time through the model layer, the server's clock passing the default lifetime after each.
    """
    return {
        provider: {
            "steady": [_share(_steady(name)) for _ in range(repeats)],
            "slow": [_share(asyncio.run(_slow(name, gap))) for _ in range(repeats)],
        }
        for provider, (name, gap) in HOSTED.items()
    }


def _steady(name):
    def respond(seen):
        time.sleep(LATENCY)  # So that requests sent together do overlap.
        return each(parity)(seen)

    with tempfile.TemporaryDirectory() as folder, ModelServer(respond) as server:
        project = _project(Path(folder), BATCHES * 5, batch={"size": 5, "concurrency": IN_FLIGHT})
        project.env |= server.env
        project.run("--model", name, "--no-cache")
    return server.requests


async def _slow(name, gap):
    checkpoint = Checkpoint("Label each row.", (Turn("user", "\n".join(FACTS)),))
    with ModelServer(lambda seen: "done") as server:
        async with served_model(name, server) as model:
            for _ in range(BATCHES):
                await wave(model, checkpoint, 1)
                server.cache.skip(gap)
    return server.requests


def _share(requests):
    sent = sum(len(seen.checkpoint) // 4 for seen in requests)
    read = sum(seen.usage.cache_read for seen in requests)
    writes = sum(bool(seen.usage.cache_write) for seen in requests)
    return {"requests": len(requests), "checkpoint_tokens": sent, "read": read, "writes": writes, "share": read / sent}


def _project(folder, rows, **keys):
    project = Project(folder)
    project.env |= {"ORCHESTRATOR_MODELS": str(models_folder()), "XDG_CACHE_HOME": str(folder / "cache")}
    project.fill_rows(rows)
    project.rows_recipe(facts=FACTS, budget={"notes_tokens": 0}, **keys)
    return project


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="?", choices=["resume", "cache"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--model", default="local")
    options = parser.parse_args()
    if options.only != "resume":
        print(json.dumps({"cache_share": cache_share(options.repeats)}), flush=True)
    if options.only != "cache":
        print(json.dumps({"resume_speedup": resume_speedup(options.repeats, options.model)}))


if __name__ == "__main__":
    main()
