"""What a model's tokens cost. Prices come from the recipe or from the table bundled with genai-prices."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from orchestrator.core.frozen import frozen
from orchestrator.models.lifetimes import WRITE_SURCHARGE, Lifetime
from orchestrator.models.provider import Usage
from orchestrator.models.vendors import VENDORS, vendor_of
from orchestrator.recipe.schema import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

MILLION = 1_000_000
BATCH_SHARE = 0.5


@frozen
class PriceTier:
    """US dollars per million tokens, for every token of a request whose prompt is longer than `above`."""

    input: float
    cache_read: float
    cache_write: float
    output: float
    above: int = -1

    def times(self, share: float) -> "PriceTier":
        return PriceTier(
            self.input * share, self.cache_read * share, self.cache_write * share, self.output * share, self.above
        )


@frozen
class Pricing:
    tiers: tuple[PriceTier, ...]
    """The rates for the shortest prompts come first."""

    def cost(self, usage: Usage) -> float:
        """Returns the cost of one request. A sum of requests would land in the wrong tier."""
        rates = self._reached(usage.prompt)[-1]
        cached = usage.cache_read * rates.cache_read + usage.cache_write * rates.cache_write
        listed = (usage.input * rates.input + cached + usage.output * rates.output) / MILLION
        return max(listed * usage.markup, usage.usd)

    def worst_case(self, prompt_tokens: int, output_tokens: int) -> float:
        """Returns the most that a request of at most this size can cost."""
        return max(
            (prompt_tokens * max(it.input, it.cache_read, it.cache_write) + output_tokens * it.output) / MILLION
            for it in self._reached(prompt_tokens)
        )

    def writing_for(self, lifetime: Lifetime) -> "Pricing":
        """Prices requests that ask for a longer lifetime. The listed write price is that of the default one."""

        def write(rates: PriceTier) -> float:
            return max(rates.input, rates.cache_write / WRITE_SURCHARGE) * lifetime.write_price

        return Pricing(tuple(replace(rates, cache_write=write(rates)) for rates in self.tiers))

    def in_batches(self) -> "Pricing":
        """Both batch APIs halve every rate. genai-prices does not know that."""
        return self.times(BATCH_SHARE)

    def times(self, share: float) -> "Pricing":
        return Pricing(tuple(rates.times(share) for rates in self.tiers))

    def _reached(self, prompt_tokens: int) -> list[PriceTier]:
        return [rates for rates in self.tiers if prompt_tokens > rates.above]


FREE = Pricing((PriceTier(0, 0, 0, 0),))


def price_of(name: str, overrides: Mapping[str, Price]) -> Pricing | None:
    """Returns None if the price is unknown, which is never the same as free."""
    vendor = vendor_of(name)
    if (price := overrides.get(name)) is None:
        return FREE if _is_own_machine(name) else _listed_price(name)
    # A rate that the recipe leaves out is taken on the high side.
    read = price.input if price.cache_read is None else price.cache_read
    usual_write = price.input * (WRITE_SURCHARGE if vendor and vendor.protocol != "chat" else 1)
    write = usual_write if price.cache_write is None else price.cache_write
    return Pricing((PriceTier(price.input, read, write, price.output),))


def _is_own_machine(name: str) -> bool:
    """Ollama's name for a model that it runs in its own cloud ends in `cloud`."""
    prefix = name.partition("/")[0]
    return prefix == "local" or (prefix == "ollama" and not name.endswith("cloud"))


def window_of(name: str) -> int | None:
    listing = _listing(name)
    return listing.context_window if listing else None


@cache
def _listing(name: str) -> "ModelInfo | None":
    prefix, _, model_id = name.partition("/")
    if prefix not in VENDORS or (price_list := VENDORS[prefix].price_list) is None:
        return None
    from genai_prices import Usage as Counts
    from genai_prices import calc_price

    try:
        return calc_price(Counts(input_tokens=1), model_id, provider_id=price_list).model
    except LookupError:
        return None


@cache
def _listed_price(name: str) -> Pricing | None:
    """Reads the rates out once, since `calc_price` is too slow to call for every request."""
    if (listing := _listing(name)) is None:
        return None
    from genai_prices.types import TieredPrices

    listed = listing.get_prices(datetime.now(UTC))
    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    read, write = listed.cache_read_mtok or listed.input_mtok, listed.cache_write_mtok or listed.input_mtok
    steps: list[dict[int, float]] = [
        {-1: float(price.base)} | {tier.start: float(tier.price) for tier in price.tiers}
        if isinstance(price, TieredPrices)
        else {-1: float(price)}
        for price in (listed.input_mtok, read, write, listed.output_mtok)
    ]

    def rates(above: int) -> PriceTier:
        fresh, cache_read, cache_write, output = (it[max(start for start in it if start <= above)] for it in steps)
        return PriceTier(fresh, cache_read, cache_write, output, above)

    return Pricing(tuple(map(rates, sorted({start for step in steps for start in step}))))
