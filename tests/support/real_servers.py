"""Plays what real servers do, by their docs, their source or their users' reports. Each wraps a `respond` function."""

import json
import threading
import time
from dataclasses import replace

from tests.support.server_records import Garbage, InReasoning, Miscounted, Slow, Thinks


def refused(message, status=400, **more):
    return Garbage({"error": {"message": message, **more}}, status)


def refusing(when, message, respond, status=400):
    return lambda seen: refused(message, status) if when(seen) else respond(seen)


def with_output_limit(most, respond, message="max_tokens: {asked} > {most}, which is the most for this model"):
    def answer(seen):
        return refused(message.format(asked=seen.max_output, most=most)) if seen.max_output > most else respond(seen)

    return answer


def vllm(window, respond):
    """It counts the room for the answer against the window."""

    def answer(seen):
        if seen.max_output > window:
            return refused(
                f"max_tokens={seen.max_output} cannot be greater than max_model_len=max_total_tokens={window}"
            )
        if seen.usage.prompt + seen.max_output > window:
            return refused(
                f"This model's maximum context length is {window} tokens. Please reduce the input or output."
            )
        return respond(seen)

    return answer


def lm_studio(
    window, respond, message="Trying to keep the first {prompt} tokens, but the model is loaded with {window}"
):
    def answer(seen):
        said = message.format(prompt=seen.usage.prompt, window=window)
        return Garbage({"error": said}, 400) if seen.usage.prompt > window else respond(seen)

    return answer


def thinking(tokens, respond, **how):
    return lambda seen: Thinks(respond(seen), tokens, **how)


def answering_in_reasoning(respond):
    return lambda seen: InReasoning(respond(seen)) if seen.schema else respond(seen)


def one_at_a_time(seconds, respond):
    turn = threading.Lock()

    def answer(seen):
        with turn:
            time.sleep(seconds)
        return respond(seen)

    return answer


def behind_a_firewall(seconds, idle, respond):
    """The answer takes `seconds`, and a connection that is silent for `idle` is dropped."""
    return lambda seen: Slow(respond(seen), seconds, idle)


def openrouter_error(status, cause):
    raw = json.dumps({"error": {"message": cause}})
    return refused("Provider returned error", status, code=status, metadata={"raw": raw, "provider_name": "Some"})


def skipping_early_optional_keys(respond):
    """Claude may never write an optional key that the schema lists before a required one."""

    def kept(value, schema):
        if isinstance(value, list):
            return [kept(entry, schema.get("items", {})) for entry in value]
        if not isinstance(value, dict):
            return value
        names, required = list(schema.get("properties", {})), schema.get("required", ())
        skipped = {name for name in names[: max(map(names.index, required), default=0)] if name not in required}
        return {k: kept(v, schema.get("properties", {}).get(k, {})) for k, v in value.items() if k not in skipped}

    return lambda seen: kept(respond(seen), seen.schema or {})


class Ollama:
    """It makes a message of each part, drops the oldest that do not fit, and then cuts the start off what is left."""

    BYTES_PER_TOKEN = 2

    def __init__(self, respond, window=4096):
        self._respond, self._window, self._is_loaded = respond, window, False
        self.shortened = []
        """The requests that it answered from less than their whole prompt."""
        self.routes = {
            "/api/ps": lambda _: {"models": [{"name": "small:latest", "context_length": window}] * self._is_loaded},
            "/api/show": lambda _: {"capabilities": ["completion", "tools"]},
            "/api/generate": self._load,
        }

    def _load(self, _):
        self._is_loaded = True
        return {"done": True, "done_reason": "load"}

    def __call__(self, seen):
        contents = [message["content"] for message in seen.body["messages"] if message["role"] != "system"]
        messages = [part for it in contents for part in ([it] if isinstance(it, str) else [p["text"] for p in it])]
        whole, most = "\n".join([seen.system, *messages]), self._window * self.BYTES_PER_TOKEN
        while len(messages) > 1 and len("\n".join([seen.system, *messages])) > most:
            del messages[0]
        read = "\n".join([seen.system, *messages])
        if seen.body.get("_debug_render_only"):
            return Garbage({"_debug_info": {"rendered_template": read}})
        if (read := read[-most:]) != whole:
            self.shortened.append(seen)
        return Miscounted(self._respond(replace(seen, text=read)), len(read) // self.BYTES_PER_TOKEN)
