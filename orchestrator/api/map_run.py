"""What a map returns: a run that can also give its results as a frame, or as instances of the caller's class."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from typing_extensions import TypeVar

from orchestrator.api.frames import Frame
from orchestrator.api.records import Result
from orchestrator.api.result_class import ResultClass
from orchestrator.api.runs import Run
from orchestrator.core.errors import InputError, Misfit
from orchestrator.operations.options import Options
from orchestrator.sources.output_rows import ERROR, NOT_FINISHED, input_columns, result_columns

T = TypeVar("T", default=dict[str, Any])


@dataclass(frozen=True, eq=False)
class MapRun(Run, Generic[T]):
    """Comes from `Checkpoint.map`. It keeps the frame and the class that the map was given."""

    _frame: Frame | None = field(repr=False)
    _class: ResultClass | None = field(repr=False)

    def results(self) -> list[Result]:
        """One for each item, in the items' order."""
        return [result for result, _ in self._checked()]

    def instances(self) -> list[T | None]:
        """One for each item, in order: an instance of the schema's class, or a dict. None if it is not done."""
        return [instance for _, instance in self._checked()]

    def frame(self) -> Any:
        """The frame that was given, with a column for each field of the results, and `_error`."""
        if self._frame is None:
            raise InputError("This map's items were not a data frame. Use instances() or results().")
        rows, errors = list[dict[str, Any]](), list[str | None]()
        for result, instance in self._checked():
            rows.append({} if instance is None else self._class.fields(instance) if self._class else instance)
            errors.append(result.error or NOT_FINISHED.get(result.state))
        own = self._frame.names()
        renamed = input_columns(own, [ERROR])
        # A class may leave a field out of what it dumps, and then that is no column.
        declared = [] if self._class and any(rows) else self._field_names()
        keys = dict.fromkeys([*declared, *(key for row in rows for key in row)])
        names = result_columns(keys, [*own, *renamed.values()], [ERROR])
        columns = {name: [row.get(key) for row in rows] for key, name in names.items()}
        return self._frame.with_columns(columns | {ERROR: errors}, renamed)

    def _field_names(self) -> list[str]:
        if self._class:
            return self._class.field_names()
        with self._reading() as ledger:
            output = ledger.steps[0].recipe.output
            return list(output.result_schema.get("properties", ())) if output else []

    def _checked(self) -> Iterator[tuple[Result, Any]]:
        """The command line and `open_run` know only the JSON Schema, so what they landed may not fit the class."""
        for result in super().results():
            instance = result.value
            if self._class and result.value is not None:
                try:
                    instance = self._class.instance(result.value)
                except Misfit as error:
                    result, instance = replace(result, state="failed", value=None, error=str(error)), None
            yield result, instance

    def _options(self) -> Options:
        return replace(super()._options(), check_result=self._class.instance if self._class else None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and self.folder == other.folder

    __hash__ = Run.__hash__
