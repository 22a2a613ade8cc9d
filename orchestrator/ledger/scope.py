"""How the steps of a run share one ledger.

The numbers of items, plans and samples have the step's index in their high bits, so a step is one range of each table.
"""

import sys

from orchestrator.core.frozen import frozen

STEP_BITS = 32


def step_of(number: int) -> int:
    return number >> STEP_BITS


def within_step(number: int) -> int:
    return number % (1 << STEP_BITS)


@frozen
class Scope:
    """The rows that a store sees."""

    step: int | None = None
    """None for the whole run, and for a run's only step."""

    @property
    def base(self) -> int:
        """The step's first number is the one after this."""
        return (self.step or 0) << STEP_BITS

    @property
    def last(self) -> int:
        return sys.maxsize if self.step is None else self.base + (1 << STEP_BITS) - 1

    def holds(self, column: str) -> str:
        """An SQL condition. A `+` before the column keeps SQLite from choosing that column's index."""
        return "1" if self.step is None else f"{column} BETWEEN {self.base} AND {self.last}"

    def file_name(self, name: str) -> str:
        """For a file of the step in the run's folder."""
        return f"step{self.step + 1}-{name}" if self.step else name


WHOLE_RUN = Scope()
