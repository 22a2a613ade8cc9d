"""Text for the page. What users and models wrote stays text, and no key gets through."""

import json
import re

from orchestrator.core.keys import redact

# Control characters, marks that hide in a line or reorder it, and bytes that were no text.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
# A report is passed around, and may be made in a shell where the run's keys are not set.
LOOKS_LIKE_A_KEY = re.compile(
    r"sk-ant-[a-z]+\d\d-[\w-]{20,}|sk-(?:proj|svcacct|admin)-[\w-]{60,}|sk-[A-Za-z0-9]{48,}|hf_[A-Za-z]{34,}"
)


def without_keys(text: str) -> str:
    """To be called before text is cut or split: half a key would no longer be found."""
    return LOOKS_LIKE_A_KEY.sub("[key]", redact(text))


def visible(text: str) -> str:
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def shown(text: str) -> str:
    return visible(without_keys(text))


def script_json(value: object) -> str:
    """JSON that cannot end, or open a comment in, the script element that holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def dollars(usd: float, /) -> str:
    if usd == 0 or usd >= 0.1:
        return f"${usd:,.2f}"
    return f"${usd:.4f}" if usd >= 0.001 else f"${usd:.6f}"
