"""Words that messages in every layer share: counts, lists of names and the names of workers."""

MOST_NAMED = 10
STAYS_UNDONE = "Undone items stay undone. If you do want them done again, run `orchestrator resume --retry`."


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}{'es' if noun.endswith('ch') else 's'}"


def worker_name(worker: str) -> str:
    """The ledger says `agent` where people are told `sub-agent`."""
    return "sub-agent" if worker == "agent" else worker


def by_worker(worker: str) -> str:
    return f"by the {worker_name(worker)}"


def some(names: list[str], most: int = MOST_NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def first_lines(lines: list[str], most: int = MOST_NAMED) -> list[str]:
    """If there are too many, a last line says how many are left out."""
    return [*lines[:most], f"and {len(lines) - most:,} more"] if len(lines) > most else lines


def some_lines(lines: list[str]) -> str:
    """Puts each on an indented line of its own. The text is meant to follow a colon."""
    return "".join(f"\n  {line}" for line in first_lines(lines))
