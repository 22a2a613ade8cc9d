"""Runs repetitive LLM jobs in batches from one saved checkpoint. The modules below this one are private."""

from typing import TYPE_CHECKING

__all__ = [
    "Batch",
    "Checkpoint",
    "Conflict",
    "Event",
    "InputError",
    "MapRun",
    "OrchestratorError",
    "Paused",
    "Result",
    "Run",
    "Status",
    "open_run",
    "run",
    "run_async",
]

if TYPE_CHECKING:
    from orchestrator.api.checkpoint import Checkpoint
    from orchestrator.api.map_run import MapRun
    from orchestrator.api.records import Batch, Event, Result
    from orchestrator.api.runs import Run, open_run
    from orchestrator.api.start import run, run_async
    from orchestrator.core.errors import Conflict, InputError, OrchestratorError, Paused
    from orchestrator.ledger.status import Status
else:
    # Every command imports this package, and most have no use for the engine.
    _MODULES = {
        "api.checkpoint": ("Checkpoint",),
        "api.map_run": ("MapRun",),
        "api.records": ("Batch", "Event", "Result"),
        "api.runs": ("Run", "open_run"),
        "api.start": ("run", "run_async"),
        "core.errors": ("Conflict", "InputError", "OrchestratorError", "Paused"),
        "ledger.status": ("Status",),
    }

    def __getattr__(name):
        from importlib import import_module

        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return list(__all__)
