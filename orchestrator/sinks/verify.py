"""Runs `verify` in the real workspace, and takes back what it would not pass."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import InputError, ItemError, Paused
from orchestrator.core.proposal import Proposal, Rejected, Waiting, reject
from orchestrator.core.text import text_of
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.ledger import StepLedger
from orchestrator.process.shell import CommandResult, uses_paths
from orchestrator.workspace import files
from orchestrator.workspace.globs import matches
from orchestrator.workspace.in_place import Effects, InPlace, Shell, tell
from orchestrator.workspace.journal import RollBack

# The run pauses when this many items have failed alike and none has passed.
MOST_ALIKE = 6
_WORD = re.compile(r"[^\W\d_]+")
_VARYING = re.compile(r"\b[0-9a-f]{7,}\b|/(?:tmp|var/folders)/\S+")


class Verifier:
    def __init__(self, ledger: StepLedger, shell: Shell) -> None:
        self._ledger, self._shell, self._command = ledger, shell, ledger.recipe.verify
        self._journal, self._workspace, self._notice = shell.journal, shell.workspace, shell.events.notice
        self.green_paths: Sequence[str] = ()
        """What `verify` was given when it last passed."""

    async def run(self, intent: Intent) -> tuple[CommandResult, Effects]:
        """Runs `verify` on an intent whose files have been written."""
        return await self._in_place.run(intent, intent.verify_paths or ())

    def roll_back(self, effects: Effects) -> RollBack:
        return self._in_place.roll_back(effects)

    def passed(self, effects: Effects) -> None:
        """For a batch that is about to be recorded. Says where its record may be other than the user expects."""
        self.green_paths = effects.intent.verify_paths or ()
        for change in effects.intent.changes:
            path = change.path
            if path in effects.uncertain:
                self._notice(
                    f"`verify` does not rewrite {path} the same way twice. Its batch records the file as it is on "
                    "disk, so if you saved it just now, your edit is part of that batch."
                )
            elif path not in effects.rewritten and not files.holds(self._workspace.root / path, change.after):
                self._notice(
                    f"{path} changed while `verify` ran, and a second run of `verify` left it alone. "
                    "So that change is taken for someone's own edit: it is kept, and is no part of the batch."
                )

    async def recover(self, intent: Intent) -> None:
        """Takes back the intent of a run that was cut off."""
        rewritten = {}
        if self._command and intent.verify_paths is not None and self._journal.strayed(intent):
            contents = {change.path: change.after for change in intent.changes}
            written = await self._in_place.in_a_copy(contents, intent.verify_paths)
            rewritten = {change.path: change.after for change in written.changes}
        tell(self._notice, self._journal.roll_back(intent, rewritten, cut_off=True))

    async def require_green(self, paths: Sequence[str]) -> None:
        """Raises InputError if `verify` fails with no change at all, since every item would then be blamed."""
        present = {path: content for path in paths if (content := _read(self._workspace.root / path))}
        if self._command is None or (not present and uses_paths(self._command)):
            return
        # Under an intent, since a formatter in the command must not change files outside any batch.
        intent = Intent([FileChange(path, content, content) for path, content in present.items()], {}, list(present))
        self._journal.write(intent)
        result, effects = await self.run(intent)
        self.roll_back(effects)
        if not result.ok:
            raise InputError(
                f"`verify` fails without any unverified change, so it cannot judge one. It {result.failure}\n"
                "Make it pass first. For a job that is red until its last file, use verify_at_end instead."
            )
        self.green_paths = list(present)

    @cached_property
    def _in_place(self) -> InPlace:
        assert self._command
        recipe, workspace = self._ledger.recipe, self._workspace
        globs, landed = [*(recipe.items.files or ()), *recipe.writable], self._ledger.run.batches.changed_paths()

        def is_the_jobs(path: str) -> bool:
            """Other files, such as a test tool's reports, would only clutter the batch."""
            return path in landed or workspace.has_written(path) or matches(path, globs)

        return InPlace(self._shell, "verify", self._command, is_the_jobs, tidies=False)


def _read(file: Path) -> Content | None:
    try:
        return files.read(file)
    except ItemError:
        return None


class Suspects:
    """The items that have failed `verify` alone while no change has passed it yet.

    Until one change passes, the cause may be `verify` itself and not the items. So their failures are held back, and
    the run pauses if several fail in the same words.
    """

    def __init__(self, ledger: StepLedger) -> None:
        self._ledger = ledger
        self._in_doubt = not ledger.step_state.blame_items
        self._alike: dict[frozenset[str], set[int]] = defaultdict(set)
        self._held: dict[int, Rejected] = {}

    @property
    def are_open(self) -> bool:
        """Whether `verify` has just been seen to pass with no change, and to fail with each since."""
        return self._in_doubt and bool(self._held)

    def passed(self) -> None:
        """A change has passed, so `verify` can tell one from another."""
        self._in_doubt = False

    def sample(self, failed_together: Sequence[Proposal]) -> list[Proposal]:
        """Picks items to verify alone before halving. They lie far apart, since true culprits are often neighbours."""
        count = len(failed_together)
        if not self._in_doubt or count <= MOST_ALIKE:
            return []
        return [failed_together[step * (count - 1) // (MOST_ALIKE - 1)] for step in range(MOST_ALIKE)]

    def accuse(self, proposal: Proposal, reason: str) -> Rejected | Waiting:
        """While there is doubt, the item's failure is held back, so that no retry is paid for."""
        rejected = reject(proposal, reason)
        if not self._in_doubt:
            return rejected
        alike = self._alike[_gist(proposal, reason)]
        alike.add(proposal.item.number)
        if len(alike) >= MOST_ALIKE and self._ledger.items.tally().pending > len(alike):
            raise Paused(
                f"`verify` passes with no change, but it failed alike for each of {len(alike)} items tried alone, and "
                f"no item has passed. The cause may lie outside them, so they stay pending. For {proposal.item.name}, "
                f"{reason}\nMend the cause and run `orchestrator resume`. If the items themselves are at fault, "
                "`orchestrator resume --retry` judges each one. If they only pass as a whole, as in a rename, start "
                "a new run with `items.together`."
            )
        self._held[proposal.item.number] = rejected
        return Waiting(proposal.input)

    def forget(self, proposal: Proposal) -> bool:
        """For an item that is to be verified again with others. Whether its failure was held back."""
        return self._held.pop(proposal.item.number, None) is not None

    def release(self) -> list[Rejected]:
        """The failures that were held back. They count once there is no other item left to try."""
        held, self._held = self._held, {}
        return list(held.values())


def _gist(proposal: Proposal, reason: str) -> frozenset[str]:
    """The failure's words, without those that differ by item or by run: the item's own, numbers and temporary names."""
    texts = [text_of(side) for change in proposal.changes for side in (change.before, change.after) if side]
    own = set(_WORD.findall(" ".join([*texts, *(change.path for change in proposal.changes)])))
    return frozenset(_WORD.findall(_VARYING.sub("", reason))) - own
