"""The errors that users see. Each message names the cause and the fix."""

# The package is not on PyPI, so `pip install --upgrade` with its name would not work.
UPGRADE = "Upgrade orchestrator: run `git pull` and then `pip install .` in its clone."


class OrchestratorError(Exception):
    """An error that is not a bug, so it is shown without a traceback."""

    exit_code = 1


class Conflict(OrchestratorError):
    """A change cannot be taken back without losing a later edit."""


class InputError(OrchestratorError):
    """Bad usage, recipe or input. Nothing was changed."""

    exit_code = 2


def newer_format(what: object, kind: str, version: int, newest_known: int) -> InputError:
    return InputError(
        f"{what} was written by a newer orchestrator ({kind} format {version}; this one reads up to {newest_known}). "
        f"{UPGRADE}"
    )


class Paused(OrchestratorError):
    """The run cannot go on until something outside it changes. Its items stay pending."""

    exit_code = 3


class Interrupted(OrchestratorError):
    """The user asked the run to stop."""

    exit_code = 130


class ItemError(Exception):
    """One item, or one attempt at it, went wrong. The message is for the user and for the next attempt."""


class Outdated(ItemError):
    """An item's file has changed since its findings were listed."""


class Misfit(ItemError):
    """A result does not fit the output's schema."""
