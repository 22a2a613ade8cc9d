"""Column names, matched as people mean them."""

import unicodedata
from collections.abc import Collection, Container


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column with this name, or else the first that differs only in case or spacing."""
    if name in columns:
        return name
    wanted = folded(name)
    return next((column for column in columns if folded(column) == wanted), None)


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
