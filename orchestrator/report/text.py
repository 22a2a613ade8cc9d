"""Text for the page. What users and models wrote stays text, and no secret gets through."""

import json

from orchestrator.core.keys import without_keys
from orchestrator.views.wording import visible

LONGEST_TEXT = 20_000


def shown(text: str) -> str:
    return visible(without_keys(text))


def clipped(text: str, most: int = LONGEST_TEXT) -> str:
    """Cuts the middle out of a long text. API keys must be gone already, since half of one is not recognised."""
    if len(text) > most:
        end = most // 4
        text = f"{text[:end]} … {len(text) - 2 * end:,} characters left out … {text[-end:]}"
    return visible(text)


def script_json(value: object) -> str:
    """JSON that cannot end, or open a comment in, the script element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
