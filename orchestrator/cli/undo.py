"""`undo` and `rewind`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from orchestrator.cli import flags
from orchestrator.cli.text import one_line, remark, say
from orchestrator.core.errors import InputError
from orchestrator.core.wording import STAYS_UNDONE, count, some

if TYPE_CHECKING:
    from orchestrator.operations.undo import TakenBack


def undo(
    name: flags.RunName = None,
    batch: Annotated[int | None, Option("--batch", metavar="N", help="The batch to take back.")] = None,
    items: flags.Items = None,
    force: flags.Force = False,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Take back one batch or some items, and keep the rest.

    Give --batch, --item or both. To take back a whole run, use `orchestrator rewind --to 0`.
    """
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.options import Options
    from orchestrator.operations.undo import undo_batch, undo_items

    terminal, options = Terminal(), Options(runs_dir, force=force)
    if items:
        taken = terminal.run(undo_items(name, items, batch, options, terminal))
        summary = f"Took back {', '.join(items)}: {_amount(taken)}."
        _report(taken, "\n".join([summary, *taken_lines(taken, items), STAYS_UNDONE]))
        return
    if batch is None:
        raise InputError("Say what to take back: --batch N, or --item with an id, a path, a folder or a glob.")
    taken = terminal.run(undo_batch(name, batch, options, terminal))
    done = f"Took back batch {batch}: {_amount(taken)}.\n{STAYS_UNDONE}"
    _report(taken, done if taken.items else f"Batch {batch} had been taken back already.")


def rewind(
    to: Annotated[int, Option("--to", metavar="N", min=0, help="The last batch to keep. 0 takes back the whole run.")],
    name: flags.RunName = None,
    force: flags.Force = False,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Take back everything after a given batch.

    The items of the later batches become pending, so `orchestrator resume` does them again.
    """
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.options import Options
    from orchestrator.operations.undo import rewind_run

    terminal = Terminal()
    taken = terminal.run(rewind_run(name, to, Options(runs_dir, force=force), terminal))
    _report(
        taken, f"Took back {count(taken.batches, 'batch')}: {_amount(taken)}. `orchestrator resume` goes on from there."
    )


def taken_lines(taken: "TakenBack", typed: Sequence[str] = ()) -> Iterator[str]:
    """Names the items that were taken back, unless they are exactly the names that the user typed."""
    if list(taken.named) != list(typed):
        yield f"  {one_line(some(list(taken.named)))}"
    if taken.others:
        yield f"  and what goes together with that: {one_line(some(list(taken.others)))}"


def _amount(taken: "TakenBack") -> str:
    items = count(taken.items, "item")
    return f"{items}, {count(taken.files, 'file')}" if taken.files else items


def _report(taken: "TakenBack", summary: str) -> None:
    say(summary)
    if taken.problem:
        remark(taken.problem, "red")
        raise Exit(1)
