"""The `commit` command."""

import os
import shlex
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from orchestrator.cli import flags
from orchestrator.cli.text import console, one_line, remark, say, styled, warn
from orchestrator.core.wording import count, some

if TYPE_CHECKING:
    from orchestrator.operations.commit.commit import Commit, Committed
    from orchestrator.operations.commit.plan import Choices
    from orchestrator.operations.commit.verify import Judgement

COMMITS_LISTED = 20
FILES = "Give a path, a folder or a glob. It can be repeated."


def commit(
    name: flags.RunName = None,
    squash: Annotated[bool, Option("--squash", help="Make one commit of all batches.")] = False,
    by: Annotated[
        Literal["folder", "owner"] | None,
        Option("--by", help="Make one commit per top folder, or per set of owners in CODEOWNERS."),
    ] = None,
    branch: Annotated[
        str | None,
        Option(
            "--branch",
            metavar="NAME",
            help="Commit on this branch, and leave HEAD, index and files alone. With --by, each slice gets NAME/SLICE.",
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option("--only", metavar="GLOB", help=f"Commit only these files and those that go with them. {FILES}"),
    ] = None,
    skip: Annotated[
        list[str] | None,
        Option("--skip", metavar="GLOB", help=f"Leave these files out, also from later commits. {FILES}"),
    ] = None,
    verify: Annotated[
        bool,
        Option(
            "--verify",
            help="Run the recipe's verify on each folder's or owner's changes alone, and commit only if all pass.",
        ),
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Agree to the commands that --verify runs.")] = False,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """Turn a run's changes into git commits.

    By default each batch becomes one commit. Changes that you made yourself stay uncommitted.
    """
    from orchestrator.cli.terminal import Terminal
    from orchestrator.operations.commit.commit import commit_run
    from orchestrator.operations.commit.plan import Choices
    from orchestrator.operations.options import Options
    from orchestrator.views.pull_request import descriptions

    terminal, choices = Terminal(), Choices(squash, branch, skip or (), only or (), by, verify)
    made = terminal.run(commit_run(name, choices, Options(runs_dir, yes=yes), terminal, descriptions))
    if not by:
        _list_commits(made.commits)
    _list_slices(made, choices)
    if made.commits:
        branches = count(len(made.commits), "branch") if choices.has_slice_branches else made.branch
        say(f"Made {count(len(made.commits), 'commit')} on {branches}: {count(made.files, 'file')}.")
    else:
        say(f"Run {made.run} has nothing left to commit{' of these files' if only else ''} on {made.branch}.")
    if verify and not made.slices:
        warn("So nothing was verified.")
    if made.later:
        remark(f"Left for a later commit: {count(len(made.later), 'file')}.")
    _warn(made)


def _list_commits(commits: list["Commit"]) -> None:
    out = console()
    for each in commits[:COMMITS_LISTED]:
        out.print(styled(f"{each.id[:10]} ", "yellow").append(styled(each.subject, "default")))
    if more := len(commits[COMMITS_LISTED:]):
        say(f"and {more:,} more")


def _list_slices(made: "Committed", choices: "Choices") -> None:
    from orchestrator.views.pull_request import size_of

    for each in made.slices:
        if choices.by:
            _list_commits(each.commits)
        branch = f" on {each.branch}" if choices.has_slice_branches else ""
        mixed = ". These files go together" if each.slice.is_mixed else ""
        size = size_of(each) if each.files else "all of it has been undone"
        say(one_line(f"  {each.slice.title}{branch}: {size}{mixed}{_judgement(each.judgement)}"))
        say(one_line(f"  Description: {os.path.relpath(each.description)}"))


def _judgement(judgement: "Judgement | None") -> str:
    if judgement is None:
        return ""
    if not judgement.passed:
        return ". Not verified: no command had a file to check"
    where = ", in a mirror" if judgement.in_a_mirror else ""
    if unjudged := judgement.cannot_judge:
        return f". It passes {', '.join(judgement.passed)} alone{where}, and {', '.join(unjudged)} cannot judge it"
    return f". It passes alone{where}"


def _warn(made: "Committed") -> None:
    for reason in dict.fromkeys(made.left_out.values()):
        paths = [path for path, why in made.left_out.items() if why == reason]
        warn(f"Left out ({reason}): {some(paths)}")
    if paths := made.still_skipped:
        way = f"`--only {shlex.quote(paths[0])}` commits it" if len(paths) == 1 else "`--only PATH` commits each"
        warn(f"Still left out, after an earlier --skip: {some(paths)}. {way}.")
    if made.missing:
        warn(f"Committed from the run's ledger, though the workspace lacks the change: {some(made.missing)}")
    if made.uncommitted:
        warn(
            f"The run's checks passed with uncommitted edits in place: {some(made.uncommitted)}. "
            f"The commits lack those edits, so {made.branch} may fail the same checks. Commit what they need."
        )
