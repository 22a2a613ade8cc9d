import pytest

from orchestrator.sources.documents.formats import HTML
from orchestrator.sources.documents.reader import DocumentReader
from orchestrator.workspace.workspace import Workspace


@pytest.fixture
def read(project):
    """Saves a document under a name, and reads it through the child process."""
    reader = DocumentReader(Workspace(project.root))

    def reading(name, data):
        project[name] = data
        return reader.read(name, reader.type_of(name) or HTML)

    return reading
