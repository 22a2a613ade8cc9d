"""What the workers and the checker ask of an engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestrator.models.provider import Provider
from orchestrator.process.scripts import ScriptInput, ScriptOutcome
from orchestrator.process.shell import CommandResult
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.copy import Contents

DEFAULT_CONCURRENCY = 8


@dataclass(frozen=True, slots=True)
class CheckRequest:
    """One proposal, as `check` gets to see it."""

    contents: Contents
    """Files that stand in place of the workspace's own."""
    paths: Sequence[str]
    row: bytes


class Scripts(Protocol):
    async def run(self, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        """One outcome for each input, in order."""

    async def close(self) -> None: ...


class Engine(Protocol):
    concurrency: int
    """How many batches to have in flight, where the recipe does not say."""
    copies: Copies
    """Of the workspace itself, on the coordinator."""

    def scripts(self, source: str) -> Scripts: ...

    async def check(self, specimen: CheckRequest) -> CommandResult | None:
        """None if there is no private copy to run it in."""

    async def check_in_mirror(self, specimen: CheckRequest) -> CommandResult: ...

    async def require(self, name: str) -> None:
        """Raises, at no cost, if this model lacks its key."""

    def provider(self, name: str) -> Provider: ...
