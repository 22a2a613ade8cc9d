"""What each provider's prompt cache takes, and how long it keeps it."""

import re

from orchestrator.core.frozen import frozen

# What both providers charge for a cache write of the default lifetime, relative to input.
WRITE_SURCHARGE = 1.25
FIRST_GPT_WITH_MARKS = (5, 6)
USUAL_CLAUDE_MINIMUM = 512
CLAUDE_MINIMUMS = {
    "haiku-4-5": 4096,
    "opus-4-5": 4096,
    "opus-4-6": 4096,
    "opus-4-7": 2048,
    "opus-4-8": 1024,
    "sonnet-4-6": 1024,
    "sonnet-5": 1024,
}


@frozen
class Lifetime:
    seconds: float
    """The time runs from the start of the last request that used the entry."""
    write_price: float
    """The price of a cache write, relative to that of input."""


@frozen
class CacheRules:
    fewest_tokens: int
    usual: Lifetime
    long: Lifetime | None = None


def anthropic_rules(model_id: str) -> CacheRules:
    family = re.sub(r"^.*claude-|[-@]\d{8}.*$|-v\d.*$", "", model_id)
    fewest = CLAUDE_MINIMUMS.get(family, USUAL_CLAUDE_MINIMUM)
    return CacheRules(fewest, Lifetime(300, WRITE_SURCHARGE), Lifetime(3600, 2))


def openai_rules(model_id: str) -> CacheRules:
    if takes_cache_marks(model_id):
        return CacheRules(1024, Lifetime(1800, WRITE_SURCHARGE), Lifetime(12 * 3600, 2.5))
    return CacheRules(1024, Lifetime(300, 1))


def takes_cache_marks(model_id: str) -> bool:
    """Earlier OpenAI models cache by themselves and refuse the marks."""
    version = re.search(r"gpt-(\d+)(?:\.(\d+))?", model_id)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= FIRST_GPT_WITH_MARKS
