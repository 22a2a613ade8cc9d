"""`--verify`: runs the recipe's commands on each slice alone, in a copy that shows the base with only that slice."""

import tempfile
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from orchestrator.core.errors import Conflict, InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import missing_key
from orchestrator.core.wording import some
from orchestrator.git.checkout import Checkouts
from orchestrator.git.command import Git
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.scope import step_of
from orchestrator.operations.commit.plan import CommitPlan, PlannedSlice
from orchestrator.operations.commit.target import write_trees
from orchestrator.operations.consent import agree_to_commands
from orchestrator.operations.open import Job
from orchestrator.operations.options import Options, Watcher
from orchestrator.process.shell import CommandResult, uses_paths
from orchestrator.recipe.schema import Command
from orchestrator.workspace.copy import Contents

LINES_SHOWN = 12
# A slice can have more files than a command line takes.
MOST_PATHS = 1_000
IN_A_MIRROR = (
    "So it runs in a mirror in another folder. What reaches the workspace by an editable install, an absolute path or "
    "a link in an ignored folder sees all slices at once, so a slice that cannot stand alone may pass. "
    "It shares your ignored folders, so what one slice builds there stays: clean your build output afterwards."
)


@frozen
class Verification:
    """One of the recipe's commands."""

    step: StepLedger
    key: str
    command: Command

    @property
    def name(self) -> str:
        return f"`{self.key}` of step {self.step.step_name}" if self.step.step_name else f"`{self.key}`"


@dataclass
class Judgement:
    """What the recipe's commands have shown about one slice."""

    passed: list[str] = field(default_factory=list)
    cannot_judge: list[str] = field(default_factory=list)
    """The commands that fail with the slice, but not because of it."""
    failure: str = ""
    in_a_mirror: bool = False


@frozen
class _Excuse:
    """Why a command's failure is not the slice's fault."""

    why: str
    details: str


def verifications(ledger: Ledger, options: Options, watcher: Watcher) -> list[Verification]:
    found = [
        Verification(step, key, command)
        for step in ledger.steps
        for key, command in (("verify", step.recipe.verify), ("verify_at_end", step.recipe.verify_at_end))
        if command
    ]
    if not found:
        raise InputError(
            "--verify runs the recipe's `verify` or `verify_at_end`, and this run has neither. "
            "Add one to the recipe and run `orchestrator resume --recipe FILE`, or leave out --verify."
        )
    if problem := missing_key(repr([(each.command.run, each.step.recipe.params) for each in found])):
        raise InputError(f"The recipe of run {ledger.name} {problem}.")
    agree_to_commands([each.step.recipe for each in found], [], ledger.setup.agreed_commands, options, watcher)
    return found


async def verify_slices(
    job: Job, git: Git, commands: list[Verification], plan: CommitPlan, slices: Sequence[PlannedSlice]
) -> list[Judgement]:
    """Raises if any slice cannot stand alone, or if no command can judge it."""
    with tempfile.TemporaryDirectory(dir=job.children.scratch) as folder:
        verifier = _SliceVerifier(job, git, commands, Checkouts(git, Path(folder)), plan)
        judgements = []
        for number, planned in enumerate(slices, 1):
            job.events.activity(f"Verifying {planned.slice.title} alone ({number} of {len(slices)})")
            judgements.append(await verifier.judge(planned))
    if failed := [
        (planned, judgement) for planned, judgement in zip(slices, judgements, strict=True) if judgement.failure
    ]:
        listed = "".join(
            f"\n\n{planned.slice.title} cannot stand alone: {judgement.failure}" for planned, judgement in failed
        )
        raise Conflict(
            f"Nothing was committed.{listed}\n\n"
            "Commit such a slice together with what it needs, by naming both with --only and leaving out --by. "
            "Or commit what it needs first, and verify the rest on top of that. "
            "Without --verify, the slices are committed as they are."
        )
    return judgements


class _SliceVerifier:
    def __init__(
        self, job: Job, git: Git, commands: list[Verification], checkouts: Checkouts, plan: CommitPlan
    ) -> None:
        self._job, self._git, self._commands, self._checkouts, self._plan = job, git, commands, checkouts, plan
        self._shell = job.shell_for(commands[0].step.recipe)
        self._results: dict[tuple[Hashable, ...], CommandResult] = {}
        """Slices share their base, and steps their commands, so the same call would otherwise be made many times."""
        self._told: set[str] = set()
        self._steps_of = {
            path: {step_of(each.item) for each in versions} for path, versions in job.ledger.batches.histories()
        }

    async def judge(self, planned: PlannedSlice) -> Judgement:
        git, judgement, excuses = self._git, Judgement(), []
        (tree,) = write_trees(git, planned.target.tip, [planned.files])
        changed = [each.path.removeprefix(git.prefix) for each in git.differences(planned.base, tree)]
        for each in self._commands:
            paths = [path for path in changed if each.step.index in self._steps_of.get(path, ())]
            if (result := await self._run(each, tree, paths)) is None:
                continue
            judgement.in_a_mirror |= bool(await self._shell.copies.obstacle(each.command))
            if result.ok:
                judgement.passed.append(each.name)
            elif excuse := await self._excuse(each, planned, paths):
                judgement.cannot_judge.append(each.name)
                excuses.append(excuse)
            else:
                needs = (
                    f"\nIts files import those of {some(planned.slice.builds_on)}." if planned.slice.builds_on else ""
                )
                judgement.failure = f"{each.name} {_end_of(result)}{needs}"
                return judgement
        if excuses and not judgement.passed:
            raise InputError(
                f"Nothing was committed, because {planned.slice.title} cannot be judged. {excuses[0].why}. "
                f"It {excuses[0].details}\n"
                "Make it pass there, or leave out --verify."
            )
        for excuse in excuses:
            self._tell(f"{excuse.why}. That is not held against any slice.")
        return judgement

    async def _excuse(self, failed: Verification, planned: PlannedSlice, paths: list[str]) -> _Excuse | None:
        git = self._git
        (base,) = write_trees(git, planned.base, [{}])
        if (result := await self._run(failed, base, paths)) and not result.ok:
            ours = self._job.ledger.batches.ever_changed_paths()
            hidden = sorted(path for path in self._checkouts.of(base) if path.removeprefix(git.prefix) not in ours)
            lacking = f"\nThe copy lacks what you have not committed: {some(hidden)}" if hidden else ""
            return _Excuse(f"{failed.name} fails on the base too, without any slice", _end_of(result) + lacking)
        # A later step may well break what an earlier one's command asks for.
        has_later_steps = any(each.step > failed.step.index for each in planned.whole)
        if has_later_steps and (result := await self._run(failed, self._whole_change, paths)) and not result.ok:
            return _Excuse(f"{failed.name} no longer passes after the later steps", _end_of(result))
        return None

    @cached_property
    def _whole_change(self) -> str:
        (tree,) = write_trees(self._git, self._plan.target.tip, [self._plan.whole_change()])
        return tree

    async def _run(self, each: Verification, tree: str, paths: list[str]) -> CommandResult | None:
        """None if the command takes paths, and the tree has none of them."""
        git, command = self._git, each.command
        calls: list[list[str]] = [[]]
        if uses_paths(command):
            present = git.tree(tree)
            paths = [path for path in paths if git.prefix + path in present]
            calls = [paths[at : at + MOST_PATHS] for at in range(0, len(paths), MOST_PATHS)]
        result = None
        for given in calls:
            if (key := (command, repr(each.step.recipe.params), tree, *given)) not in self._results:
                self._results[key] = await self._run_in_a_copy(each, self._contents(tree), given)
            if not (result := self._results[key]).ok:
                break
        return result

    def _contents(self, tree: str) -> Contents:
        prefix, differing = self._git.prefix, self._checkouts.of(tree)
        if outside := sorted(path for path in differing if not path.startswith(prefix)):
            self._tell(f"Outside the workspace, --verify sees these as they are on disk: {some(outside)}")
        inside = {path.removeprefix(prefix): it for path, it in differing.items() if path.startswith(prefix)}
        return {**self._shell.without_runs, **inside}

    async def _run_in_a_copy(self, each: Verification, contents: Contents, paths: list[str]) -> CommandResult:
        copies = self._shell.copies
        if obstacle := await copies.obstacle(each.command):
            self._tell(f"{each.name} gets no private copy here: {obstacle}. {IN_A_MIRROR}")
        async with copies.open(each.command, contents) as copy:
            result = await copy.run(each.command, each.step.recipe.params, paths)
        if not obstacle and copies.is_to_blame(result):
            return await self._run_in_a_copy(each, contents, paths)
        return result

    def _tell(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._job.notice(text)


def _end_of(result: CommandResult) -> str:
    summary, *lines = result.failure.splitlines()
    return "\n    ".join([summary, *(["..."] if len(lines) > LINES_SHOWN else []), *lines[-LINES_SHOWN:]])
