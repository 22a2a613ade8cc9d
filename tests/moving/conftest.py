import pytest

from tests.commit.conftest import Repository


@pytest.fixture
def git(project):
    return Repository(project, project.root)
