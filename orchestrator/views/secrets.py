"""Takes keys and secret files out of what is passed around, such as a report or a pull request's description."""

from dataclasses import replace
from typing import Any

from orchestrator.core.changes import Content, Outcome
from orchestrator.core.item import Item
from orchestrator.core.keys import is_secret, without_keys
from orchestrator.core.text import text_of
from orchestrator.ledger.items import ItemStatus

WITHHELD = "(This kind of file holds secrets, so its text is not shown.)\n"
NOT_QUOTED = "(What was said is not shown, since it may quote a file that holds secrets.)"


def without_secrets(outcome: Outcome) -> Outcome:
    """Returns the outcome without keys or the text of secret files. Its files become UTF-8 with plain line ends."""

    def side(path: str, content: Content | None) -> Content | None:
        if content is None:
            return None
        text = WITHHELD if path in secret else without_keys(text_of(content))
        data = text.encode(errors="backslashreplace")
        # Most files are readable as they are, and a large one should not be held twice.
        return Content(content.data if data == content.data else data, content.mode)

    names = [[name for name in (change.path, change.renamed_from) if name] for change in outcome.changes]
    secret = {name for pair in names if any(map(is_secret, pair)) for name in pair}
    changes = (replace(c, before=side(c.path, c.before), after=side(c.path, c.after)) for c in outcome.changes)
    result = outcome.result and _data_without_keys(outcome.result)
    printed = outcome.check_output
    if printed.strip() and (secret or _has_secret_file(outcome.item)):
        printed = NOT_QUOTED
    item = item_without_keys(outcome.item)
    return replace(outcome, item=item, changes=tuple(changes), result=result, check_output=printed)


def status_without_secrets(status: ItemStatus) -> ItemStatus:
    error = status.error and (NOT_QUOTED if _has_secret_file(status.item) else without_keys(status.error))
    return replace(status, item=item_without_keys(status.item), error=error)


def _has_secret_file(item: Item) -> bool:
    return any(is_secret(path) for path in (item.path, item.target) if path)


def item_without_keys(item: Item) -> Item:
    path, text, row, rows, values = _data_without_keys([item.path, item.text, item.row, item.rows, item.values])
    return replace(item, path=path, text=text, row=row, rows=rows, values=values)


def _data_without_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {without_keys(key): _data_without_keys(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_data_without_keys(each) for each in value]
    return without_keys(value) if isinstance(value, str) else value
