"""A caller's own conversation, frozen so that any number of batches can start from it."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from orchestrator.api.arguments import AnyPath, checked_options
from orchestrator.api.background import blocking
from orchestrator.api.conversation import as_checkpoint, next_reply
from orchestrator.api.map import Map, MapItems
from orchestrator.api.map_run import MapRun, T
from orchestrator.api.messages import read_messages
from orchestrator.api.watcher import CallbackWatcher, OnEvent
from orchestrator.core.errors import InputError, newer_format
from orchestrator.core.keys import redact
from orchestrator.operations.options import Options
from orchestrator.workspace.files import replacing

FORMAT, FORMAT_VERSION = "orchestrator checkpoint", 2
# A conversation that is all text is still saved in this one, so that older versions can load it.
TEXT_VERSION = 1


class Checkpoint:
    """A conversation that never changes. Its messages are as the Anthropic or the OpenAI SDK takes or gives them."""

    __slots__ = ("_messages", "_prefix", "_system")

    def __init__(self, messages: Iterable[object] = (), *, system: str = "") -> None:
        self._system, self._messages = read_messages(messages, system)
        self._prefix = as_checkpoint(self._system, self._messages)

    @property
    def system(self) -> str:
        return self._system

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy, without the system text, in the form of Anthropic's Messages. For text, that is OpenAI's too."""
        return [message.to_data() for message in self._messages]

    def add(self, text: str, *, role: Literal["user", "assistant"] = "user") -> Self:
        """A new checkpoint with one more message."""
        return type(self)([*self.messages, {"role": role, "content": text}], system=self.system)

    async def map_async(
        self,
        task: str,
        items: MapItems,
        schema: type[T] | Mapping[str, Any],
        *,
        model: str | None = None,
        batch_size: int | None = None,
        concurrency: int | None = None,
        runs_dir: AnyPath = "runs",
        limit: int | None = None,
        budget_usd: float | None = None,
        budget_tokens: int | None = None,
        fresh: bool = False,
        use_cache: bool = True,
        on_event: OnEvent | None = None,
    ) -> MapRun[T]:
        """Gets an answer for each item, which fits a JSON Schema or a Pydantic class. Every batch starts from here.

        The same call again goes on with the same run, unless `fresh`.
        """
        options = Options(
            runs_dir=Path(runs_dir),
            model=model,
            limit=limit,
            budget_usd=budget_usd,
            budget_tokens=budget_tokens,
            fresh=fresh,
            use_cache=use_cache,
            yes=True,
            conversation=self._prefix,
        )
        job = Map(task, items, schema, batch_size, concurrency)
        return await job.run(checked_options(options), CallbackWatcher(on_event))

    async def reply_async(self, *, model: str | None = None, max_tokens: int = 16_000) -> str:
        """The model's next message. `max_tokens` includes its thinking."""
        return await next_reply(self._prefix, model, max_tokens)

    map = blocking(map_async)
    reply = blocking(reply_async)

    def save(self, path: AnyPath) -> None:
        """Writes the conversation as JSON, without any API key that it holds."""
        version = TEXT_VERSION if all(message.is_text for message in self._messages) else FORMAT_VERSION
        data = {"format": FORMAT, "version": version, "system": self.system, "messages": self.messages}
        try:
            with replacing(Path(path).resolve(), private=True) as stream:
                stream.write(redact(json.dumps(data, indent=2)) + "\n")
        except OSError as error:
            raise InputError(f"{path}: cannot save the checkpoint: {error.strerror}. Name another file.") from None

    @classmethod
    def load(cls, path: AnyPath) -> Self:
        fix = "Give a file that Checkpoint.save wrote."
        try:
            data = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path}: cannot read the checkpoint: {error.strerror}. {fix}") from None
        except (ValueError, RecursionError):
            data = None
        version = data.get("version") if isinstance(data, dict) and data.get("format") == FORMAT else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise newer_format(path, "checkpoint", version, FORMAT_VERSION)
        if version not in (TEXT_VERSION, FORMAT_VERSION) or not isinstance(data.get("messages"), list):
            raise InputError(f"{path} is not a checkpoint, or is damaged. {fix}")
        try:
            return cls(data["messages"], system=data.get("system"))
        except InputError as error:
            raise InputError(f"{path} is damaged: {error}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Checkpoint) and self._prefix == other._prefix

    def __hash__(self) -> int:
        return hash(self._prefix.hash)

    def __repr__(self) -> str:
        return f"<Checkpoint {self._prefix.hash[:12]}, messages: {len(self._prefix.turns)}>"
