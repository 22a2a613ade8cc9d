"""Results in a browser: the table, the counts of labels, the certificate and a pipeline."""

import json
from collections import Counter

from tests.planning.test_certificates import job, plan  # noqa: F401
from tests.report.browser import SETTLED
from tests.steps.test_pipelines import model  # noqa: F401
from tests.support.documents import pdf
from tests.support.project import LABELS, each, parity, planning

TOPICS = [f"topic {n}" for n in range(151)]
SCRIPT = """
def transform(item):
    n = int(item.row["n"])
    if n % 100 == 0:
        raise Defer("round")
    return {"topic": f"topic {n * n % 1009 % 150}", "flags": ["big"] * (n > 900) + ["even"] * (n % 2 == 0)}
"""
FIRST_CELLS = "#view tbody th"


def test_every_one_of_150_labels_has_its_count_and_leads_to_its_rows(project, serve, report, page):
    project["rows.csv"] = "n,text\n" + "".join(f"{n},about w{n}x\n" for n in range(1, 1001))
    flags = {"type": "array", "items": {"enum": ["big", "even"]}}
    schema = {"type": "object", "properties": {"topic": {"enum": TOPICS}, "flags": flags}, "required": ["topic"]}
    serve(each(lambda item: {"problem": "unclear"} if item.id == "500" else {"result": {"topic": "topic 7"}}))
    project.rows_recipe(script=SCRIPT, output={"path": "out.jsonl", "schema": schema}, batch={"attempts": 1})
    project.run(code=1)
    project.cli("undo", "--item", "1")
    project["out.jsonl"] = project["out.jsonl"].replace('"topic 9"', '"topic 7"', 1)
    project.cli("resume", "--yes", code=1)
    given = Counter(row.get("topic") for row in project.results())
    page.open(report())
    expected = [f"{topic} {given[topic]}" for topic in TOPICS] + ["even 490", "big 99"]
    assert sorted(page.texts(".labels a")) == sorted(expected)

    page.click(".labels a", "topic 7 ")
    wanted = [f"row {row['n']}" for row in project.results() if row.get("topic") == "topic 7"]
    assert page.texts(FIRST_CELLS) == wanted
    page.choose("worker", "sub-agent")
    assert page.texts(FIRST_CELLS) == [f"row {n}" for n in (100, 200, 300, 400, 600, 700, 800, 900, 1000)]
    page.click("#view thead a", "n")
    page.click("#view thead a", "n")
    page.reload()
    assert page.texts(FIRST_CELLS)[:2] == ["row 1000", "row 900"]
    page.choose("worker", "user")
    page.click("#view tbody a", "row 3")
    assert page.texts("#view [data-column=topic]") == ["topic 7", "topic 9"]
    page.back(5)
    assert page.texts(FIRST_CELLS) == wanted

    page.click("nav a", "Rows")
    page.search("W731x")
    assert page.texts(FIRST_CELLS) == ["row 731"] and page.texts("#view mark") == ["w731x"]
    page.search("topic 149")
    assert len(page.texts(FIRST_CELLS)) == given["topic 149"] > 0
    page.search("unclear")
    assert page.texts(FIRST_CELLS) == ["row 500"]


def test_the_certificate_leads_to_its_sample_and_its_disagreements(project, serve, job, report, page):  # noqa: F811
    serve(planning([plan("n % 3 == 0")], each(parity)))
    job(400)
    project.run()
    sample = project.status()["agreement"]["samples"][-1]
    page.open(report())
    assert "95% promised" in page.text("#agreement")
    name, _, ours, theirs = page.texts("#agreement tbody tr:first-child > *")
    assert name == sample["differences"][0]["item"] and ours != theirs
    page.click("#agreement tbody a")
    assert page.texts(FIRST_CELLS) == [name] and page.text("#view [data-column=label]") in theirs
    page.back()
    page.click("#agreement a", "The sample's")
    assert f"{sample['size']} items" in page.text("#view h1") and "95% promised" in page.text()


def test_a_summary_leads_back_through_the_steps_to_its_document(project, model, report, page):  # noqa: F811
    project.run()
    page.open(report())
    page.click("#steps a", "3. sum")
    page.click("#view tbody a", "letter = b")
    assert '"word": "bear"' in page.text("#view .detail") and "2 rows in this group" in page.text()
    page.click("#view a", "2 items")
    assert page.texts("#view [data-column=word]") == ["bear", "bee"]
    page.click("#view tbody a")
    page.click("#view a", "one.txt (step extract)")
    assert page.texts("#view [data-column=word]") == ["ant", "bear", "ant"]
    page.click("#view a", "3 later items")
    assert page.texts("#view [data-column=letter]") == ["a", "b", "a"]
    page.open(report(), "#items?sort=given.path")
    assert len(page.texts("#view table")) == len(page.texts("#view h3")) == 3
    page.open(report(), "#items?step=extract&state=done")
    assert page.texts("#filter-state")[0].endswith("done (3)")
    assert "Its list is empty" in page.text() and "5 rows from 3 items" in page.text("#view h1")


def test_a_document_is_named_and_a_rewritten_field_is_marked(project, serve, report, page):
    project["a.pdf"], project["cut.pdf"] = pdf("An even page"), pdf("An odd page")[:200]
    serve(each(lambda item: {"result": {"label": "even"}}))
    project.rows_recipe(items={"files": "*.pdf"}, output={"path": "out.jsonl", "schema": LABELS})
    project.run(code=1)
    page.open(report(), "#items")
    assert page.texts(FIRST_CELLS) == ["a.pdf", "cut.pdf"] and page.texts("#view td.failed")

    project["rows.csv"] = "title\nteh big cat\n"
    schema = {"type": "object", "properties": {"title": {"type": "string"}}}
    script = 'def transform(item):\n    return {"title": "the big cat"}\n'
    project.recipe(items={"rows": "rows.csv"}, output={"path": "new.csv", "schema": schema}, script=script)
    project.run()
    page.open(report(), "#items")
    assert page.texts("#view [data-column=title_result] :is(del, ins)") == ["teh", "the"]


def test_odd_labels_and_many_columns(project, report, page):
    labels = ["", " ", "a&b=#+%", "__proto__", "x" * 400 + "1", "x" * 400 + "2"]
    rows = [{"item": [n], "path": "p", "id": f"Bank of {n}"} | {f"c{k}": n * k for k in range(30)} for n in range(6)]
    project["rows.jsonl"] = "".join(f"{json.dumps(row)}\n" for row in rows)
    project.recipe(
        items={"rows": "rows.jsonl", "id": "id"},
        output={"path": "out.jsonl", "schema": {"type": "object", "properties": {"label": {"enum": labels}}}},
        script=f"def transform(item):\n    return {{'label': {labels}[item.row['c1']]}}\n",
    )
    project.run()
    page.open(report())
    assert page.texts(".labels a")[:2] == ["(empty) 1", "“ ” 1"]
    for selector in (".labels a", ".pattern b a"):
        found = []
        for address in page.value(f"[...document.querySelectorAll('{selector}')].map(each => each.hash)"):
            page.value(f"location.hash = {json.dumps(address)}; {SETTLED}")
            found += page.texts(FIRST_CELLS)
        assert sorted(found) == [f"row Bank of {n}" for n in range(6)]
        page.click("nav a", "Patterns")
    page.click("nav a", "Rows")
    assert page.texts("#view thead th")[:2] == ["Item", "label"]
    page.click("#view thead a", "c29")
    assert 0 < page.value("document.activeElement.getBoundingClientRect().x") < 1200
