"""llama.cpp's own endpoints. Each call gives None, or nothing, if the server cannot do it."""

import re
from itertools import takewhile
from typing import Any

from orchestrator.models.connection import Connection
from orchestrator.models.conversation import Json
from orchestrator.models.llama_cpp.states import STATE, SavedState
from orchestrator.models.protocols.common import count
from orchestrator.models.provider import Abilities

PROPS_SECONDS, PROBE_SECONDS = 5.0, 10.0
FINGERPRINT = {"prompt": "Seven rivers and", "n_predict": 1, "n_probs": 8, "temperature": 0, "cache_prompt": False}


def read_props(props: object) -> Abilities | None:
    """Returns what llama.cpp's `/props` says, or None if this is something else."""
    if not isinstance(props, dict) or "default_generation_settings" not in props:
        return None
    template = str(props.get("chat_template") or "")
    capabilities = props.get("chat_template_caps")
    if isinstance(capabilities, dict) and "supports_tools" in capabilities:
        tools = bool(capabilities["supports_tools"])
    else:
        tools = not template or "tools" in template or "chat_template_tool_use" in props
    modalities = props.get("modalities")
    return Abilities(
        tools=tools,
        window=count(props["default_generation_settings"], "n_ctx") or None,
        slots=count(props, "total_slots") or None,
        thinks=not template or re.search("think|reasoning", template) is not None,
        sees=bool(modalities.get("vision")) if isinstance(modalities, dict) else None,
    )


class LlamaApi:
    def __init__(self, connection: Connection, root: str, timeout: float) -> None:
        self._connection, self.root, self._timeout = connection, root, timeout

    async def abilities(self) -> Abilities | None:
        """Returns None if the server is something else."""
        return read_props(await self._connection.get(f"{self.root}/props", PROPS_SECONDS))

    async def saves_slots(self) -> bool:
        """Without a slot save path the server answers 501 before it looks at the action, and no slot is touched."""
        status, _ = await self._connection.call(f"{self.root}/slots/0?action=none", {}, PROBE_SECONDS)
        return status == 400

    async def fingerprint(self, slot: int) -> object:
        """Tells models apart by what they predict: other weights may be served under the same name and path."""
        props = await self._connection.get(f"{self.root}/props", PROBE_SECONDS)
        reply = await self._post("/completion", FINGERPRINT | {"id_slot": slot})
        try:
            likely = reply["completion_probabilities"][0]["top_logprobs"]
            odds = [(each["id"], round(each["logprob"], 1)) for each in likely]
            return [props.get("model_path"), props.get("build_info"), odds]
        except (LookupError, TypeError, AttributeError):
            return None

    async def shared_tokens(self, one: Json, other: Json) -> list[int]:
        """Returns the tokens that two chat requests begin with, once the server's template has been applied."""
        pairs = zip(await self._tokens(one), await self._tokens(other), strict=False)
        return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]

    async def read(self, slot: int, tokens: list[int]) -> int | None:
        """Leaves exactly these tokens in the slot. Gives how many of them were not there already."""
        request = {"prompt": tokens, "n_predict": 0, "id_slot": slot, "cache_prompt": True}
        reply = await self._post("/completion", request)
        return count(reply.get("timings"), "prompt_n") if reply else None

    async def save(self, slot: int, name: str) -> SavedState | None:
        reply = await self._post(f"/slots/{slot}?action=save", {"filename": name + STATE})
        return SavedState(count(reply, "n_saved"), count(reply, "n_written")) if reply else None

    async def restore(self, slot: int, name: str, saved: SavedState) -> bool:
        reply = await self._post(f"/slots/{slot}?action=restore", {"filename": name + STATE})
        if (count(reply, "n_restored"), count(reply, "n_read")) == (saved.tokens, saved.size):
            return True
        await self.erase(slot)
        return False

    async def status(self, slot: int) -> Json | None:
        listed = await self._connection.get(f"{self.root}/slots", self._timeout)
        slots = listed if isinstance(listed, list) else []
        return next((each for each in slots if isinstance(each, dict) and each.get("id") == slot), None)

    async def erase(self, slot: int) -> None:
        await self._post(f"/slots/{slot}?action=erase", {})

    async def _tokens(self, request: Json) -> list[int]:
        if not (prompt := (await self._post("/apply-template", request)).get("prompt")):
            return []
        tokens = (await self._post("/tokenize", {"content": prompt, "add_special": True})).get("tokens")
        return tokens if isinstance(tokens, list) else []

    async def _post(self, path: str, request: Json) -> dict[str, Any]:
        status, body = await self._connection.call(self.root + path, request, self._timeout)
        return body if status == 200 and isinstance(body, dict) else {}
