"""Names files in a message, however many there are."""

MOST_NAMED = 10


def some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def some_lines(lines: list[str]) -> str:
    """Puts each on an indented line of its own. The text is meant to follow a colon."""
    more = [f"and {len(lines) - MOST_NAMED:,} more"] if len(lines) > MOST_NAMED else []
    return "".join(f"\n  {line}" for line in (*lines[:MOST_NAMED], *more))
