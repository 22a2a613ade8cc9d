import asyncio

import pytest

from orchestrator.checks.silencing import SilencingCheck
from orchestrator.core.changes import Content, FileChange
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Finding, Item
from orchestrator.core.proposal import Proposal

TEST = "def test_a():\n    assert f()\n"


def verdict(*sides):
    changes = tuple(
        FileChange(f"{n}.py", *(None if text is None else Content(text.encode(), 0o644) for text in pair))
        for n, pair in enumerate(sides)
    )
    given = Input(Attempt(Item(path="0.py", findings=(Finding(1, None, "bad"),))))
    [result] = asyncio.run(SilencingCheck().check([Proposal(given, "agent", changes)]))
    return getattr(result, "reason", None)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x\n", "x  # NOQA\n"),
        ("x\n", "# ruff: noqa: E501\nx\n"),
        ("x  # noqa: E1\n", "x  # noqa: E1, F2\n"),
        ("x  # type: ignore[misc]\n", "x  # type: ignore\n"),
        ("x  # type: ignore\ny\n", "x\ny  #type:ignore\n"),
        ("x\n", "# mypy: ignore-errors\nx\n"),
        ("x\n", "// @ts-expect-error\nx\n"),
        ("x\n", "/* eslint-disable no-undef */\nx\n"),
        ("x\n", "#[allow(dead_code)]\nx\n"),
        ('ignore = ["E1"]\n', 'ignore = ["E1", "F2"]\n'),
        (TEST, f"@pytest.mark.xfail\n{TEST}"),
        (TEST, TEST.replace("test_a", "check_a")),
        (TEST, TEST.replace("assert", "# assert")),
        ("it('a', f)\n", "it.skip('a', f)\n"),
        ("x\n", None),
        ("x\n", "\n"),
    ],
)
def test_refused(before, after):
    assert "allow_silencing" in verdict((before, after))


@pytest.mark.parametrize(
    "sides",
    [
        [("x  # noqa: E1\n", "y  # noqa: E1\n")],
        [("x  # type: ignore\n", "x  # type: ignore[misc]\n")],
        [("import b  # noqa\nimport a\nimport c\n", "import a\nimport c\nimport b  # noqa\n")],
        [("@unittest.skip('x')\ndef test_a():\n    self.assertTrue(f())\n", f"@pytest.mark.skip('x')\n{TEST}")],
        [(f"x\n{TEST}", "x\n"), (None, TEST)],
        [("assert x\n", "if not x:\n    raise ValueError\n")],
    ],
)
def test_allowed(sides):
    assert verdict(*sides) is None
