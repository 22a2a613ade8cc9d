"""The tools. One operation goes on at a time, so two can never both count on what is left of the budget."""

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from orchestrator.api.arguments import checked_json, name_for
from orchestrator.core.errors import InputError
from orchestrator.mcp import replies
from orchestrator.mcp.budget import ServerBudget
from orchestrator.mcp.operation import Operation, Work
from orchestrator.mcp.rules import ServerRules
from orchestrator.operations.options import Caps, Options
from orchestrator.operations.resume import resume_run
from orchestrator.operations.start import run_recipe
from orchestrator.operations.undo import TakenBack, rewind_run, undo_batch
from orchestrator.views.wording import shortened

# Clients commonly give up on a call after a minute.
WAIT, LONGEST_WAIT = 20, 50

RecipeText = Annotated[str | dict[str, Any], Field(description="The recipe itself, as YAML; not a file's name.")]
RunName = Annotated[str | None, Field(description="Default: the latest.")]
Wait = Annotated[float, Field(ge=0, le=LONGEST_WAIT, description="Most seconds to wait for the end.")]
Limit = Annotated[int | None, Field(ge=1, le=10**9, description="Do this many items, then pause.")]
Page = Annotated[int, Field(ge=1, le=10**9)]
Force = Annotated[bool, Field(description="Count changes that are not in the workspace as taken back.")]
KeepGoing = Annotated[bool, Field(description="Go on to the next step despite failures.")]
NEW_CAP = "Replaces the recipe's cap on the run's total, within the server's budget."


class Tools:
    def __init__(self, rules: ServerRules) -> None:
        self._rules, self._budget = rules, ServerBudget(Caps(rules.budget_usd, rules.budget_tokens))
        self._options = Options(runs_dir=rules.runs_dir, root=rules.root, sandboxed=rules.sandboxed, yes=True)
        self._operation: Operation | None = None

    async def plan(self, recipe: RecipeText, wait: Wait = WAIT) -> list[str]:
        return await self._report(self._from_recipe("plan", recipe, replace(self._options, mode="plan")), wait)

    async def start(
        self, recipe: RecipeText, limit: Limit = None, keep_going: KeepGoing = False, wait: Wait = WAIT
    ) -> list[str]:
        options = replace(self._options, limit=limit, keep_going=keep_going)
        return await self._report(self._from_recipe("start", recipe, options), wait)

    async def status(self, run: RunName = None, wait: Wait = WAIT, page: Page = 1) -> list[str]:
        operation = self._operation
        if operation and not operation.is_reported and (not run or (operation.folder and operation.folder.name == run)):
            return await self._report(operation, wait, page)
        return await self._status_of(self._find(run), page)

    async def diff(self, run: RunName = None, batch: int | None = None, page: Page = 1) -> list[str]:
        return await asyncio.to_thread(replies.diff_page, self._find(run), batch, page)

    async def undo(
        self, run: RunName = None, batch: int | None = None, after: int | None = None, force: Force = False
    ) -> list[str]:
        name, options = self._find(run).name, replace(self._options, force=force)
        if batch is not None and after is None:
            work = partial(undo_batch, name, batch)
        elif after is not None and batch is None:
            work = partial(rewind_run, name, after)
        else:
            raise InputError("Give either batch, to take back that one, or after, to take back all later ones.")
        return await self._report(self._begin("undo", work, options), LONGEST_WAIT)

    async def resume(
        self,
        run: RunName = None,
        retry: Annotated[bool, Field(description="Also do failed and undone items.")] = False,
        refresh: Annotated[bool, Field(description="List the items again; do new and changed ones.")] = False,
        keep_going: KeepGoing = False,
        limit: Limit = None,
        budget_usd: Annotated[float | None, Field(ge=0, allow_inf_nan=False, description=NEW_CAP)] = None,
        budget_tokens: Annotated[int | None, Field(ge=0)] = None,
        wait: Wait = WAIT,
    ) -> list[str]:
        folder = self._find(run)
        own = self._rules.admit_run(folder)
        options = replace(
            self._options,
            budget_usd=own.usd if budget_usd is None else budget_usd,
            budget_tokens=own.tokens if budget_tokens is None else budget_tokens,
            limit=limit,
            refresh=refresh,
            keep_going=keep_going,
        )
        work = partial(resume_run, folder.name, retry=retry, recipe=None)
        return await self._report(self._begin("resume", work, options), wait)

    async def stop(self, wait: Wait = WAIT) -> list[str]:
        if self._operation is None or self._operation.is_over:
            return ["Nothing is going on in this server."]
        self._operation.ask_to_stop()
        return await self._report(self._operation, wait)

    def close(self) -> None:
        if self._operation:
            self._operation.end()

    def _find(self, run: str | None) -> Path:
        """The latest run is the one last worked on, which after a resume need not be the newest."""
        operation = self._operation
        if not run and operation and operation.tool != "plan" and operation.folder and operation.folder.exists():
            return operation.folder
        return self._rules.find(run)

    def _from_recipe(self, tool: str, recipe: str | dict[str, Any], options: Options) -> Operation:
        rules, text = self._rules, recipe if isinstance(recipe, str) else checked_json(recipe, "The recipe", indent=2)
        own = rules.admit_recipe(text)
        options = replace(
            options, budget_usd=own.usd, budget_tokens=own.tokens, model=rules.model, planner_model=rules.planner_model
        )
        return self._begin(tool, partial(run_recipe, name_for(text), text), options)

    def _begin(self, tool: str, work: Work, options: Options) -> Operation:
        if self._operation and not self._operation.is_over:
            raise InputError(
                f"An earlier `{self._operation.tool}` is still going on. Wait with `status`, or call `stop`."
            )
        if tool != "plan":
            self._rules.admit_writing()
        self._operation = Operation(tool, work, options, self._budget)
        return self._operation

    async def _report(self, operation: Operation, wait: float, page: int = 1) -> list[str]:
        await operation.wait(wait)
        outcome = operation.report()
        notices = [f"Note: {shortened(text, replies.LONGEST_REASON)}" for text in operation.notices.copy()]
        if isinstance(outcome, TakenBack):
            standing = await self._status_of(self._rules.runs_dir / outcome.run, page)
            return [*replies.taken_back_lines(outcome), *standing, *notices]
        if outcome and operation.tool == "plan":
            lines = operation.plan_lines or [f"No plan was made. {outcome.error or 'There are no items.'}"]
            return [*lines, replies.budget_line(self._budget), *notices]
        now = [f"Now: {operation.activity}."] if operation.activity and not outcome else []
        if operation.folder is None or operation.tool == "plan":
            return [f"`{operation.tool}` is going on. Call `status` to wait for it.", *now]
        return [*await self._status_of(operation.folder, page), *now, *notices]

    async def _status_of(self, folder: Path, page: int) -> list[str]:
        lines = await asyncio.to_thread(replies.status_lines, folder, self._rules.root, page)
        return [*lines, replies.budget_line(self._budget)]
