"""Some items laid out for a verdict, and the keys that give one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from rich.text import Text

from orchestrator.cli.diff import change_lines, row_line
from orchestrator.cli.review.occurrences import occurrence_lines
from orchestrator.cli.review.screen import Screen
from orchestrator.cli.text import Prose, one_line, safe, styled
from orchestrator.core.changes import Outcome
from orchestrator.core.errors import InputError, OrchestratorError
from orchestrator.core.wording import count
from orchestrator.diff.patterns import Location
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
# Spaces and commas part names, but not the commas in a glob's braces.
NAME = re.compile(r"(?:\{[^{}\s]*\}|[^\s,])+")
MOST_GIVEN = 20
ABOUT_ITEMS = ("keep", "undo", "redo", "set")


@dataclass(frozen=True, slots=True)
class Choice:
    action: Action
    outcomes: Sequence[Outcome] = ()
    """Those that it is about."""
    by_name: bool = False
    comment: str = ""
    pin: bool = False
    patterns: str = ""
    """For `others`: the numbers of the offer's patterns, as typed."""


def sheet_lines(
    title: str, details: str, outcomes: Sequence[Outcome], flag: str | None = None, *, only: Sequence[Location] = ()
) -> Iterator[Text]:
    """`only` narrows the diffs to these occurrences, where they are lines of a file."""
    yield Text()
    yield Text.assemble((f" {one_line(title)} ", "bold reverse"), (f" {one_line(details)}", "dim"))
    if flag:
        yield styled(f"Flagged: {' '.join(flag.split())}", "yellow")
    locations = defaultdict[int, list[Location]](list)
    for location in only:
        locations[location.item].append(location)
    for outcome in outcomes:
        yield from _item_lines(outcome, locations[outcome.item.number])


def _item_lines(outcome: Outcome, only: Sequence[Location]) -> Iterator[Text]:
    name = one_line(outcome.item.name)
    title = Text.assemble((f"[{one_line(outcome.item.id)}] ", "bold magenta"), (name, "bold"))
    if outcome.state == "unchanged":
        title.append("  no change", "dim")
    if outcome.tries > 1:
        title.append(f"  {outcome.tries} tries", "yellow")
    if outcome.undone_after is not None:
        yield title.append("  taken back", "red")
        return
    yield title.append("  kept", "green") if outcome.approved else title
    # The indented lines of a comment that has spread only explain it to the model.
    said = "\n".join(line for line in outcome.comment.split("\n") if not line.startswith(" "))
    yield from _aside("redone for", said, "yellow")
    yield from _given_lines(outcome)
    if only and all(location.hunk for location in only):
        yield from occurrence_lines(outcome, only)
    else:
        yield from change_lines(outcome.item, outcome.changes, outcome.result, name_item=False)
    yield from _aside("check", outcome.check_output, "dim")


def _given_lines(outcome: Outcome) -> Iterator[Text]:
    """What the work has to be judged against, beyond what a diff shows."""
    item, rows = outcome.item, outcome.item.rows or []
    yield from (Prose(f"finding: {one_line(str(each))}", "cyan") for each in item.findings[:MOST_GIVEN])
    yield from map(row_line, rows[:MOST_GIVEN])
    if (total := len(item.findings) + len(rows)) > MOST_GIVEN:
        yield Text(f" and {total - MOST_GIVEN:,} more, of {total:,}", "dim")
    if item.missing:
        yield Text(f"It lacks {count(item.missing, 'row')} that an earlier step did not finish.", "yellow")
    if item.text and item.text not in item.name:
        yield from (Prose(f" {line}") for line in safe(item.text).split("\n"))
    if item.row and item.rows is None and outcome.result is None:
        yield row_line(item.row)


def _aside(label: str, text: str, style: str) -> Iterator[Text]:
    for line in safe(text).split("\n") if text else ():
        yield Prose(f"{label}: {line}", style)


def action_of(word: str) -> Action | None:
    """A key, or its action's name in full."""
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
    """If there is none, it says why."""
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
    """Empty unless every name is known. The whole text is tried first, since a path may hold spaces."""
    for wanted in ([names], NAME.findall(names)):
        found = [outcomes_named(step, outcomes, name) for name in wanted]
        if all(found):
            return list({each.item.number: each for group in found for each in group}.values())
    return []
