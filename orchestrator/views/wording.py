"""Numbers and text as every front end shows them. Quick to import."""

import re

from orchestrator.core.keys import redact

# Control characters, marks that hide in a line or reorder it, and bytes that were no text.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")


def visible(text: str) -> str:
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    """Puts the text on one line and cuts its middle. The end stays, since a command says last what went wrong."""
    # Keys are hidden first, since the cut could leave half of one.
    text = " ".join(redact(text).split())
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-(most // 2) :]}"


def dollars(usd: float | None, /, *, precise: bool = False) -> str:
    """`precise` is for one batch's cost, which a cheap model keeps below a hundredth of a cent."""
    if usd is None:
        return "price unknown"
    if precise and 0 < usd < 0.001:
        return f"${usd:.6f}"
    return f"${usd:,.2f}" if usd >= 1 or usd == 0 else f"${usd:.4f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def in_step(text: str, step: str | None) -> str:
    """The only step of a recipe without `steps` has no name."""
    return f"{text} (step {step})" if step else text
