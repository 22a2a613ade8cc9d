import asyncio

import pytest

from orchestrator.checks.silencing import SilencingCheck
from orchestrator.core.changes import Content, FileChange
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Finding, Item
from orchestrator.core.proposal import Proposal

TEST = "def test_a():\n    assert f()\n"


def verdict(*sides, ending="py"):
    changes = tuple(
        FileChange(f"{n}.{ending}", *(None if text is None else Content(text.encode(), 0o644) for text in pair))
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
        ("#[allow(a)]\nx\n", "#[allow(a, b)]\nx\n"),
        (f"@pytest.mark.skipif(x)\n{TEST}", f"@pytest.mark.skip\n{TEST}"),
        (TEST, TEST.replace("f()", "True")),
        (f"{TEST}    self.mock.assert_called_once()\n", TEST),
        (TEST, f"@pytest.mark.xfail\n{TEST}"),
        (TEST, TEST.replace("test_a", "check_a")),
        (TEST, TEST.replace("assert", "# assert")),
        ("class TestA:\n    def test_a(self): ...\n", "class A:\n    def test_a(self): ...\n"),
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
        [("rmtree(\n    a,\n)\n", "rmtree(\n    a,\n    ignore_errors=True,\n)\n")],
        [("class TestA(TestCase):\n    def test_a(self):\n        self.assertTrue(f())\n", TEST)],
        [("assert x\n", "if not x:\n    raise ValueError\n")],
    ],
)
def test_allowed(sides):
    assert verdict(*sides) is None


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('[lint]\nignore = [\n  "E1",\n]\n', '[lint]\nignore = [\n  "E1",\n  "F2",\n]\n'),
        ("[flake8]\n", "[flake8]\nextend-ignore = B904\n"),
        ('[lint.per-file-ignores]\n"a.py" = ["E1"]\n', '[lint.per-file-ignores]\n"a.py" = ["E1"]\n"b.py" = ["E1"]\n'),
        ("[mypy]\nignore_errors = false\n", "[mypy]\nignore_errors = true\n"),
    ],
)
def test_settings_may_come_to_ignore_less_and_no_more(before, after):
    assert "ignores" in verdict((before, after), ending="toml")
    assert verdict((after, f"{before}[other]\nwidth = 3\n"), ending="toml") is None
