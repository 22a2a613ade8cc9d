"""Joins the texts that an item's parts have become into one target, in a way that suits its ending."""

import json
from collections.abc import Sequence

from orchestrator.recipe.paths import suffix
from orchestrator.workers.agent.parts.asking import PartFailed
from orchestrator.workers.agent.parts.breaks import PROSE
from orchestrator.workers.agent.parts.joining import DIGITS

NO_JSON = (
    "it was done in parts, and their texts do not make one JSON value; use `output` with a schema, whose fields are "
    "merged, or ask for a JSON list"
)


def is_json(target: str) -> bool:
    return suffix(target) == ".json"


def join_texts(texts: Sequence[str], target: str) -> str:
    texts, ending = [text.strip("\n") for text in texts], suffix(target)
    if is_json(target):
        return join_json(texts, "\n") + "\n"
    if ending in (".csv", ".tsv"):
        texts = _with_one_header(texts)
    return ("\n\n" if ending in PROSE else "\n").join(texts) + "\n"


def join_json(texts: Sequence[str], gap: str) -> str:
    """Each text is a list, or else they are the pieces of one value. They stay text, so that no number is rounded."""
    if len(written := [text.strip() for text in texts if text.strip()]) < 2 or _is_value(gap.join(texts)):
        return gap.join(texts)
    if not all(text.startswith("[") and _is_value(text) for text in written):
        raise PartFailed(NO_JSON)
    return "[" + ",".join(entries for text in written if (entries := text[1:-1].rstrip())) + "\n]"


def _is_value(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _with_one_header(texts: Sequence[str]) -> list[str]:
    """A first line with digits may be a record, which can well occur again."""
    header = texts[0].partition("\n")[0]
    if DIGITS.search(header):
        return list(texts)
    later = (f"{text}\n".removeprefix(f"{header}\n").removesuffix("\n") for text in texts[1:])
    return [texts[0], *filter(None, later)]
