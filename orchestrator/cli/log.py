"""The `log` command: the turns that were dropped from the context, as the ledger keeps them."""

import json
from collections.abc import Iterable, Iterator
from typing import Annotated

from rich.text import Text
from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.text import console, remark, styled
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.requests import Exchange
from orchestrator.ledger.runs import Runs
from orchestrator.models.conversation import Turn
from orchestrator.operations.naming import items_named
from orchestrator.views.origins import origin_lines
from orchestrator.views.wording import dollars, in_step


def log(
    name: flags.RunName = None,
    batch: Annotated[int | None, Option("--batch", metavar="N", help="Only requests about this batch's items.")] = None,
    items: flags.Items = None,
    planner: Annotated[bool, Option("--planner", help="Only the requests that made the plan.")] = False,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Show what the models were asked and what they answered."""
    with Ledger(Runs(runs_dir).find(name)) as ledger, ledger.database.snapshot():
        numbers = None
        if batch is not None:
            numbers = [outcome.item.number for outcome in ledger.batches.outcomes(ledger.batches.get(batch).number)]
        out, shown = console(), False
        if items:
            named = items_named(ledger, items)
            numbers = sorted(named.items if numbers is None else named.items.intersection(numbers))
            if len(items) == 1 and numbers and named.one_by_one:
                for origin in origin_lines(ledger, ledger.items.get(numbers[-1])):
                    out.print(styled(origin))
        for line in log_lines(ledger, ledger.requests.exchanges(role="planner" if planner else None, items=numbers)):
            out.print(line)
            shown = True
    if not shown:
        remark("No such request was made: a script or the cache did the work.")


def log_lines(ledger: Ledger, exchanges: Iterable[Exchange]) -> Iterator[Text]:
    shown: set[str] = set()
    for exchange in exchanges:
        if exchange.checkpoint not in shown:
            shown.add(exchange.checkpoint)
            checkpoint = ledger.requests.checkpoint(exchange.checkpoint)
            yield styled(f"== Checkpoint {exchange.checkpoint[:12]}", "bold cyan")
            yield styled(checkpoint.system)
            for turn in checkpoint.turns:
                yield from _turn(turn)
        step = None if exchange.step is None else ledger.steps[exchange.step].step_name
        yield styled(f"== {in_step(f'Request {exchange.number}', step)}: {_about(exchange)}", "bold cyan")
        yield from _turn(exchange.sent)
        if exchange.reply:
            yield from _turn(exchange.reply.turn)
        if not exchange.reply or exchange.reply.stop in ("cut_off", "refusal"):
            ending = exchange.reply.stop.replace("_", " ") if exchange.reply else exchange.fault or "no reply"
            yield styled(f"-- {ending}", "red")


def _about(exchange: Exchange) -> str:
    text = f"{exchange.role}, {exchange.model}, from checkpoint {exchange.checkpoint[:12]}"
    if usage := exchange.usage:
        text += (
            f", {usage.prompt:,} tokens in ({usage.cache_read:,} cached), {usage.output:,} out, {dollars(exchange.usd)}"
        )
    return text


def _turn(turn: Turn) -> Iterator[Text]:
    for result in turn.results:
        yield styled("-- tool", "bold")
        yield styled(result.text.rstrip("\n"), "dim")
    for picture in turn.pictures:
        size = f" {picture.width}x{picture.height}" if picture.width else ""
        yield styled(f"-- picture {picture.digest[:12]}, {picture.media_type}{size}", "bold")
        if picture.caption:
            yield styled(picture.caption)
    if turn.text:
        yield styled(f"-- {turn.role}", "bold")
        yield styled(turn.text)
    for call in turn.calls:
        yield styled(f"-- calls {call.name} {json.dumps(call.arguments, ensure_ascii=False)}", "bold")
