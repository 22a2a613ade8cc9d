import sys
from functools import cache

import pytest

from orchestrator.process import scripts
from orchestrator.process.sandbox import works
from tests.support.requirements import missing

_works = cache(works)


@pytest.fixture(params=["landlock", "bubblewrap", "sandbox-exec"])
def sandbox(request, monkeypatch):
    """Runs the test in each sandbox that this machine has."""
    if (request.param == "sandbox-exec") != (sys.platform == "darwin"):
        pytest.skip(f"{request.param} is for another system")
    if not _works(request.param):
        missing(f"{request.param} is not available")
    monkeypatch.setattr(scripts, "available_sandbox", lambda: request.param)
    return request.param
