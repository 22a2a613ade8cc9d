import os
import signal
import sys

import pytest
import yaml

from orchestrator.core.plan import Plan
from orchestrator.planning.saving import as_recipe
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.documents import child
from orchestrator.sources.documents.selection import Documents
from orchestrator.sources.listing import list_items
from orchestrator.workspace.workspace import Workspace
from tests.support.documents import SCAN, docx, line, locked_pdf, paragraph, pdf, png
from tests.support.project import MODEL, REPLACE, each, items_in
from tests.support.server import Garbage
from tests.support.server_records import Calls

OUTPUT = {"path": "out.jsonl", "schema": {"type": "object", "properties": {"text": {"type": "string"}}}}
ECHO = each(lambda item: {"result": {"text": item.text}})
COPY = "def transform(item):\n    return item.text + 'é'\n"


def without_the_extra():
    sys.modules["pypdfium2"] = None


def by_path(project, key="text"):
    return {row["path"]: row[key] for row in project.results() if row.get(key)}


def test_a_folder_of_documents_is_read_and_refreshed(project, serve):
    project["in/a.pdf"], project["in/b.docx"] = pdf(line("alpha")), docx(paragraph("beta"))
    project["in/c.html"], project["in/d.png"], project["in/e.pdf"] = "<h1>gamma</h1>", png(), locked_pdf()
    project["in/large.pdf"] = pdf(line("delta"), objects=[f"({' ' * 9 * 2**20})"])
    project["guide.pdf"] = pdf(line("the rules"))
    server = serve(ECHO)
    project.agent_recipe(items={"files": "in"}, output=OUTPUT, context=["guide.pdf"])
    assert "set items.html to source" in " ".join(project.run(code=1).text.split())
    texts = by_path(project)
    assert (texts["in/a.pdf"], texts["in/b.docx"]) == ("[page 1]\nalpha\n", "beta\n")
    assert "# gamma" in texts["in/c.html"] and "delta" in texts["in/large.pdf"]
    assert "encrypted" in by_path(project, "_error")["in/e.pdf"] and project.counts() == {"done": 5, "failed": 1}
    asked = [seen for seen in server.requests if items_in(seen)]
    assert all("the rules" in seen.text for seen in asked)
    assert [picture.data for seen in asked for picture in seen.pictures] == [png()]

    before = len(server.requests)
    project["in/d.png"], project["in/e.pdf"] = png("blue"), pdf(line("open"))
    os.utime(project.root / "in/large.pdf")
    project.cli("resume", "--refresh", "--yes")
    assert sorted(item.path for seen in server.requests[before:] for item in items_in(seen)) == ["in/d.png", "in/e.pdf"]


def test_a_document_that_is_saved_meanwhile_is_read_again(project, serve):
    def saving(seen):
        project["a.pdf"] = pdf(line("second"))
        return ECHO(seen)

    project["a.pdf"] = pdf(line("first"))
    serve(saving)
    project.agent_recipe(items={"files": "*.pdf"}, output=OUTPUT)
    project.run()
    assert by_path(project) == {"a.pdf": "[page 1]\nsecond\n"}


def test_a_script_writes_targets_once_the_extra_is_there_and_fails_what_it_cannot_see(project):
    project["a.pdf"], project["b.pdf"], project["c.txt"] = pdf(line("alpha")), pdf(line("beta"), SCAN), "plain"
    project["a.md"] = "older é".encode("utf-16")
    project.recipe(items={"files": "*.{pdf,txt}", "target": "{stem}.md"}, script=COPY)
    assert "pip install '.[documents]'" in " ".join(project.run(code=1, prepare=without_the_extra).text.split())
    assert project["c.md"] == "plainé" and project.counts() == {"done": 1, "failed": 2}
    assert "--refresh" in project.cli("resume", "--retry", "--yes", code=1).text
    said = " ".join(project.cli("resume", "--refresh", "--yes", code=1).text.split())
    assert "a script cannot see its pictures (page 2)" in said and not (project.root / "b.md").exists()
    assert project["a.md"] == "[page 1]\nalpha\né" and (project.root / "a.pdf").read_bytes() == pdf(line("alpha"))


def test_nothing_is_paid_for_if_every_file_needs_the_extra(project, serve):
    project["a.pdf"], project["a.html"] = pdf(line("a")), "<p>a"
    server = serve(ECHO)
    for items in ({"files": "*.pdf"}, {"files": "*.html", "html": "text"}):
        project.recipe(items=items, output=OUTPUT, models={"planner": MODEL, "worker": MODEL})
        assert "pip install '.[documents]'" in " ".join(project.run(code=2, prepare=without_the_extra).text.split())
    assert not server.requests


def test_html_is_not_edited_as_text(project):
    project.recipe(items={"files": "*.html", "html": "text"}, script=COPY)
    assert "items.html" in project.cli("validate", project.recipe_file, code=2).text


def test_the_sub_agent_can_consult_another_document(project, serve):
    project["a.txt"], project["b.docx"], project["c.png"] = "a", docx(paragraph("the rules")), png()
    calls = Calls(("read_file", {"path": "b.docx"}), ("read_file", {"path": "c.png"}))
    server = serve(lambda seen: ECHO(seen) if seen.tool_results else calls)
    project.agent_recipe(task="Look at the files b.docx and c.png.", items={"files": "a.txt"}, output=OUTPUT)
    project.run()
    text, refusal = server.requests[-1].tool_results
    assert text == "the rules\n" and "only an item can be shown as pictures" in refusal


def test_a_run_that_began_with_the_markup_goes_on_with_it(project, serve):
    project["a.html"], project["b.html"] = "<h1>a</h1>\n", "<h1>b</h1>\n"
    serve(ECHO)
    project.agent_recipe(items={"files": "*.html"}, output=OUTPUT)
    project.run("--limit", "1", prepare=without_the_extra, code=None)
    project.cli("resume", "--yes")
    assert by_path(project) == {"a.html": "<h1>a</h1>\n", "b.html": "<h1>b</h1>\n"}


def recipe(items, **keys):
    return Recipe.model_validate({"task": "Do it.", "items": {"files": ["*"], **items}, **keys})


@pytest.mark.parametrize(
    ("items", "keys", "is_text"),
    [
        ({}, {"output": OUTPUT}, True),
        ({"target": "{stem}.md"}, {}, True),
        ({"html": "text"}, {"output": OUTPUT, "script": COPY}, True),
        ({}, {}, False),
        ({"target": "fr/{path}"}, {}, False),
        ({"target": "{stem}.jsx"}, {}, False),
        ({"html": "source"}, {"output": OUTPUT}, False),
        ({"matching": "<a"}, {"output": OUTPUT}, False),
        ({}, {"output": OUTPUT, "script": COPY}, False),
    ],
)
def test_html_is_text_unless_the_job_may_be_about_its_markup(project, items, keys, is_text):
    project["a.html"] = "<p>a"
    assert bool(Documents(recipe(items, **keys), Workspace(project.root)).type_of("a.html")) == is_text


def test_a_saved_script_gets_html_as_it_did_when_it_was_written():
    for glob, html in (("*.html", "text"), ("*.txt", None)):
        text = yaml.safe_dump({"task": "Do it.", "items": {"files": glob}, "output": OUTPUT})
        assert yaml.safe_load(as_recipe(text, {}, Plan("script", COPY)))["items"].get("html") == html


def listed(project, job):
    notices = []
    return {item.path: item.problem for item in list_items(job, project.root, notice=notices.append)}, notices


def test_matching_searches_the_text_and_names_what_it_cannot_search(project):
    project["a.docx"], project["b.pdf"] = docx(paragraph("invoice")), pdf(line("letter"))
    project["c.pdf"], project["d.pdf"] = pdf(SCAN), locked_pdf()
    items, notices = listed(project, recipe({"matching": "^invoice$"}, output=OUTPUT))
    assert list(items) == ["a.docx", "d.pdf"] and "encrypted" in items["d.pdf"]
    assert len(notices) == 1 and notices[0].endswith(": c.pdf.")


def test_what_can_be_refused_without_a_parser_is_refused_when_it_is_listed(project):
    project["a.pdf"], project["b.png"] = pdf(line("a")), png()
    os.truncate(project.root / "b.png", 201 * 2**20)
    assert "only a job with output or items.target can read it" in listed(project, recipe({}))[0]["a.pdf"]
    items, _ = listed(project, recipe({"target": "fr/{path}"}))
    assert "its target would be a .pdf file" in items["a.pdf"] and "larger than 200 MiB" in items["b.png"]


def test_a_recipe_can_still_ask_for_the_source_of_a_pdf(project):
    project["a.pdf"] = pdf(line("a"))
    job = recipe({"files": ["*.pdf"], "encoding": "latin-1"}, output=OUTPUT)
    assert Documents(job, Workspace(project.root)).type_of("a.pdf") is None
    assert listed(project, job)[0] == {"a.pdf": None}


def test_a_page_with_too_many_bytes_for_the_server_names_that_limit(project, serve):
    def respond(seen):
        is_refused = is_strict and any("page 2" in picture.caption for picture in seen.pictures)
        return Garbage("Request Entity Too Large", 413) if is_refused else each(lambda _: {"result": {}})(seen)

    server, is_strict = serve(respond), True
    project["a.pdf"] = pdf(SCAN, SCAN)
    project.agent_recipe(items={"files": "a.pdf"}, output=OUTPUT)
    said = project.run(code=1).text
    assert "take larger requests" in said and "context_tokens" not in said
    is_strict, server.requests[:] = False, []
    project.cli("resume", "--retry", "--yes")
    assert [picture.caption[-6:] for seen in server.requests for picture in seen.pictures] == ["page 2"]


def stopped_while_converting():
    def never_done(_):
        os.kill(os.getpid(), signal.SIGTERM)
        signal.pause()

    child.receive = never_done


def test_a_signal_does_not_wait_for_a_conversion(project):
    project["a.pdf"] = pdf(line("words"))
    project.recipe(items={"files": "a.pdf", "target": "a.md"}, script=REPLACE)
    project.run(prepare=stopped_while_converting, code=130)
    assert project.counts() == {"pending": 1}
