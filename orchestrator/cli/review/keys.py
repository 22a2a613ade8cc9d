"""The keys of a review: asks for one, and works out which items it is about."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from orchestrator.cli.review.screen import Screen
from orchestrator.core.changes import Outcome
from orchestrator.core.errors import InputError, OrchestratorError
from orchestrator.core.frozen import frozen
from orchestrator.ledger.ledger import StepLedger
from orchestrator.operations.naming import outcomes_named

Action = Literal["keep", "undo", "redo", "others", "set", "all", "skip", "back", "print", "whole", "quit"]
KEYS: dict[str, Action] = {
    "y": "keep",
    "n": "undo",
    "r": "redo",
    "o": "others",
    "s": "set",
    "a": "all",
    "j": "skip",
    "k": "back",
    "p": "print",
    "w": "whole",
    "q": "quit",
    "u": "undo",
    "b": "back",
    "yes": "keep",
    "no": "undo",
}
# Spaces and commas separate names, except for the commas in a glob's braces.
NAME = re.compile(r"(?:\{[^{}\s]*\}|[^\s,])+")
ABOUT_ITEMS = ("keep", "undo", "redo", "set")


@frozen
class Choice:
    action: Action
    outcomes: Sequence[Outcome] = ()
    """The items that the action applies to."""
    by_name: bool = False
    comment: str = ""
    pin: bool = False
    patterns: str = ""
    """For `others`: the numbers of the offer's patterns, as typed."""


def action_of(word: str) -> Action | None:
    """Accepts a key such as `y`, or the action's name such as `keep`."""
    return KEYS.get(word.lower()) or next((action for action in KEYS.values() if action == word.lower()), None)


async def choose(
    screen: Screen, question: str, step: StepLedger, outcomes: Sequence[Outcome], keys: Mapping[str, str]
) -> Choice:
    """`keys` has the help for each key that is on offer; one that also takes items has an entry such as `n ITEM`."""
    if not any(outcome.result is not None for outcome in outcomes):
        keys = {key: meaning for key, meaning in keys.items() if key[0] != "s"}
    letters = list(dict.fromkeys(key[0] for key in keys))
    in_place = [outcome for outcome in outcomes if outcome.undone_after is None]
    while (reply := await screen.choose(f"{question} [{','.join(letters)},?]")) is not None:
        word, _, names = reply.partition(" ")
        action = action_of(word)
        letter = next((key for key in letters if KEYS[key] == action), None)
        if action is None or letter is None or (names and keys.keys().isdisjoint((f"{letter} ITEM", f"{letter} N"))):
            show_help(screen, keys, reply)
        elif action == "others":
            return Choice(action, patterns=names)
        elif action not in ABOUT_ITEMS or (action == "keep" and not names):
            return Choice(action, in_place)
        elif not (chosen := _chosen(screen, step, in_place, names.strip())):
            _stop_piped_answers(screen, action, reply)
        elif action == "set" and len(chosen) > 1:
            screen.say("A value is set for one item at a time. Type s and its [id].", "red")
            _stop_piped_answers(screen, action, reply)
        elif action != "redo":
            return Choice(action, chosen, bool(names))
        elif comment := await screen.ask("What should be different? (empty cancels)"):
            pin = await screen.agrees("Pin the comment for the rest of the run?")
            return Choice(action, chosen, bool(names), comment, pin)
    return Choice("quit")


def _stop_piped_answers(screen: Screen, action: Action, reply: str) -> None:
    """The answers to the questions that are now not asked would be read as keys, and an `n` would undo the batch."""
    if action in ("redo", "set") and not screen.is_typed:
        raise OrchestratorError(f"The review stops at {reply!r}, since the next lines are its answers and not keys.")


def show_help(screen: Screen, keys: Mapping[str, str], reply: str) -> None:
    if reply.lower() not in ("?", "h", "help"):
        screen.say(f"{reply!r} does nothing here. These do:", "red")
    for key, meaning in {**keys, "Enter": "show the next page"}.items():
        screen.say(f"  {key:7} {meaning}")
    if any(key.endswith("ITEM") for key in keys):
        screen.say("ITEM is an [id], a path, a folder or a glob, or several of them.")


def _chosen(screen: Screen, step: StepLedger, outcomes: Sequence[Outcome], names: str) -> Sequence[Outcome]:
    """Returns the named items, or all if no name is given. If there are none, it tells the user why."""
    try:
        chosen = _named(step, outcomes, names) if names else outcomes
    except InputError as error:
        screen.say(str(error), "red")
        return []
    if not chosen:
        what = names or "all are taken back"
        screen.say(f"No such item is in place here: {what}. Give an [id], a path, a folder or a glob.", "red")
    return chosen


def _named(step: StepLedger, outcomes: Sequence[Outcome], names: str) -> list[Outcome]:
    """Returns nothing unless every name is known. The whole text is tried first, since a path may hold spaces."""
    for wanted in ([names], NAME.findall(names)):
        found = [outcomes_named(step, outcomes, name) for name in wanted]
        if all(found):
            return list({each.item.number: each for group in found for each in group}.values())
    return []
