"""Runs a command in the real workspace on a written intent, and finds out what it did to the files.

A file that changes meanwhile was either rewritten by the command or saved by the user. Running the command again in a
copy, where no user is at work, tells which.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from orchestrator.core.changes import Content, FileChange, digest
from orchestrator.core.errors import ItemError
from orchestrator.core.events import Events, Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.wording import some
from orchestrator.diff.merge import distance
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.runs import Runs
from orchestrator.process.children import Children
from orchestrator.process.guardian import remove_tree
from orchestrator.process.helper import Helper
from orchestrator.process.shell import CommandResult, run_command
from orchestrator.recipe.schema import Command
from orchestrator.workspace import files
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.copy import Contents, Written
from orchestrator.workspace.journal import Journal, RollBack
from orchestrator.workspace.snapshot import Differences, Snapshot
from orchestrator.workspace.workspace import Workspace


@frozen
class Shell:
    """What the user's commands need in order to run in the workspace itself."""

    workspace: Workspace
    journal: Journal
    copies: Copies
    children: Children
    params: dict[str, str]
    run_folder: Path
    events: Events

    @cached_property
    def helper(self) -> Helper:
        return Helper(self.children)

    async def run(
        self, command: Command, paths: Sequence[str] = (), stdin: bytes = b"", *, capture: bool = False
    ) -> CommandResult:
        root = self.workspace.root
        return await run_command(
            self.children, command, cwd=root, params=self.params, paths=paths, stdin=stdin, capture=capture
        )

    @cached_property
    def without_runs(self) -> Contents:
        """For a copy. A ledger holds the recipe and every old text, so a search would always find them."""
        root, folders = self.workspace.root, [folder.resolve() for folder in Runs(self.run_folder.parent).folders()]
        return {str(folder.relative_to(root)): None for folder in folders if root in folder.parents}


@dataclass
class Effects:
    """What a command did to the workspace."""

    intent: Intent
    """With the other files that the command rewrote, each as a change from its old content to the same."""
    rewritten: dict[str, Content | None] = field(default_factory=dict)
    """What the command made of the intent's files."""
    uncertain: list[str] = field(default_factory=list)
    """Those that it rewrites differently each time. A save by the user cannot be told apart in them."""
    mixed: list[str] = field(default_factory=list)
    """Those that it rewrote and the user saved too."""


class InPlace:
    """`keeps` says which files outside an intent are taken into it if the command rewrites them.

    With `tidies`, what the command creates is removed again, and ignored files are put back too.
    """

    def __init__(
        self, shell: Shell, name: str, command: Command, keeps: Callable[[str], bool], *, tidies: bool
    ) -> None:
        self._shell, self._name, self._command, self._tidies = shell, name, command, tidies
        self._root, self._journal, self._notice = shell.workspace.root, shell.journal, shell.events.notice
        self._snapshot = Snapshot(shell.workspace, keeps)
        self._leftovers: set[str] = set()
        self._named: set[str] = set()

    async def run(self, intent: Intent, paths: Sequence[str], stdin: bytes = b"") -> tuple[CommandResult, Effects]:
        own = {change.path for change in intent.changes}
        differences = partial(self._snapshot.differences, own, with_ignored=self._tidies)
        has_started = False
        try:
            await asyncio.to_thread(self._snapshot.take)
            has_started = True
            result = await self._shell.run(self._command, paths, stdin)
            return result, await self._effects(intent, await asyncio.to_thread(differences), paths, stdin)
        except BaseException:
            if has_started and self._tidies:
                self._tidy(differences(), Effects(intent))
            # Otherwise the next command rolls it back, with time to find out who wrote what.
            if not self._journal.strayed(intent):
                self._journal.roll_back(intent)
            raise

    async def in_a_copy(self, contents: Contents, paths: Sequence[str], stdin: bytes = b"") -> Written:
        async with self._shell.copies.open(self._command, contents) as copy:
            await copy.run(self._command, self._shell.params, paths, stdin)
            return copy.written()

    def roll_back(self, effects: Effects) -> RollBack:
        for path in effects.uncertain:
            self._set_aside(path, effects.rewritten[path])
        return tell(self._notice, self._journal.roll_back(effects.intent, effects.rewritten))

    async def _effects(self, intent: Intent, outside: Differences, paths: Sequence[str], stdin: bytes) -> Effects:
        start = {change.path: change.after for change in intent.changes} | outside.edited
        # Also if a file is back at its old content: a formatter may have undone the whole change.
        touched = [path for path, content in start.items() if not files.holds(self._root / path, content)]
        unknown = set(outside.created) - self._leftovers - self._named if self._tidies else set()
        effects = Effects(intent)
        if touched or unknown:
            again = partial(self.in_a_copy, start | dict.fromkeys(outside.created), paths, stdin)
            second = await again()
            self._leftovers |= unknown.intersection([*second.others, *(change.path for change in second.changes)])
            effects.rewritten = {change.path: change.after for change in second.changes if change.path in touched}
            differing = [path for path, ours in effects.rewritten.items() if not files.holds(self._root / path, ours)]
            # A mirror can differ from the workspace in the same way every time, so a third run there proves nothing.
            if differing and not await self._shell.copies.obstacle(self._command):
                third = {change.path: change.after for change in (await again()).changes}
                effects.mixed = [path for path in differing if third.get(path, start[path]) == effects.rewritten[path]]
            self._take_from_disk(effects, [path for path in differing if path not in effects.mixed])
            self._take_in(effects, outside.edited)
        self._tidy(outside, effects)
        return effects

    def _tidy(self, outside: Differences, effects: Effects) -> None:
        for path in self._leftovers.intersection(outside.created):
            remove_tree(str(self._root / path))
        self._name_the_rest(outside, effects)

    def _take_from_disk(self, effects: Effects, paths: Iterable[str]) -> None:
        changes = {change.path: change for change in effects.intent.changes}
        for path in paths:
            try:
                now = files.read(self._root / path)
            except ItemError:
                effects.mixed.append(path)
                continue
            if path in changes and _is_taken_out(changes[path], now):
                effects.mixed.append(path)
            else:
                effects.rewritten[path] = now
                effects.uncertain.append(path)

    def _take_in(self, effects: Effects, edited: Contents) -> None:
        """Such a file goes with the intent's first item. One that the user has saved too is left as it is."""
        for path in edited.keys() & effects.mixed:
            del effects.rewritten[path]
            effects.mixed.remove(path)
        intent, taken = effects.intent, [path for path in edited if path in effects.rewritten]
        owners = dict.fromkeys(taken, min(intent.owners.values())) if intent.owners else {}
        changes = [*intent.changes, *(FileChange(path, edited[path], edited[path]) for path in taken)]
        effects.intent = replace(intent, changes=changes, owners=intent.owners | owners)

    def _name_the_rest(self, outside: Differences, effects: Effects) -> None:
        tree = self._shell.workspace.tree
        created = [
            path
            for path in outside.created
            if path not in self._leftovers and (self._tidies or not tree.ignored(path, (self._root / path).is_dir()))
        ]
        rest = sorted({*outside.edited, *created, *outside.others} - effects.rewritten.keys() - self._named)
        if rest:
            self._named.update(rest)
            self._notice(
                f"Changed while `{self._name}` ran, by it or by someone else: {some(rest)}. "
                "That is left as it is and belongs to no batch, so `undo` and `commit` pass it over."
            )

    def _set_aside(self, path: str, content: Content | None) -> None:
        if content is None:
            return
        folder = self._shell.run_folder / "set-aside"
        file = folder / digest(content.data)[:12] / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.data)
        if path not in self._named:
            self._named.add(path)
            self._notice(
                f"`{self._name}` does not rewrite {path} the same way twice. The file is put back; "
                f"if you saved it just now, your text is in {folder}."
            )


def tell(notice: Notify, report: RollBack) -> RollBack:
    for path in report.merged:
        notice(f"{path} was saved by someone else while its batch was landing. That edit is kept.")
    for path in report.left_alone:
        notice(f"{path} was changed by someone else while its batch was landing, and is left alone.")
    return report


def _is_taken_out(change: FileChange, now: Content | None) -> bool:
    """Whether the file is nearer to its old content than to its new, as after a save of the old text."""
    if not (change.before and change.after and now):
        return now is None
    return distance(change.before.data, now.data) < distance(change.after.data, now.data)
