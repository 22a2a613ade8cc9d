"""The sink of a step with `output`: each proposal is a result, which must fit the schema. No file is changed."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orchestrator.core.errors import ItemError, Misfit
from orchestrator.core.events import Emit
from orchestrator.core.input import Input
from orchestrator.core.proposal import CheckResult, Draft, Proposal
from orchestrator.core.protocols import LandingHook
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.results import is_valid_json, respelled, result_validator
from orchestrator.sinks.recording import RecordingSink
from orchestrator.workspace.workspace import Workspace

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MOST_REMEMBERED, LONGEST_REMEMBERED = 10_000, 200


class RowSink(RecordingSink):
    def __init__(
        self,
        ledger: StepLedger,
        workspace: Workspace,
        emit: Emit,
        hooks: Sequence[LandingHook] = (),
        check_result: CheckResult | None = None,
    ) -> None:
        super().__init__(ledger, workspace, emit, hooks)
        self._check_result = check_result
        self._valid: set[str] = set()

    def _as_proposal(self, given: Input, draft: Draft, worker: str) -> Proposal:
        return Proposal(given, worker, result=self._valid_result(draft))

    def _valid_result(self, draft: Draft) -> dict[str, Any]:
        if draft.result is None or draft.text is not None or draft.rename_to or draft.delete or draft.files:
            raise ItemError("this job needs a result for each item, and changes no files")
        # Labels repeat, and the validator is slow.
        if repr(draft.result) in self._valid:
            return draft.result
        if not is_valid_json(draft.result):
            raise ItemError("the result holds NaN, infinity or broken Unicode")
        result, errors = respelled(draft.result, self._validator)
        if errors:
            raise Misfit(f"the result does not fit the schema at {errors[0].json_path}: {errors[0].message[:600]}")
        if self._check_result:
            self._check_result(result)
        if len(self._valid) < MOST_REMEMBERED and len(seen := repr(result)) < LONGEST_REMEMBERED:
            self._valid.add(seen)
        return result

    @cached_property
    def _validator(self) -> "Validator":
        assert self._recipe.output
        return result_validator(self._recipe.output.result_schema)
