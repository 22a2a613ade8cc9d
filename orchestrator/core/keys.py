"""Keeps the model keys out of child processes and out of everything that is stored or shown.

What is only shown goes through `redact`. What is stored to be used again goes through `mask`, and comes back through
`unmask` as it was.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

KEY_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "COMPATIBLE_API_KEY",
    "HF_TOKEN",
)
# A project's own commands may need these, so they are kept from a command only in a run whose model uses them.
OTHER_KEY_VARIABLES = (
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "GEMINI_API_KEY",
    "OLLAMA_API_KEY",
    "OPENROUTER_API_KEY",
)
HEADER_VARIABLES = tuple(
    f"{prefix}_CUSTOM_HEADERS"
    for prefix in ("ANTHROPIC", "OPENAI", "AZURE_OPENAI", "COMPATIBLE", "GEMINI", "OLLAMA", "OPENROUTER")
)
SECRET_HEADER = re.compile("auth|key|token|secret|password|cookie", re.IGNORECASE)
SECRET_VARIABLE = re.compile(
    r"(?<!GIT_CONFIG_)(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|(?<![A-Z])PAT)S?(?![A-Z])", re.IGNORECASE
)
ALL_VARIABLES = KEY_VARIABLES + OTHER_KEY_VARIABLES + HEADER_VARIABLES
# Local servers are given placeholders such as "none" or "lm-studio". Hiding those would garble ordinary text.
SHORTEST_KEY = 8
PLACEHOLDER = re.compile(r"[a-z._-]{,12}|[A-Z._-]{,12}|sk-no-key-required")
# A report may be made in a shell where the run's keys are not set, so keys are also recognised by their form.
LOOKS_LIKE_A_KEY = re.compile(
    r"sk-ant-[a-z]+\d\d-[\w-]{20,}|sk-(?:proj|svcacct|admin)-[\w-]{60,}|sk-[A-Za-z0-9]{48,}|hf_[A-Za-z]{34,}"
)
REDACTED = "[key]"
MASK = re.compile(rf"\[key:({'|'.join(ALL_VARIABLES)}):[0-9a-f]{{6}}\]")
# Set inside a git hook, these would point a child's git at another repository or index.
GIT_LOCATION = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX|COMMON_DIR|OBJECT_DIRECTORY|NAMESPACE)")
_READ = ContextVar[dict[str, str] | None]("keys", default=None)


def headers_in(variable: str) -> dict[str, str]:
    """Reads one `Name: value` from each line, as the SDKs do. A line with no colon is all value."""
    lines = (line.partition(":") for line in os.environ.get(variable, "").splitlines() if line.strip())
    return {name.strip() if colon else "": (value if colon else name).strip() for name, colon, value in lines}


def _keys(variables: Collection[str] = ALL_VARIABLES) -> dict[str, str]:
    """Returns each key and its variable. The longest comes first, since one key may hold another."""
    found = {
        key: name for name in variables if name in os.environ for key in _keys_in(name) if len(key) >= SHORTEST_KEY
    }
    return {key: found[key] for key in sorted(found, key=len, reverse=True) if not PLACEHOLDER.fullmatch(key)}


def _keys_in(variable: str) -> list[str]:
    if variable not in HEADER_VARIABLES:
        return [os.environ[variable].strip()]
    return [value.rpartition(" ")[2] for name, value in headers_in(variable).items() if SECRET_HEADER.search(name)]


def any_holds_a_key(texts: Iterable[str]) -> bool:
    """Takes no text from `texts` if no key is set."""
    keys = _keys()
    return bool(keys) and any(key in text for text in texts for key in keys)


@contextmanager
def keys_read_once() -> Iterator[None]:
    """Wraps many calls of `redact`, which would otherwise spend most of their time reading the environment."""
    token = _READ.set(_keys())
    try:
        yield
    finally:
        _READ.reset(token)


def redact(text: str) -> str:
    if len(text) < SHORTEST_KEY:
        return text
    for key in _keys() if (read := _READ.get()) is None else read:
        text = text.replace(key, REDACTED)
    return text


def without_keys(text: str) -> str:
    """Like `redact`, but also hides whatever looks like a key. This is for text that users share, such as a report.

    Call it before the text is cut or split, since half a key would no longer be found.
    """
    return LOOKS_LIKE_A_KEY.sub(REDACTED, redact(text))


def mask(text: str) -> str:
    """Each key becomes its variable's name, and enough of a hash to tell whether that variable has changed."""
    for key, name in _keys().items():
        if key in text:
            text = text.replace(key, f"[key:{name}:{_short_hash(key)}]")
    return text


def unmask(text: str) -> str:
    """A mask stays if its key is no longer set, so that a run can still be looked at and undone."""
    if "[key:" not in text:
        return text
    keys = {_short_hash(key): key for key in _keys()}
    return MASK.sub(lambda found: keys.get(found[0][-7:-1], found[0]), text)


def missing_key(text: str) -> str | None:
    """Says why unmasked text cannot be run, in words that follow its name. Returns None if it can."""
    if found := MASK.search(text):
        return f"holds the value that {found[1]} had then, and keys are never stored. Set it to that value again"
    return None


def was_redacted(original: str, stored: str) -> bool:
    """Says whether a ledger of format 1 has spoiled this text. It stored keys, and placeholders too, as `[key]`."""
    values = (os.environ.get(name, "").strip() for name in KEY_VARIABLES)
    return any(value and value in original and value not in stored for value in values) and REDACTED in stored


def _short_hash(key: str) -> str:
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:6]


def child_environment(in_use: Collection[str] = ()) -> dict[str, str]:
    """Returns the user's environment, less the keys under whatever name they are held. `in_use` names more of them."""
    keys = _keys(variables := {*KEY_VARIABLES, *in_use})
    return {
        name: value
        for name, value in os.environ.items()
        if name not in variables and not GIT_LOCATION.fullmatch(name)
        # PATH stays even if a folder's name happens to hold a key, since no command is found without it.
        if name == "PATH" or not any(key in value for key in keys)
    }


def worker_environment(in_use: Collection[str], passed_on: Collection[str]) -> dict[str, str]:
    """Returns the environment of the recipe's `command`, which may call a model of its own.

    A variable that looks like a key is left out unless `passed_on` names it.
    """
    rest = child_environment({*ALL_VARIABLES, *in_use})
    passed = {name: os.environ[name] for name in passed_on if name in os.environ}
    return {name: value for name, value in rest.items() if not SECRET_VARIABLE.search(name)} | passed


def holds_secrets(file_name: str) -> bool:
    """Says whether a file is one that tools and scripts must not read."""
    name = file_name.lower()
    return name in (".env", ".envrc", ".netrc", ".npmrc", ".pypirc") or name.startswith(".env.")


def is_secret(path: str) -> bool:
    """Says whether a path leads to such a file, or through a folder of such a name."""
    return any(map(holds_secrets, path.split("/")))
