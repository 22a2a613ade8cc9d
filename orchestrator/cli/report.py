"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.text import remark
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs


def report(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file to write.")],
    name: flags.RunName = None,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Write a run's summary, failures and diffs as one HTML file."""
    from orchestrator.report.page import write_report

    with Ledger(Runs(runs_dir).find(name)) as ledger:
        write_report(ledger, output)
    remark(f"Wrote the report of run {ledger.name} to {output}.")
