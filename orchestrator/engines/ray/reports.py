"""How the outcome of a piece of work gets from a Ray node to the coordinator."""

import asyncio
import socket
from collections.abc import Awaitable, Sequence
from importlib.metadata import version
from typing import Generic, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from orchestrator.core.errors import InputError, OrchestratorError, Paused
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.ledger.database import disk_trouble
from orchestrator.models.provider import Fault, FaultKind

T = TypeVar("T")


@frozen
class NodeReport(Generic[T]):
    """An error that is meant for the user comes back as a value, or Ray would wrap it in a traceback."""

    result: T | Fault | OrchestratorError
    notices: Sequence[str] = ()


class Lost(Paused):
    """Ray has given up on a piece of work."""

    @property
    def gist(self) -> str:
        return str(self).partition("\n")[0]


async def reported(work: Awaitable[T]) -> NodeReport[T]:
    """Runs on a node. An error that would stop the run is given the node's name."""
    node = f"On Ray node {socket.gethostname()}:"
    try:
        return NodeReport(await work)
    except Fault as fault:
        if fault.kind is FaultKind.FATAL:
            fault.args = (f"{node} {fault}",)
        return NodeReport(fault)
    except OrchestratorError as error:
        return NodeReport(type(error)(f"{node} {error}"))
    except OSError as error:
        return NodeReport(Paused(f"{node} {disk_trouble(error)}"))


async def result_of(task: "ray.ObjectRef[NodeReport[T]]", notice: Notify) -> T:
    """Runs on the coordinator. It waits for the task, and returns its value or raises its error."""
    try:
        report = await task
    except asyncio.CancelledError:
        ray.cancel(task)
        raise
    except RayError as error:
        lines = str(error).strip().splitlines() or [type(error).__name__]
        causes = [line for line in lines if "Error: " in line]
        gist = lines[-1] if isinstance(error, RayTaskError) else (causes or lines[:1])[-1]
        raise Lost(
            f"Ray could not carry out a task: {gist.strip()[:400]}\nSee that the cluster is up and that every node has "
            "this package installed, then resume. `resume --engine local` goes on without it."
        ) from error
    for text in report.notices:
        notice(text)
    if isinstance(report.result, Fault | OrchestratorError):
        raise report.result
    return report.result


def own_version() -> str:
    return version("chunk-orchestrator")


def require_version(wanted: str) -> None:
    if (found := own_version()) != wanted:
        raise InputError(f"chunk-orchestrator is {found} there and {wanted} here. Install the same on every node.")
