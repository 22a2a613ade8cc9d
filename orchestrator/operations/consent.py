"""The two things that a user agrees to: the recipe's shell commands, and the plan."""

from collections.abc import Sequence

from orchestrator.core.errors import InputError
from orchestrator.operations.options import Commands, Options, Watcher
from orchestrator.recipe.schema import Command, Recipe


def commands_of(recipe: Recipe, *, dry: bool) -> dict[str, str]:
    """The shell commands that a run would use, by their keys."""
    commands: dict[str, Command | None] = {"items.findings": recipe.items.findings, "command": recipe.command}
    commands |= {f"tools.{name}": command for name, command in recipe.tools.items()}
    commands["check"] = recipe.check
    if not dry:
        commands |= {"verify": recipe.verify, "verify_at_end": recipe.verify_at_end}
    listing = {"items.command": recipe.items.command} if recipe.items.command else {}
    return listing | {key: command.run for key, command in commands.items() if command}


def has_checks(recipe: Recipe) -> bool:
    return bool(recipe.check or recipe.verify or recipe.verify_at_end)


def needs_no_model(recipe: Recipe) -> bool:
    return recipe.own_strategy in ("script", "command")


def plan_needs_consent(recipe: Recipe, options: Options) -> bool:
    return not (options.mode == "plan" or (options.mode == "dry" and needs_no_model(recipe)))


def agree_to_commands(
    steps: Sequence[Recipe], unplanned: Sequence[Recipe], agreed: Sequence[str], options: Options, watcher: Watcher
) -> list[str]:
    """Gives all the commands that are now agreed. Stops here, before anything is spent, if there is no one to ask."""
    new = {
        f"{recipe.name}: {key}" if recipe.name else key: command
        for recipe in steps
        for key, command in commands_of(recipe, dry=options.mode != "run").items()
        if command not in agreed
    }
    if new:
        watcher.emit(Commands(new, steps[0].params))
    if not (options.yes or watcher.can_ask) and (new or any(plan_needs_consent(each, options) for each in unplanned)):
        subject = " for the commands above" if new else ""
        raise InputError(
            f"This needs your go-ahead{subject}, and there is no terminal to ask on. Pass --yes to give it."
        )
    if new and not options.yes and not watcher.confirm("Allow these commands? They run with your own rights."):
        raise InputError("The commands were not allowed, so nothing was run.")
    return [*agreed, *new.values()]
