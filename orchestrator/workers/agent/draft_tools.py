"""The tools with which the sub-agent tries its work: it edits a draft, and runs the recipe's commands on it by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from orchestrator.core.changes import FileChange, fingerprint
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.keys import redact
from orchestrator.core.markup import clip, escape
from orchestrator.core.proposal import Draft, Proposal
from orchestrator.core.protocols import Sink
from orchestrator.core.text import text_of
from orchestrator.models.conversation import Json, Tool, ToolCall, ToolResult, record
from orchestrator.process.output import telling_part
from orchestrator.process.shell import CommandResult, require_found
from orchestrator.recipe.params import fill
from orchestrator.recipe.schema import Command, Recipe
from orchestrator.workers.agent.answer_schema import outcome_properties
from orchestrator.workers.agent.answers import gives_work, read_entry
from orchestrator.workers.agent.judge import NAME
from orchestrator.workers.agent.request import shown_failure
from orchestrator.workers.agent.tools import ReadOnlyTools
from orchestrator.workers.copy_runner import CopyRunner
from orchestrator.workspace.drafts import loss_text, lost_files, without_files

MOST_TURNS = 16
NOT_FOR_PARTS = "For a part, `edit` and `run` cannot be used. Give your edits in the answer."
UNFINISHED = "you were still trying it when your turns ended"


def draft_tools(recipe: Recipe) -> tuple[Tool, ...]:
    if not recipe.tools:
        return ()
    outcomes, _ = outcome_properties(recipe)
    commands = (
        f"{name}: {clip(redact(fill(each.run.strip(), recipe.params)), 300)}" for name, each in recipe.tools.items()
    )
    name = {"type": "string", "enum": list(recipe.tools)}
    return (
        Tool(
            "edit",
            "Changes your draft, in the forms of an answer.",
            record({k: outcomes[k] for k in ("edits", "files")}),
        ),
        Tool("run", "\n".join(["Runs one of these on your draft:", *commands]), record({"name": name}, "name")),
    )


@frozen
class ToolCommands:
    """The recipe's `tools`. What a command writes is thrown away with its copy."""

    by_name: Mapping[str, Command]
    runner: CopyRunner
    beside: Callable[[Item], list[FileChange]]

    async def run(self, name: str, proposal: Proposal) -> CommandResult:
        command, item = self.by_name[name], proposal.item
        changes = {change.path: change.after for change in (*self.beside(item), *proposal.changes)}
        async with self.runner.open(command, {**proposal.input.basis, **changes}) as copy:
            result = await copy.run(command, self.runner.shell.params, proposal.command_paths)
        require_found(f"tools.{name}", command, result)
        return result


@dataclass(kw_only=True)
class DraftTools(ReadOnlyTools):
    """Adds `edit` and `run` to the tools that only look. A fork that has these holds one item."""

    given: Input
    """The item with the draft as it now stands."""
    sink: Sink
    commands: ToolCommands
    keep: Callable[[Attempt], None]
    """Puts the draft in the ledger, so that a kill or a pause does not lose it."""
    most_rounds: int = MOST_TURNS
    applied: list[Json] = field(default_factory=list)
    """The edits and whole files that the draft has taken in this fork."""

    def __post_init__(self) -> None:
        beside = self.commands.beside(self.given.item)
        self.drafts = {change.path: text_of(change.after) if change.after else None for change in beside} | self.drafts

    async def answer(self, call: ToolCall, room: int) -> ToolResult:
        if call.name not in ("edit", "run"):
            return await super().answer(call, room)
        self.used = True
        try:
            arguments = {key: value for key, value in (call.arguments or {}).items() if value is not None}
            self._drop_what_is_lost()
            said = self._edit(arguments) if call.name == "edit" else await self._run(arguments.get("name"))
            return ToolResult(call.id, clip(escape(telling_part(said, room)), room))
        except ItemError as error:
            return ToolResult(call.id, clip(escape(redact(str(error))), room), is_error=True)

    def without_applied(self, entry: Json) -> Json:
        """Some models end by giving all their edits again, which would make an insertion twice."""
        if entry.get("restart") is True or not self.applied or not isinstance(edits := entry.get("edits", []), list):
            return entry
        return {**entry, "edits": [edit for edit in edits if not self._is_in_draft(_plain(edit))]}

    def _is_in_draft(self, edit: Json) -> bool:
        if edit not in self.applied or "old" not in edit or not self.given.draft:
            return False
        old, new = edit["old"], edit["new"]
        return any(
            new in text and (old in new or old not in text) for text in filter(None, self.given.draft.texts.values())
        )

    def _drop_what_is_lost(self) -> None:
        """Drops from the draft any other file that has changed on disk. The judge looks after the item's own file."""
        given = self.given
        if lost := [path for path in lost_files(given.draft, self.workspace) if path not in given.basis]:
            self.given = given.with_draft(without_files(given.draft, lost))
            self.drafts = {path: text for path, text in self.drafts.items() if path not in lost}
            self.seen |= dict.fromkeys(lost, "")
            raise ItemError(f"This call was not carried out. {loss_text(lost)}")

    def _edit(self, arguments: Json) -> str:
        if not gives_work(arguments):
            raise ItemError('give "edits" or "files"')
        given = self.given
        try:
            proposal = self.sink.validate(given, read_entry(arguments, given, self.workspace), NAME)
        except ItemError as error:
            raise ItemError(f"Nothing was changed: {error}") from None
        for file in arguments.get("files", []):
            path = self.workspace.resolve(file["path"])
            is_known = path in given.basis or (given.draft and path in given.draft.texts)
            if not is_known and self.seen.get(path, "") != fingerprint(self.workspace.read(path)):
                raise ItemError(f"Nothing was changed: read {path} as it is now before you write it whole")
        draft = proposal.saved(UNFINISHED)
        if draft and proposal.as_draft("") is None:
            raise ItemError("Nothing was changed: the item's file can be emptied or deleted only in the final answer")
        is_partly_seen = given.is_partly_seen or given.excerpt is not None
        self.given = replace(given.with_draft(draft), may_excerpt=False, is_partly_seen=is_partly_seen)
        for path in given.draft.texts if given.draft else ():
            self.drafts.pop(path, None)
        self.drafts |= draft.texts if draft else {}
        self.applied += map(_plain, [*arguments.get("edits", []), *arguments.get("files", [])])
        self.keep(self.given.attempt)
        return "The draft has the change."

    async def _run(self, name: object) -> str:
        if not isinstance(name, str) or name not in self.commands.by_name:
            raise ItemError(f'"name" must be one of: {", ".join(self.commands.by_name)}')
        given = self.given
        result = await self.commands.run(name, self.sink.validate(given, Draft.of(given.draft, given.item), NAME))
        said = f"{name} passed.\n{result.output}".strip() if result.ok else f"{name} {result.failure}"
        return shown_failure(given, said, is_misfit=False)


def _plain(edit: object) -> Json:
    return {key: value for key, value in edit.items() if value is not None} if isinstance(edit, dict) else {}
