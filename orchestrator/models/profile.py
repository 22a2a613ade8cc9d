"""What trying has shown about a model and its server. A run keeps it, so that nothing is found out twice."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, Literal

from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.models.provider import Features

NEAREST_EFFORT = {"none": "low", "minimal": "low", "xhigh": "high", "max": "high"}
# What the user is told when a server refuses one of these. The other options change neither answers nor cost.
CONSEQUENCES = {
    "tools": "refuses tools, so the model works without them",
    "schema": "refuses the answer's schema, so it gets a simpler one",
    "simple schema": "cannot enforce the answer's schema, so that goes in the prompt",
    "cache marks": "refuses cache marks, so each request may pay for the whole checkpoint",
    "turn marks": "refuses cache marks after the checkpoint, so each round of tool calls pays for the earlier ones",
    "long cache": "refuses the cache's long lifetime in a batch, so the usual one is used",
    "temperature": "refuses a temperature, so its own is used",
    "streaming": "cannot stream a reply with its token counts, so each is sent whole",
}


@frozen
class Profile:
    name: str
    refused: Sequence[str] = ()
    """The options that requests must do without, by their names in `options_of` and `CONSEQUENCES`, or `max_tokens`."""
    window: int | None = None
    max_output: int | None = None
    cuts_prompts: bool = False
    """Whether the server shortens a prompt that passes the window, where it should refuse it."""
    uncut: int = 0
    """A probe has shown that it cuts no prompt of this many tokens."""
    thought: int = 0
    """The most tokens of thinking in one reply."""
    markup: float = 1.0
    """The most that a request has cost, relative to the list price."""
    answered: Sequence[str] = ()
    """The roles in which the model has given a whole answer."""
    sight: Literal["untested", "doubted", "shown"] = "untested"
    """Whether it sees pictures. One that is doubted is tested before it gets another."""

    def asks_as(self, other: "Profile") -> bool:
        """Says whether requests take the same form under both profiles."""
        return (self.refused, self.window, self.max_output) == (other.refused, other.window, other.max_output)


class ProfileKeeper:
    """Holds a model's profile for all the roles that use the model."""

    def __init__(self, profile: Profile, save: Callable[[Profile], None], notice: Notify) -> None:
        self.now, self._save, self._notice = profile, save, notice

    def update(self, told: str = "", **changes: Any) -> None:
        """If anything changes, the user gets a notice that is the model's name followed by `told`."""
        if (changed := replace(self.now, **changes)) != self.now:
            self.now = changed
            self._save(changed)
            if told:
                self._notice(f"{changed.name} {told}.")

    def refuse(self, options: Collection[str], wanted: Features) -> None:
        if not (new := [option for option in options if option not in self.now.refused]):
            return
        self.update(refused=[*self.now.refused, *new])
        for told in consequences(new, wanted, self.now.refused):
            self._notice(f"{self.now.name} {told}.")


def options_of(features: Features) -> list[str]:
    """Names what a request could do without. The most valuable come first, each before its fallback."""
    used = {
        "tools": features.tools,
        "schema": features.schema == "whole",
        "simple schema": features.schema != "none",
        "cache marks": features.cache_marks,
        f"effort {features.effort}": features.effort is not None,
        f"effort {NEAREST_EFFORT.get(features.effort or '')}": features.effort in NEAREST_EFFORT,
        "temperature": features.temperature is not None,
        "streaming": features.stream,
    }
    return [name for name, is_used in used.items() if is_used]


def without(features: Features, refused: Collection[str]) -> Features:
    if not refused:
        return features
    efforts = (features.effort, NEAREST_EFFORT.get(features.effort or ""))
    schema = "simple" if features.schema == "whole" and "schema" in refused else features.schema
    return replace(
        features,
        tools=features.tools and "tools" not in refused,
        schema="none" if schema == "simple" and "simple schema" in refused else schema,
        cache_marks=features.cache_marks and "cache marks" not in refused,
        turn_marks=features.turn_marks and "cache marks" not in refused and "turn marks" not in refused,
        effort=next((effort for effort in efforts if f"effort {effort}" not in refused), None),
        temperature=None if "temperature" in refused else features.temperature,
        stream=features.stream and "streaming" not in refused,
        cap_name="max_completion_tokens" if "max_tokens" in refused else features.cap_name,
    )


def consequences(options: Collection[str], wanted: Features, refused: Collection[str]) -> list[str]:
    """Says what doing without these options means. `refused` holds them and all the earlier ones."""
    told = [
        CONSEQUENCES[it] for it in options if it in CONSEQUENCES and (it != "schema" or "simple schema" not in refused)
    ]
    if f"effort {wanted.effort}" in options:
        told.append(
            f"refuses effort {wanted.effort}, so {without(wanted, refused).effort or 'its own default'} is used"
        )
    return told
