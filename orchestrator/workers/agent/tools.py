"""The tools with which a model may look around the workspace, and the rounds in which it does."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.metered_model import MeteredModel
from orchestrator.core.errors import ItemError
from orchestrator.core.keys import holds_secrets, redact
from orchestrator.core.markup import escape, size_of
from orchestrator.core.text import split_lines
from orchestrator.models.conversation import TEXT, Conversation, Json, Tool, ToolCall, ToolResult, Turn, record
from orchestrator.models.provider import Fault, FaultKind, Reply
from orchestrator.sources.documents.reader import reference_text
from orchestrator.workspace.workspace import Workspace

TOOLS = (
    Tool("read_file", "Reads a file, from a line on.", record({"path": TEXT, "line": {"type": "integer"}}, "path")),
    Tool("search", "Finds the lines that hold an exact text.", record({"text": TEXT, "folder": TEXT}, "text")),
    Tool("list_files", "Lists the files under a folder.", record({"folder": TEXT})),
)
RECALL = Tool("recall", "Searches all notes of earlier batches.", record({"query": TEXT}, "query"))
MOST_ROUNDS = 8
LONGEST_RESULT = 24_000
SHORTEST_RESULT = 150
MOST_LINES = 200
LAST_CALL = "There is no room for more tool calls. Answer now."


class NoRoomForTools(Fault):
    """The model went on calling tools when there was no room for their results."""


def tools_for(model: MeteredModel, *more: Tool) -> tuple[Tool, ...]:
    return (*TOOLS, *more) if model.abilities.tools else ()


@dataclass
class ReadOnlyTools:
    """Answers one conversation's tool calls."""

    workspace: Workspace
    recall: Callable[[str], Iterator[str]] | None = None
    used: bool = False
    seen: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each file as it was read."""
    since: int = field(default_factory=time.time_ns)

    drafts: dict[str, str | None] = field(default_factory=dict)
    """Texts that stand in place of the workspace's."""
    most_rounds: int = MOST_ROUNDS

    async def answer(self, call: ToolCall, room: int) -> ToolResult:
        self.used = True
        tools: dict[str, Callable[[Json], Iterator[str]]] = {
            "read_file": self._read_file,
            "search": self._search,
            "list_files": self._list_files,
        }
        if recall := self.recall:
            tools["recall"] = lambda arguments: recall(_text(arguments, "query"))
        try:
            if call.name not in tools or call.arguments is None:
                raise ItemError(f"call one of {', '.join(tools)}, with a JSON object of arguments")
            return ToolResult(call.id, _fit(tools[call.name](call.arguments), min(room, LONGEST_RESULT)))
        except ItemError as error:
            return ToolResult(call.id, escape(str(error))[:SHORTEST_RESULT], is_error=True)

    def _read_file(self, arguments: Json) -> Iterator[str]:
        named, line = _text(arguments, "path"), arguments.get("line")
        path = self.workspace.resolve(named)
        # A .env is often a link to a file with an ordinary name.
        if not self.workspace.may_show(path) or holds_secrets(named.rpartition("/")[2]):
            raise ItemError(f"{named} is ignored, or may hold secrets or hidden columns, so it is not shown")
        if (text := self.drafts[path] if path in self.drafts else reference_text(self.workspace, path)) is None:
            raise ItemError(f"there is no file {path}")
        self.seen[path] = self.workspace.fingerprint(path)
        return iter(split_lines(text)[max(0, line - 1) if isinstance(line, int) else 0 :])

    def _search(self, arguments: Json) -> Iterator[str]:
        wanted = _text(arguments, "text")
        found = (
            f"{path}:{number}: {line.strip()[:200]}\n"
            for path in self._files(arguments)
            if wanted in (text := self._text_of(path))
            for number, line in enumerate(split_lines(text), 1)
            if wanted in line
        )
        return _at_most(found)

    def _list_files(self, arguments: Json) -> Iterator[str]:
        return _at_most(f"{path}\n" for path in self._files(arguments))

    def _files(self, arguments: Json) -> Iterator[str]:
        folder = str(arguments.get("folder") or "").rstrip("/")
        under = "" if folder in ("", ".") else self.workspace.resolve(folder)
        return filter(self.workspace.may_show, self.workspace.files(under))

    def _text_of(self, path: str) -> str:
        try:
            return self._text_at(path) or ""
        except ItemError:
            return ""

    def _text_at(self, path: str) -> str | None:
        if path in self.drafts:
            return self.drafts[path]
        return self.workspace.decode(content).text if (content := self.workspace.read(path)) else None


def _text(arguments: Json, name: str) -> str:
    if not isinstance(value := arguments.get(name), str) or not value:
        raise ItemError(f'"{name}" must be given, as a string')
    return value


def _at_most(lines: Iterator[str]) -> Iterator[str]:
    yield from islice(lines, MOST_LINES)
    if next(lines, None):
        yield "[There are more. Name a folder.]\n"


def _fit(lines: Iterator[str], room: int) -> str:
    kept: list[str] = []
    room -= 60
    for line in map(redact, map(escape, lines)):
        if size_of(line) > room:
            return f"{''.join(kept) or line[: room // 4]}[Cut after {len(kept)} lines, for want of room.]"
        kept.append(line)
        room -= size_of(line)
    return "".join(kept) or "Nothing."


async def converse(
    model: MeteredModel, conversation: Conversation, spec: RequestSpec, tools: ReadOnlyTools, rounds_so_far: int = 0
) -> tuple[Reply, Conversation]:
    """Answers the model's tool calls until it has done. Gives its last reply, and the conversation up to it."""
    for turn in range(rounds_so_far, tools.most_rounds + 1):
        key = spec.replay_key and f"{spec.replay_key}:{turn}"
        reply = await model.ask(conversation, replace(spec, replay_key=key))
        conversation = conversation.add(reply.turn)
        if not calls_tools(reply):
            break
        conversation = await with_results(model, conversation, tools, turn)
    return reply, conversation


def calls_tools(reply: Reply) -> bool:
    return reply.stop == "tools" and bool(reply.turn.calls)


async def with_results(
    model: MeteredModel, conversation: Conversation, tools: ReadOnlyTools, rounds_so_far: int
) -> Conversation:
    """Answers the calls with which the conversation ends."""
    calls, spare = conversation.turns[-1].calls, model.room - conversation.size - len(LAST_CALL)
    if spare // len(calls) < SHORTEST_RESULT:
        raise NoRoomForTools(FaultKind.OVERFLOW, "The model's tool calls filled the context budget.")
    # Some room is kept back for the next round.
    share = max(SHORTEST_RESULT, spare * 2 // 3 // len(calls))
    results = tuple([await tools.answer(call, share) for call in calls])
    last = rounds_so_far >= tools.most_rounds - 1 or spare - sum(size_of(result.text) for result in results) < 1000
    return conversation.add(Turn("user", LAST_CALL if last else "", results=results))
