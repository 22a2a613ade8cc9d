"""The example of docs/extending.md: TODO comments as items, and a worker that labels the plain ones."""

from orchestrator.core.item import Item
from orchestrator.core.proposal import Deferred, Draft
from orchestrator.core.protocols import Worker
from orchestrator.sources.listing import SOURCES
from orchestrator.sources.source import BaseSource
from orchestrator.workers.pool import WORKERS


class TodoSource(BaseSource):
    def items(self):
        for path in self.workspace.files(""):
            if path.endswith(".py"):
                text = self.workspace.decode(self.workspace.read(path)).text
                for line in text.splitlines():
                    if todo := line.partition("# TODO")[2].strip():
                        yield Item(row={"file": path, "todo": todo})


class KeywordWorker(Worker):
    name = "keywords"
    batch_size = 100

    def __init__(self, sink):
        self._sink = sink

    async def propose(self, inputs):
        return [self._label(given) for given in inputs]

    def _label(self, given):
        if "crash" not in given.row["todo"]:
            return Deferred(given, "it has no keyword")
        return self._sink.validate(given, Draft(result={"urgent": True}), self.name)


def plug_in():
    SOURCES["file"] = TodoSource
    WORKERS.insert(1, lambda pool: KeywordWorker(pool.sink))
