import os
from contextlib import ExitStack

import pytest

from orchestrator.core.keys import ALL_VARIABLES
from orchestrator.models.vendors import VENDORS
from orchestrator.process.cores import usable_cores
from tests.support.project import Project
from tests.support.server import ModelServer

# Nothing listens on the discard port, so a client that a test forgot to point at its server reaches no provider.
NOWHERE = "http://127.0.0.1:9"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests often wait for their commands, so one more than the cores keeps those busy."""
    return usable_cores() + 1


@pytest.fixture(autouse=True)
def fenced_off(tmp_path_factory, monkeypatch):
    """No test sees the keys, caches or git settings of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in [*ALL_VARIABLES, "COMPATIBLE_BASE_URL", "ANTHROPIC_WORKSPACE_ID", "NO_COLOR", "FORCE_COLOR"]:
        monkeypatch.delenv(name, raising=False)
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    for vendor in (vendor for prefix, vendor in VENDORS.items() if prefix != "compatible"):
        monkeypatch.setenv(vendor.url_variable, NOWHERE if vendor.protocol == "messages" else f"{NOWHERE}/v1")
    for kind in ("CACHE", "STATE", "DATA", "CONFIG"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return home


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def serve(project):
    """Starts a model server for the project. The test fails if it had to refuse a request."""
    servers = []

    def start(respond, **options):
        servers.append(stack.enter_context(ModelServer(respond, **options)))
        project.env |= servers[-1].env
        return servers[-1]

    with ExitStack() as stack:
        yield start
    assert [reason for server in servers for reason in server.refused] == []
