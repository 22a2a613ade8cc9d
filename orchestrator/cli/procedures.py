"""The `procedures` command."""

import json
from dataclasses import asdict
from enum import StrEnum
from typing import Annotated

from typer import Argument

from orchestrator.cli import flags
from orchestrator.cli.text import console, indented, remark, say, say_json, styled, warn
from orchestrator.core.errors import InputError
from orchestrator.core.wording import count
from orchestrator.planning.procedures import Library, Procedure


class ProcedureAction(StrEnum):
    LIST = "list"
    SHOW = "show"
    REMOVE = "remove"


def procedures(
    action: Annotated[
        ProcedureAction, Argument(metavar="ACTION", help="list (the default), show or remove.")
    ] = ProcedureAction.LIST,
    name: Annotated[str | None, Argument(metavar="NAME", help="A procedure's name, for show and remove.")] = None,
    as_json: flags.Json = False,
    runs_dir: flags.RunsDir = flags.RUNS,
) -> None:
    """List, show or remove the plans saved from earlier runs.

    A procedure is the plan of a run that ended with no failure. A later run can use it instead of paying for a new
    plan.
    """
    library = Library()
    if action is ProcedureAction.LIST:
        _list_procedures(library.all(warn), as_json)
    elif name is None:
        raise InputError(f"Name the procedure: orchestrator procedures {action} NAME")
    elif action is ProcedureAction.REMOVE:
        library.remove(name)
        say(f"Removed {name}.")
    elif as_json:
        say_json(asdict(library.load(name)))
    else:
        say(_described(library.load(name)))


def _list_procedures(found: list[Procedure], as_json: bool) -> None:
    if as_json:
        say_json([asdict(each) for each in found])
        return
    out = console()
    for each in found:
        about = styled(f"  {each.strategy}  {' '.join(each.task.split())[:80]}", "not bold")
        out.print(styled(each.name, "bold").append(about))
    if not found:
        remark("No procedures yet. A run that ends with no failure leaves one.")


def _described(procedure: Procedure) -> str:
    sections = {
        "Task": procedure.task,
        "Facts": "\n".join(procedure.facts),
        "Script": procedure.script,
        "Instructions": procedure.instructions,
        "Reference files": "\n".join(procedure.context),
        "Examples": "\n".join(json.dumps(example, ensure_ascii=False) for example in procedure.examples),
        "Lessons": "\n".join(procedure.lessons),
        "Decisions": "\n".join(f"{key} = {text}" for key, text in procedure.decisions.items()),
    }
    title = f"{procedure.name}: {procedure.strategy}, from run {procedure.run} of {count(procedure.items, 'item')}"
    return "\n".join([title, *(f"{heading}:\n{indented(text)}" for heading, text in sections.items() if text)])
