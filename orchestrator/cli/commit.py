"""The `commit` command."""

from typing import Annotated

from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.text import console, say, styled, warn
from orchestrator.views.wording import count

COMMITS_LISTED = 20


def commit(
    name: flags.RunName = None,
    squash: Annotated[bool, Option("--squash", help="Make one commit of all batches.")] = False,
    branch: Annotated[
        str | None,
        Option("--branch", metavar="NAME", help="Commit on this branch, and leave HEAD, index and files alone."),
    ] = None,
    skip: Annotated[list[str] | None, Option("--skip", metavar="PATH", help="Leave this file out.")] = None,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Make one git commit per kept batch. Your own changes stay uncommitted."""
    from orchestrator.cli.terminal import Terminal
    from orchestrator.core.wording import some
    from orchestrator.operations.commit.commit import Choices, commit_run
    from orchestrator.operations.options import Options

    terminal = Terminal()
    made = terminal.run(commit_run(name, Choices(squash, branch, skip or ()), Options(runs_dir), terminal))
    out = console()
    for each in made.commits[:COMMITS_LISTED]:
        out.print(styled(f"{each.id[:10]} ", "yellow").append(styled(each.subject, "default")))
    if more := len(made.commits[COMMITS_LISTED:]):
        say(f"and {more:,} more")
    if made.commits:
        say(f"Made {count(len(made.commits), 'commit')} on {made.branch}: {count(made.files, 'file')}.")
    else:
        say(f"Run {made.run} has nothing left to commit on {made.branch}.")
    for reason in dict.fromkeys(made.left_out.values()):
        paths = [path for path, why in made.left_out.items() if why == reason]
        warn(f"Left out ({reason}): {some(paths)}")
    if made.missing:
        warn(f"Committed from the run's ledger, though the workspace lacks the change: {some(made.missing)}")
    if made.uncommitted:
        warn(
            f"The run's checks passed with uncommitted edits in place: {some(made.uncommitted)}. "
            f"The commits lack those edits, so {made.branch} may fail the same checks. Commit what they need."
        )
