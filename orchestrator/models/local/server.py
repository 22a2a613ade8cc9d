"""One llama.cpp server, as its parent sees it."""

import os
import secrets
import signal
from dataclasses import field, replace
from pathlib import Path
from typing import Self

from orchestrator.core.frozen import frozen
from orchestrator.models.llama_cpp.api import read_props
from orchestrator.models.local.child import ModuleProcess
from orchestrator.models.local.header import trained_window
from orchestrator.models.provider import Abilities

# Memory for the whole window is taken at the start: gigabytes, for all that a recent model could attend to.
USUAL_WINDOW = 16_384
ANSWER_ROOM = 4096
# By default an idle thread spins so long that a check running beside the model halves its speed, or worse.
BRIEF_SPIN = {"GOMP_SPINCOUNT": "300"}


class NotStarted(Exception):
    """The message says how the process ended."""

    def __init__(self, ending: str, code: int | None) -> None:
        super().__init__(ending)
        self._code = code

    def machine_fix(self) -> str | None:
        """Says what to do if the machine is at fault, and not the model."""
        if "libgomp" in str(self) and "ImportError" in str(self):
            return "It needs the OpenMP library: install libgomp1 (Debian, Ubuntu) or libgomp (Fedora)"
        if "ImportError" in str(self):
            return "Reinstall it with: pip install --force-reinstall xllamacpp"
        if self._code == -signal.SIGILL:
            return "This processor lacks instructions that it uses: serve the model another way, as compatible/ID"
        return None


@frozen
class LlamaServer:
    process: ModuleProcess
    url: str
    abilities: Abilities
    key: str = field(repr=False)
    model: Path

    @classmethod
    async def start(
        cls, model: Path, context_tokens: int | None = None, states: Path | None = None, slots: int = 1
    ) -> Self:
        """Returns once the model is loaded. Raises `Damaged` or `NotStarted`.

        `states` is the folder that slots are saved to. One slot is the rule, since one request fills the cores.
        """
        window = min(trained_window(model), context_tokens + ANSWER_ROOM if context_tokens else USUAL_WINDOW)
        key = secrets.token_urlsafe(32)
        request = {"model": str(model), "window": window, "key": key, "states": states and str(states), "slots": slots}
        tuned_by_user = {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
        process = ModuleProcess("orchestrator.models.local.serve", request, {} if tuned_by_user else BRIEF_SPIN)
        try:
            ready = await process.receive()
            if ready is None:
                raise NotStarted(await process.ending(), await process.child.wait(0))
        except BaseException:
            await process.stop()
            raise
        abilities = replace(read_props(ready["props"]) or Abilities(), thinks=False, sees=False)
        return cls(process, ready["url"], abilities, key, model)

    async def stop(self) -> None:
        await self.process.stop()
