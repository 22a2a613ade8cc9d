"""What a step asks of the place where its scripts, checks and requests are carried out."""

from collections.abc import Callable
from typing import Protocol

from orchestrator.billing.model_pool import Providers
from orchestrator.checks.command import CheckRunner
from orchestrator.core.frozen import frozen
from orchestrator.workers.script import ScriptRunner

DEFAULT_CONCURRENCY = 8


class Engine(CheckRunner, Providers, Protocol):
    def scripts(self, source: str) -> ScriptRunner: ...


@frozen
class BatchOptions:
    detach: bool = False
    """The command leaves once a round is submitted, and does not wait for it."""
    resubmit: bool = False
    """A submission that is in doubt is sent again."""
    confirm: Callable[[str], bool] | None = None
