"""Keeps a run under its caps: the worst case of each request is set aside before it is sent."""

import asyncio
import math
import sys

from orchestrator.core.errors import Paused
from orchestrator.core.frozen import frozen
from orchestrator.ledger.requests import Charge, RequestStore
from orchestrator.models.prices import Pricing

# An answer with less room than this is not worth paying the prompt for.
LEAST_OUTPUT = 256
# With less than this share of a cap left, ever smaller batches would spend it mostly on the checkpoint.
WORTH_SPLITTING = 0.15


class OverBudget(Paused):
    """The next request could pass the budget."""


class RequestTooExpensive(OverBudget):
    """This request could pass the budget, but much of that is left, and a smaller one may fit."""


@frozen
class Allowance:
    """What is set aside for one request, and the longest answer that this pays for."""

    charge: Charge
    max_output: int


class Budget:
    def __init__(self, usd: float | None, tokens: int | None, requests: RequestStore) -> None:
        self.usd, self.tokens, self._requests = usd, tokens, requests
        self._in_flight = 0
        self._unrecorded = Charge()
        self._settled = asyncio.Event()

    async def reserve(self, pricing: Pricing | None, prompt: int, max_output: int, least: int = 0) -> Allowance:
        """Sets the worst case aside, with a shorter answer if the budget cannot pay for `max_output` tokens.

        The caller calls `recorded` when the ledger has the charge, and `release` when the bill is in.
        """
        output = self._affordable(pricing, prompt, max_output)
        # Requests in flight usually cost far less than was set aside for them.
        while output < max_output and self._in_flight:
            await self._settled.wait()
            output = self._affordable(pricing, prompt, max_output)
        if output < min(max_output, max(least, LEAST_OUTPUT)):
            raise self.exhausted()
        self._in_flight += 1
        charge = worst_case(pricing, prompt, output)
        self._unrecorded = self._unrecorded + charge
        return Allowance(charge, output)

    def recorded(self, charge: Charge) -> None:
        tokens = self._unrecorded.tokens - charge.tokens
        # Rounding must not build up over a million requests.
        self._unrecorded = Charge(tokens, self._unrecorded.usd - charge.usd if tokens else 0.0)

    def release(self) -> None:
        self._in_flight -= 1
        self._settled.set()
        self._settled.clear()

    def left(self) -> Charge:
        spent = self._requests.totals().at_most + self._unrecorded
        tokens = sys.maxsize if self.tokens is None else self.tokens - spent.tokens
        return Charge(tokens, math.inf if self.usd is None else self.usd - spent.usd)

    def _affordable(self, pricing: Pricing | None, prompt: int, max_output: int) -> int:
        if self.usd is None and self.tokens is None:
            return max_output
        left = self.left()
        output = min(max_output, left.tokens - prompt)
        while output > 0 and worst_case(pricing, prompt, output).usd > left.usd:
            output = output * 9 // 10
        return output

    def exhausted(self) -> OverBudget:
        totals = self._requests.totals()
        spent, limits = totals.at_most, []
        if self.usd is not None:
            limits.append(f"${spent.usd:.4f} of ${self.usd:g} is spent; raise it with `resume --budget-usd`.")
        if self.tokens is not None:
            limits.append(
                f"{spent.tokens:,} of {self.tokens:,} tokens are spent; raise it with `resume --budget-tokens`."
            )
        if totals.unconfirmed_tokens:
            limits.append(f"That counts {totals.unconfirmed_tokens:,} tokens for requests whose bill never came.")
        used = ((spent.usd, self.usd), (spent.tokens, self.tokens))
        much_left = all(cap is None or amount < cap * (1 - WORTH_SPLITTING) for amount, cap in used)
        return (RequestTooExpensive if much_left else OverBudget)(
            f"The next request could pass the budget. {' '.join(limits)}"
        )


def worst_case(pricing: Pricing | None, prompt: int, output: int) -> Charge:
    return Charge(prompt + output, pricing.worst_case(prompt, output) if pricing else 0.0)
