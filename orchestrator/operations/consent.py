"""The two things that a user agrees to: the recipe's shell commands, and the plan."""

from orchestrator.core.errors import InputError
from orchestrator.ledger.records import Setup
from orchestrator.operations.options import Commands, Options, Watcher
from orchestrator.recipe.schema import Command, Recipe


def commands_of(recipe: Recipe, *, dry: bool) -> dict[str, str]:
    """The shell commands that a run would use, by their keys."""
    commands: dict[str, Command | None] = {"check": recipe.check}
    if not dry:
        commands |= {"verify": recipe.verify, "verify_at_end": recipe.verify_at_end}
    listing = {"items.command": recipe.items.command} if recipe.items.command else {}
    return listing | {key: command.run for key, command in commands.items() if command}


def has_checks(recipe: Recipe) -> bool:
    return bool(recipe.check or recipe.verify or recipe.verify_at_end)


def plan_needs_consent(recipe: Recipe, setup: Setup, options: Options) -> bool:
    spends_nothing = bool(recipe.script) and not recipe.instructions and recipe.strategy in ("auto", "script")
    return not (setup.agreed_plan or options.mode == "plan" or (options.mode == "dry" and spends_nothing))


def agree_to_commands(recipe: Recipe, setup: Setup, options: Options, watcher: Watcher) -> list[str]:
    """Gives all the commands that are now agreed. Stops here, before anything is spent, if there is no one to ask."""
    commands = commands_of(recipe, dry=options.mode != "run")
    new = {key: command for key, command in commands.items() if command not in setup.agreed_commands}
    if new:
        watcher.emit(Commands(new, recipe.params))
    if not (options.yes or watcher.can_ask) and (new or plan_needs_consent(recipe, setup, options)):
        raise InputError(
            f"This needs your go-ahead{' for the commands above' * bool(new)}, and there is no terminal to ask on. "
            "Pass --yes to give it."
        )
    if new and not options.yes and not watcher.confirm("Allow these commands? They run with your own rights."):
        raise InputError("The commands were not allowed, so nothing was run.")
    return [*setup.agreed_commands, *new.values()]
