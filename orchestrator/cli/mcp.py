"""`mcp`: serves the tools to a coding agent."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from orchestrator.cli import flags
from orchestrator.core.errors import InputError

DEFAULT_BUDGET_USD = 5.0


def mcp(
    root: Annotated[
        Path | None, Option("--root", metavar="DIR", help="The folder that runs work in. Default: the current one.")
    ] = None,
    budget_usd: Annotated[
        float | None,
        Option(
            "--budget-usd",
            metavar="USD",
            min=0,
            callback=flags.finite_dollars,
            help="The most that all runs together may cost. Default: 5, unless --budget-tokens is given.",
        ),
    ] = None,
    budget_tokens: Annotated[
        int | None,
        Option(
            "--budget-tokens", metavar="N", min=0, help="The same limit in tokens, for a model with no known price."
        ),
    ] = None,
    allow_commands: Annotated[
        bool,
        Option(
            "--allow-commands",
            help="Let the agent's recipes run shell commands with your rights.",
            rich_help_panel=flags.PERMISSIONS,
        ),
    ] = False,
    no_sandbox: flags.NoSandbox = False,
    model: flags.Model = None,
    planner_model: flags.PlannerModel = None,
    runs_dir: Annotated[
        Path | None,
        Option("--runs-dir", metavar="DIR", help="The folder in which runs are kept. Default: runs, under --root."),
    ] = None,
) -> None:
    """Let a coding agent start and inspect runs, over MCP.

    The agent starts this command itself, and talks to it on standard input and output.
    """
    if find_spec("mcp") is None or find_spec("mcp.server.mcpserver") is None:
        raise InputError(
            "`orchestrator mcp` needs version 2 of the MCP SDK. In orchestrator's clone, run: pip install '.[mcp]'"
        )
    # Some agents start their servers in / or the home folder, whatever project is open.
    if root is None and Path.cwd() in (Path("/"), Path.home().resolve()):
        raise InputError(f"The workspace would be all of {Path.cwd()}. Name the project's folder with --root.")

    from orchestrator.ledger.runs import Runs
    from orchestrator.mcp.rules import ServerRules
    from orchestrator.mcp.server import serve
    from orchestrator.models.catalog import choose_models
    from orchestrator.operations.start import workspace_root
    from orchestrator.recipe.schema import Models

    if model or planner_model:
        choose_models(Models(), model, planner_model)  # A misspelt name is refused now, while the user is looking.
    root = workspace_root(root or Path())
    serve(
        ServerRules(
            root=root,
            runs_dir=Runs(runs_dir or root / "runs").folder,
            budget_usd=DEFAULT_BUDGET_USD if budget_usd is None and budget_tokens is None else budget_usd,
            budget_tokens=budget_tokens,
            allow_commands=allow_commands,
            sandboxed=not no_sandbox,
            model=model,
            planner_model=planner_model,
        )
    )
