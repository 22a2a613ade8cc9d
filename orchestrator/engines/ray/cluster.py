"""Joins the Ray cluster at RAY_ADDRESS, or starts one that only this machine and this user can reach."""

import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from functools import cache

from orchestrator.core.errors import Paused
from orchestrator.core.events import Events
from orchestrator.engines.engine import Engine
from orchestrator.engines.local import LocalEngine

QUIET = {"RAY_USAGE_STATS_ENABLED": "0"}
# Despite its name, the second keeps Ray on loopback on Linux too.
PRIVATE = {"RAY_AUTH_MODE": "token", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
SECONDS_TO_ANSWER = 10


@contextmanager
def ray_engine(local: LocalEngine, landed: set[str], events: Events) -> Iterator[Engine]:
    """A caller who has initialised Ray keeps that connection."""
    address = os.environ.get("RAY_ADDRESS", "").strip() or "local"
    private = PRIVATE | {"RAY_AUTH_TOKEN": _token()} if address == "local" else {}
    # Ray reads these when it is imported.
    with _defaults(QUIET | private):
        import ray

        from orchestrator.engines.ray.remote import RayEngine

        if is_ours := not ray.is_initialized():
            events.activity("Starting Ray on this machine" if address == "local" else "Joining the Ray cluster")
            _connect(address)
    try:
        if not ray.cluster_resources().get("CPU"):
            events.notice("The Ray cluster has no CPU at present. Scripts and checks wait for a node that has one.")
        with closing(RayEngine(local, landed)) as engine:
            yield engine
    finally:
        if is_ours:
            ray.shutdown()


@cache
def _token() -> str:
    """Ray keeps the first one that a process gives it."""
    return secrets.token_hex(32)


def _connect(address: str) -> None:
    import ray
    from ray._private import ray_constants

    if address == "local":
        ray_constants.ENABLE_RAY_CLUSTER = False  # For a caller who imported Ray before the settings were made.
    handler = signal.getsignal(signal.SIGTERM)
    try:
        _require_listening(address)
        # Ray puts the current folder on the workers' import path, where the workspace's files must never be.
        with chdir("/"):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, include_dashboard=False)
    except Exception as error:
        fix = "Check RAY_ADDRESS and the cluster" if address != "local" else "Check Ray's installation"
        raise Paused(f"Cannot use Ray at {address}: {error}\n{fix}, or go on with `resume --engine local`.") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray has put its own there.


def _require_listening(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if port.isdecimal():
        socket.create_connection((host.strip("[]"), int(port)), SECONDS_TO_ANSWER).close()


@contextmanager
def _defaults(settings: dict[str, str]) -> Iterator[None]:
    """They are taken out again, so that `verify` runs in the user's own environment."""
    added = settings.keys() - os.environ.keys()
    os.environ.update({name: settings[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
