"""The promise, the bound and the sample in words, for the plan, `status`, the report and the MCP server."""

import math
import shlex
from collections.abc import Iterator
from typing import TypeGuard

from orchestrator.core.markup import as_json
from orchestrator.ledger.agreement import Agreement, Sampled
from orchestrator.ledger.samples import Difference
from orchestrator.views.wording import count, shortened

MOST_DIFFERENCES = 5
VERDICTS = {"passed": "The script is certified.", "failed": "That earns no certificate.", "open": "It is unfinished."}


def has_evidence(agreement: Agreement | None) -> TypeGuard[Agreement]:
    """Without a sample or an uncertified row, the sub-agent has done it all and there is nothing to say."""
    return bool(agreement and (agreement.samples or agreement.uncertified))


def promise_text(agreement: Agreement) -> str:
    promised = f"({agreement.promised * 100:g}% promised)"
    if agreement.bound == 1 and not any(sample.state == "passed" for sample in agreement.samples):
        return f"no script has earned a certificate, so none stands in for the sub-agent {promised}"
    # Rounded down, so that it never claims more than was shown.
    bound = math.floor(agreement.bound * 10_000 + 1e-9) / 100
    whose = "the sub-agent's answer or your own script's" if agreement.own_script else "the sub-agent's answer"
    return f"at least {bound:g}% of all rows have {whose}, with {agreement.confidence:.0%} confidence {promised}"


def sample_text(sample: Sampled) -> str:
    return (
        f"Random sample: {sample.size:,} of the script's {count(sample.population, 'result')}. "
        f"{sample.model} disagrees on {sample.disagreed:,}. {VERDICTS[sample.state]}"
    )


def difference_text(difference: Difference) -> str:
    agent = "no usable answer" if difference.agent is None else shortened(as_json(difference.agent), 120)
    script = shortened(as_json(difference.script), 120)
    return f"{shortened(difference.item, 80)}: {shortened(difference.given, 120)}  script: {script}  sub-agent: {agent}"


def uncertified_text(agreement: Agreement) -> str:
    return (
        f"A script did {count(agreement.uncertified, 'row')} without a certificate, and the bound counts them as "
        "wrong. `orchestrator resume --retry` does them again."
    )


def evidence_lines(agreement: Agreement) -> Iterator[str]:
    """Every sample, and the disagreements of the last one that had any."""
    disputed = next((sample for sample in reversed(agreement.samples) if sample.differences), None)
    for sample in agreement.samples:
        yield sample_text(sample)
        if sample is disputed:
            yield from (f"  {difference_text(each)}" for each in sample.differences[:MOST_DIFFERENCES])
    if disputed and disputed.recipe:
        yield (
            "If it is the sub-agent that errs, read the script and make it your own, which needs no sample: "
            f"orchestrator run {shlex.quote(disputed.recipe)}"
        )
    if agreement.uncertified:
        yield uncertified_text(agreement)
