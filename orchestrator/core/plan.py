"""How a step is to be done: by a script, a sub-agent or both."""

from dataclasses import field
from typing import Any, Literal

from orchestrator.core.frozen import frozen

Effort = Literal["default", "none", "minimal", "low", "medium", "high", "xhigh", "max"]
Strategy = Literal["script", "agent", "hybrid", "command"]
"""With `command`, the recipe's command is the last worker."""


@frozen
class Plan:
    strategy: Strategy
    script: str | None = None
    instructions: str | None = None
    context: dict[str, str] = field(default_factory=dict)
    """The reference files' text by path, as read when the plan was made."""
    examples: list[dict[str, Any]] = field(default_factory=list)
    """Worked examples that the planner added, in the recipe's form."""
    batch_size: int | None = None
    author: Literal["recipe", "planner", "procedure", "distillation"] = "recipe"
    disputed: list[str] = field(default_factory=list)
    """Shapes of change on which the sub-agent contradicted the script. The script may not make them."""
    certificates: list[int] | None = None
    """The numbers of the samples that cover the script's results. None if the script has never been sampled."""

    @property
    def has_agent(self) -> bool:
        return self.strategy in ("agent", "hybrid")

    @property
    def has_unproven_script(self) -> bool:
        """Whether a model wrote the script and no sample has tested it. In a job with `output`, it may not run yet."""
        return bool(self.script) and self.author != "recipe" and self.certificates is None
