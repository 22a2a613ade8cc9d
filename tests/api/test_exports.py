"""Whatever is public can never change. Only add to these lists."""

import subprocess
import sys
from dataclasses import fields
from inspect import signature

import pytest

import orchestrator

NAMES = "Batch Checkpoint Conflict Event InputError MapRun OrchestratorError Paused Result Run Status"
NAMES += " open_run run run_async"
MEMBERS = {
    "Run": "batches diff name results resume resume_async rewind rewind_async status summary undo undo_async",
    "Checkpoint": "add load map map_async messages reply reply_async save system",
}
FIELDS = {
    "Run": "folder",
    "Event": "kind text run batch item",
    "Batch": "number worker items kept step",
    "Result": "id item state value error step",
}


def test_the_public_names():
    assert orchestrator.__all__ == dir(orchestrator) == NAMES.split()
    assert [getattr(orchestrator, name).__name__ for name in orchestrator.__all__] == NAMES.split()
    for name, members in MEMBERS.items():
        assert [each for each in dir(getattr(orchestrator, name)) if each[0] != "_"] == members.split()
    for name, names in FIELDS.items():
        assert [each.name for each in fields(getattr(orchestrator, name))] == names.split()
    assert {name for name in vars(orchestrator.MapRun) if name[0] != "_"} == {"frame", "instances", "results"}
    assert signature(orchestrator.run) == signature(orchestrator.run_async)
    with pytest.raises(AttributeError):
        _ = orchestrator.Ledger


def test_importing_the_package_loads_nothing_else():
    code = (
        "import sys, typing; before = set(sys.modules); import orchestrator; print(*set(sys.modules) - before);"
        "import orchestrator.cli.mcp; print(*(name for name in sys.modules if name.startswith(('mcp', 'pydantic'))))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["orchestrator"]
