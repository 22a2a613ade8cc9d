"""Ollama's own endpoints. It drops the oldest messages of a prompt that is too long, and says nothing."""

import re

from orchestrator.models.connection import Connection
from orchestrator.models.conversation import Json
from orchestrator.models.protocols.chat import texts_of
from orchestrator.models.protocols.common import count
from orchestrator.models.provider import Abilities

ASK_SECONDS = 10.0
# This is what it has on a small machine, and so what is safe to assume.
USUAL_WINDOW = 4096
UNKNOWN = Abilities(window=USUAL_WINDOW, slots=1, cuts_prompts=True)


class OllamaApi:
    def __init__(self, connection: Connection, root: str, model_id: str, timeout: float) -> None:
        self._connection, self._root, self._model_id, self._timeout = connection, root, model_id, timeout

    async def abilities(self) -> Abilities | None:
        """Returns None if the server is something else."""
        if await self._loaded() is None:
            return None
        shown = await self._post("/api/show", {"model": self._model_id}, ASK_SECONDS)
        capabilities = shown.get("capabilities")
        tools, thinks = (not isinstance(capabilities, list) or each in capabilities for each in ("tools", "thinking"))
        sees = "vision" in capabilities if isinstance(capabilities, list) else None
        if shown.get("remote_host"):
            return Abilities(tools=tools, thinks=thinks, sees=sees)
        # The window is chosen when the model is loaded. A request with no prompt does that, with the default options.
        await self._post("/api/generate", {"model": self._model_id}, self._timeout)
        names = (self._model_id.lower(), f"{self._model_id.lower()}:latest")
        own = [each for each in await self._loaded() or () if str(each.get("name")).lower() in names]
        in_modelfile = re.search(r"^num_ctx\s+(\d+)", str(shown.get("parameters")), re.MULTILINE)
        window = count(own[0], "context_length") if own else 0
        window = window or (int(in_modelfile[1]) if in_modelfile else USUAL_WINDOW)
        return Abilities(tools=tools, window=window, slots=1, thinks=thinks, cuts_prompts=True, sees=sees)

    async def would_drop_messages(self, request: Json) -> bool:
        """Asks for the prompt that it would make of a request, which takes no work of the model."""
        asked = request | {"_debug_render_only": True, "max_tokens": 1}
        found = (await self._post("/v1/chat/completions", asked, self._timeout)).get("_debug_info")
        rendered = found.get("rendered_template") if isinstance(found, dict) else None
        first = next((text for each in request["messages"] if each["role"] != "system" for text in texts_of(each)), "")
        return isinstance(rendered, str) and "".join(first.split()) not in "".join(rendered.split())

    async def _loaded(self) -> list[Json] | None:
        listed = await self._connection.get(f"{self._root}/api/ps", ASK_SECONDS)
        if not (isinstance(listed, dict) and "models" in listed):
            return None
        return [each for each in listed["models"] or () if isinstance(each, dict)]

    async def _post(self, path: str, request: Json, timeout: float) -> Json:
        _, body = await self._connection.call(self._root + path, request, timeout)
        return body if isinstance(body, dict) else {}
