import asyncio
import sys
from functools import cache, partial
from pathlib import Path

import pytest

from orchestrator.process.children import Children
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.workspace import Workspace
from tests.support.namespaces import has_namespaces, ordinary_user
from tests.support.requirements import missing


@cache
def _obstacle():
    async def find(root):
        async with Children(outside=root) as children:
            return await Copies(Workspace(root), children).obstacle()

    return asyncio.run(find(Path(__file__).parent)) or (not has_namespaces() and "no user namespaces")


@pytest.fixture
def overlays():
    if obstacle := _obstacle():
        missing(f"there is no private copy here: {obstacle}")


@pytest.fixture
def private(overlays, project):
    """Runs the project's recipe as an ordinary user."""
    return partial(project.run, prepare=ordinary_user)


@pytest.fixture
def in_place(request, project):
    """The same, where user namespaces are forbidden or do not exist."""
    if sys.platform != "linux":
        return project.run
    request.getfixturevalue("overlays")
    return partial(project.run, prepare=partial(ordinary_user, may_unshare=False))


@pytest.fixture(params=["private", "in_place"])
def run(request):
    return request.getfixturevalue(request.param)
