import json
import subprocess
import sys

import pytest

from orchestrator.core.errors import InputError
from orchestrator.sources.finding_formats import read_findings

FILES = {"a.py", "src/b c.ts", "odd:1.c", "/top/a.py", "b.h", "Makefile"}


def read(text):
    found = read_findings(text if isinstance(text, bytes) else text.encode(), FILES.__contains__)
    return [(each.path, each.finding.line, each.finding.column, each.finding.message) for each in found]


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("a.py:3:8: F401 unused\nFound 1 error.\n", [("a.py", 3, 8, "F401 unused")]),
        ("/top/a.py:3: error: Bad  [misc]\r\n", [("/top/a.py", 3, None, "error: Bad  [misc]")]),
        ("a.py:3:    x = f()\na.py-4-context\n--\n", [("a.py", 3, None, "x = f()")]),
        ("odd:1.c:2:5: warning: w\n    2 | int x;\n      |     ^\n", [("odd:1.c", 2, 5, "warning: w")]),
        ("src/b c.ts(4,2): error TS2322: No.\n  Since.\n", [("src/b c.ts", 4, 2, "error TS2322: No.\nSince.")]),
        ("\x1b[96ma.py\x1b[0m:\x1b[93m4\x1b[0m:2 - error TS1: No.\n", [("a.py", 4, 2, "error TS1: No.")]),
        ("a.py:3: error: e\nb.h:9: note: see this\n", [("a.py", 3, None, "error: e\nnote: see this")]),
        ("a.py:1: note: only a remark\nSuccess\n", []),
        ("F401 unused\n --> a.py:1:8\n  |\n1 | import os\n  |\n", [("a.py", 1, 8, "F401 unused")]),
        ("\ufeffMakefile:2: tab\n", [("Makefile", 2, None, "tab")]),
        (b"a.py:1:caf\xe9\n", [("a.py", 1, None, "caf\ufffd")]),
        ("12:30:45 started\nhttp://host.example:8080: up\nmake: *** [Makefile:3: all] Error 1\n", []),
        ("  /top/a.py:3: DeprecationWarning: in a summary\n", []),
        ("FAILED a.py::T::test[1 - 2] - assert 0\n", [("a.py", 0, None, "FAILED T::test[1 - 2] - assert 0")]),
        ("ERROR a.py\n", [("a.py", 0, None, "ERROR")]),
        (
            "a.py:3: error: Bad (got\n int, not\nstr)  [misc]\n        f(x)\n        ^~~\na.py:4: error: Two  [x]\n",
            [("a.py", 3, None, "error: Bad (got int, not str)  [misc]"), ("a.py", 4, None, "error: Two  [x]")],
        ),
        ("sub/gone.py:3: error: e\n", [("sub/gone.py", 3, None, "error: e")]),
    ],
)
def test_lines(printed, expected):
    assert read(printed) == expected


def test_sarif_with_bases_indexes_and_results_that_do_not_count():
    def result(location, **more):
        place = {"artifactLocation": location, "region": {"startLine": 4}}
        return {"ruleId": "R1", "message": {"text": "No."}, "locations": [{"physicalLocation": place}], **more}

    run = {
        "originalUriBaseIds": {"SRC": {"uri": "top/", "uriBaseId": "ROOT"}, "ROOT": {"uri": "file:///"}},
        "artifacts": [{"location": {"uri": "src/b%20c.ts"}}],
        "results": [
            result({"uri": "a.py", "uriBaseId": "SRC"}),
            result({"index": 0}),
            result({"uri": "a.py"}, suppressions=[{"kind": "inSource"}]),
            result({"uri": "a.py"}, kind="pass"),
            {"message": {"text": "Nowhere."}},
        ],
    }
    log = json.dumps({"version": "2.1.0", "runs": [run]}, indent=1)
    expected = [("/top/a.py", 4, None, "R1 No."), ("src/b c.ts", 4, None, "R1 No."), ("", 0, None, "Nowhere.")]
    assert read(f"> npm run lint\n{log}\n{log}\n") == expected * 2
    with pytest.raises(InputError, match="SARIF that cannot be read"):
        read(log[:-40])


@pytest.mark.parametrize("form", ["full", "concise", "sarif"])
def test_what_ruff_really_prints(tmp_path, form):
    (tmp_path / "é b.py").write_text("import os\nimport sys\n")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F401", "--output-format", form]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True).stdout
    found = read_findings(printed, lambda path: (tmp_path / path).is_file())
    assert [(tmp_path / each.path, each.finding.line, each.finding.message[:4]) for each in found] == [
        (tmp_path / "é b.py", line, "F401") for line in (1, 2)
    ]
