"""Reads each row's id from the column that `items.id` names, and refuses an id that occurs twice."""

import sqlite3

from orchestrator.core.errors import InputError
from orchestrator.recipe.problems import choices
from orchestrator.sources.columns import find_column
from orchestrator.sources.tables.rows_file import Row

_OR_REMOVE = "or remove items.id to have the rows numbered"


class RowIds:
    """The ids seen so far are kept in a temporary database, so that memory does not grow with the file."""

    def __init__(self, wanted: str, name: str) -> None:
        self._wanted, self._name = wanted, name
        self._seen = sqlite3.connect("")
        self._seen.execute("CREATE TABLE ids (id BLOB PRIMARY KEY, line) WITHOUT ROWID")

    def close(self) -> None:
        self._seen.close()

    def take(self, row: Row) -> str:
        place, column = f"{self._name}:{row.line}", find_column(self._wanted, row.values)
        if column is None:
            raise InputError(f"{place}: no column '{self._wanted}' for items.id. {choices(self._wanted, row.values)}")
        value = row.values[column]
        text = "" if value is None or isinstance(value, list | dict) else str(value).strip()
        if not text:
            raise InputError(f"{place}: the id column '{column}' is empty or not one value. Fill it in, {_OR_REMOVE}.")
        key = text.encode(errors="surrogatepass")
        if not self._seen.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (key, row.line)).rowcount:
            (line,) = self._seen.execute("SELECT line FROM ids WHERE id = ?", (key,)).fetchone()
            raise InputError(f"{place}: the id '{text}' is also on line {line}. Make it unique, {_OR_REMOVE}.")
        return text
