"""One change has the same patterns wherever they are listed."""

import html
import re

from tests.review.test_run_patterns import SCRIPT, listed
from tests.support.project import MODEL, each, is_planner, planning

EXPECTED = [
    (1, "replaces `==` with `!=`"),
    (12, "replaces `xrange` with `range`"),
    (24, "removes the `u` before a string"),
]


def test_the_planner_the_preview_the_review_and_the_report_list_the_same(project, serve, report, page):
    for n in range(12):
        project[f"m{n}.py"] = f"a = xrange(u'x' == {n})\n\n\nb = u'y'\n"
    project.recipe(items={"files": "*.py"}, models={"worker": MODEL})
    plan = {"strategy": "script", "script": SCRIPT, "script_is_right": True}
    server = serve(planning([plan, plan], each(lambda item: {"edits": []})))
    assert listed(project.run().text) == EXPECTED
    told = [seen for seen in server.requests if is_planner(seen)][1].last_user
    assert [(int(n), html.unescape(kind)) for n, kind in re.findall(r'times="(\d+)" kind="(.*?)"', told)] == EXPECTED
    assert listed(project.cli("review", "--by-pattern").out) == EXPECTED
    page.open(report())
    page.click("a", "all 3 patterns")
    rows = page.texts("#view .pattern .title")
    for row, (times, label) in zip(rows, EXPECTED, strict=True):
        assert label.replace("`", "") in row and f"{times} time" in row
