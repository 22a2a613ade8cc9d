"""The child process that runs llama.cpp's server."""

import json
import signal
import sys
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

import xllamacpp

from orchestrator.models.conversation import Json
from orchestrator.models.local.child import attach
from orchestrator.process.cores import usable_cores

LOOPBACK = "127.0.0.1"
WARNINGS_AND_ERRORS = 2
# Keeps the state of a checkpoint while another, such as the planner's, has the slot.
PROMPT_CACHE_MIB = 2048


def parameters(model: str, window: int, key: str, states: str | None, slots: int) -> Any:
    params = xllamacpp.CommonParams()
    params.model.path = model
    params.hostnames, params.port, params.api_keys = [LOOPBACK], 0, [key]
    params.ui = False
    params.verbosity = WARNINGS_AND_ERRORS
    params.n_ctx, params.n_parallel = window, slots
    params.kv_unified = slots > 1
    if states:
        params.slot_save_path = f"{states}/"
    params.cache_prompt, params.cache_ram_mib = True, PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = usable_cores()
    params.warmup = False
    params.sampling.temp = 0
    return params


def properties(url: str, key: str) -> Json:
    # Not urllib, which would go through a proxy named in the environment.
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
    return dict(json.load(connection.getresponse()))


def main() -> None:
    request, send = attach()
    try:
        server = xllamacpp.Server(parameters(**request))
    except RuntimeError:
        sys.exit(1)  # llama.cpp has logged the cause, which a traceback would push out of view.
    send({"url": server.listening_address, "props": properties(server.listening_address, request["key"])})
    while True:
        signal.pause()


if __name__ == "__main__":
    main()
