import re

from orchestrator.core.excerpts import excerpt
from tests.support.project import each, items_in
from tests.support.server_records import Calls


def module(places=(20,), count=60):
    def method(n):
        call = f"{'old' if n in places else 'fine'}({n})"
        return f"    @traced\n    def m{n}(\n        self,\n    ):\n        check()\n        return {call}\n\n"

    return "# A licence.\n" * 20 + "import os\n\n\nclass Big(Base):\n" + "".join(map(method, range(count)))


def recipe(project, **keys):
    project.agent_recipe(items={"files": "*.py", "matching": r"old\("}, **keys)


def test_it_has_the_header_the_definitions_and_numbered_gaps():
    text = module()
    shown = excerpt(text, [text.splitlines().index("        return old(20)")]).text
    assert "import os\n" in shown and "class Big(Base):\n" in shown and "licence" not in shown
    assert "    def m20(\n        self,\n    ):\n        check()\n        return old(20)\n" in shown
    lines, filled = text.splitlines(True), re.sub(r"\[\.\.\. lines (\d+)-(\d+) are.*\n", r"<\1 \2>", shown)
    assert re.sub(r"<(\d+) (\d+)>", lambda gap: "".join(lines[int(gap[1]) - 1 : int(gap[2])]), filled) == text


def test_an_edit_that_is_unique_in_the_excerpt_lands_there(project, serve):
    project["a.py"] = text = module(places=(59,))
    recipe(project)
    server = serve(each(lambda item: {"edits": [{"old": "check()", "new": "checked()"}]}))
    project.run()
    assert project["a.py"] == "checked()".join(text.rsplit("check()", 1))
    assert len(items_in(server.requests[0])[0].text) < len(text) / 5


def test_a_whole_text_for_an_excerpt_never_replaces_the_file(project, serve):
    project["a.py"] = text = module()
    recipe(project, batch={"attempts": 1}, check_syntax=False)
    server = serve(each(lambda item: {"files": [{"path": "a.py", "text": item.text.replace("old(", "new(")}]}))
    project.run()
    assert project["a.py"] == text.replace("old(", "new(") and len(server.requests) == 2
    project["a.py"] = text
    project.run("--fresh")
    assert project["a.py"] == text.replace("old(", "new(") and len(server.requests) == 2


def test_the_model_can_ask_for_more_or_for_all(project, serve):
    project["a.py"] = text = module()
    recipe(project, batch={"attempts": 1})

    def respond(seen):
        if "excerpt" not in items_in(seen)[0].attributes:
            return {"items": [{"id": "1", "edits": [{"old": "fine(3)", "new": "new(3)"}]}]}
        return {"items": [{"id": "1", "whole": True}]} if seen.tool_results else Calls(("read_file", {"path": "a.py"}))

    server = serve(respond)
    project.run()
    assert "fine(3)" in server.requests[1].tool_results[0] and project["a.py"] == text.replace("fine(3)", "new(3)")


def test_the_whole_file_is_shown_if_the_pattern_only_picks_it_or_the_recipe_says_so(project, serve):
    project["a.py"] = text = module()
    server = serve(each(lambda item: {"edits": []}))
    project.agent_recipe(items={"files": "*.py", "matching": "import os"})
    project.run()
    recipe(project, excerpts=False)
    project.run()
    assert [items_in(seen)[0].text for seen in server.requests] == [text, text]


def test_an_edit_that_is_given_twice_does_not_reach_the_hidden_part(project, serve):
    project["a.py"] = text = module() + "last = m20\n"
    recipe(project, batch={"attempts": 1})
    serve(each(lambda item: {"edits": [{"old": "m20", "new": "renamed"}] * 2}))
    project.run(code=1)
    assert project["a.py"] == text
