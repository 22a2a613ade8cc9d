"""Items that are longer than the context: their parts, the cuts between them, and the merge."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from PIL import Image

from orchestrator.workers.agent.parts.joining import join
from tests.review.helpers import review
from tests.support.planted import RECORDS, as_pdf, careful, finding, naive, plant, records_in, rewording
from tests.support.project import each, is_planner, items_in, planning
from tests.support.server import CutOff, Refusal

CONTEXT = 3000
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
NOTHING = {"problem": "nothing in this part"}


@pytest.fixture
def serve(serve):
    """A prompt whose length is near a usual window brings a probe, which these tests do not count."""

    def start(respond):
        def answer(seen):
            if items_in(seen) or is_planner(seen):
                return respond(seen)
            server.requests.remove(seen)
            return "OK"

        server = serve(answer)
        return server

    return start


def job(project, schema=RECORDS, context=CONTEXT, **keys):
    output, budget = {"path": "out.jsonl", "schema": schema}, {"context_tokens": context, "notes_tokens": 0}
    project.agent_recipe(**{"task": "List the faults.", "output": output, "budget": budget, **keys})


def schema(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def one_document(project, pages=6):
    document = plant(0, pages, lines_in_a_page=30)
    project["a.txt"] = document.text
    return document.records


def part_of(seen):
    [item] = items_in(seen)
    return None if "piece" in item.attributes or "part" not in item.attributes else int(item.attributes["part"][0])


def merged(item):
    return [json.loads(line) for line in item.text.splitlines()] if "merge" in item.attributes else None


def asked_twice(server):
    return [text[:200] for text, times in Counter(seen.last_user for seen in server.requests).items() if times > 1]


@pytest.mark.parametrize(("reader", "longest"), [(naive, 6), (careful, 6), (careful, 25), (rewording, 6)])
def test_records_across_the_cuts_are_found_once_and_repeated_ones_stay(project, serve, reader, longest):
    server = serve(finding(reader))
    documents = [plant(seed, 7, lines_in_a_page=27 + seed * 3, longest=longest, filler=seed * 2) for seed in range(4)]
    for seed, document in enumerate(documents):
        project[f"{seed}.txt"] = document.text
    job(project)
    project.run()
    for document, row in zip(documents, project.results(), strict=True):
        assert [record["code"] for record in row["records"]] == [record["code"] for record in document.records]
        assert reader is rewording or longest > 6 or row["records"] == document.records
    assert max(seen.usage.prompt for seen in server.requests) <= CONTEXT
    assert len({seen.checkpoint for seen in server.requests}) == 1
    assert not any(merged(items_in(seen)[0]) for seen in server.requests)


def test_a_pdf_becomes_rows_and_each_part_says_where_it_starts(project, serve):
    server, document = serve(finding(naive)), plant(1, 8)
    project["a.pdf"] = as_pdf(document.pages)
    job(project, items={"files": "*.pdf"}, output={"path": "out.jsonl", "schema": RECORDS, "each": "records"})
    project.run()
    assert [{"code": row["code"], "text": row["text"]} for row in project.results()] == document.records
    for [item] in map(items_in, server.requests):
        first = next(line for line in item.text.splitlines() if not line.startswith("[page"))
        assert first in document.pages[int(item.attributes["starts_on_page"]) - 1]


def test_a_heading_that_is_a_record_is_not_doubled_by_the_parts_under_it(project, serve):
    server = serve(finding(naive))
    project["a.md"] = "".join(f"# FAULT {n}: leak END\n\n" + "Some prose.\n\n" * 500 for n in (1, 2))
    job(project, items={"files": "a.md"})
    project.run()
    assert [record["code"] for record in project.results()[0]["records"]] == [1, 2]
    assert items_in(server.requests[1])[0].attributes["starts_under"].startswith("FAULT")


def test_a_record_that_one_part_overlooks_is_not_taken_for_its_lookalike():
    text, joined = "delete_node, delete_nest, copy_node", [{"name": "delete_node", "returns": "int"}]
    overlap = [{"name": "delete_nest", "returns": "int"}]
    join(joined, 0, [*overlap, {"name": "copy_node", "returns": "int"}], overlap, text)
    assert [record["name"] for record in joined] == text.split(", ")


@pytest.mark.parametrize("pages", [1, 3], ids=["short", "long"])
def test_an_answer_that_is_cut_off_leads_to_smaller_parts(project, serve, pages):
    server = serve(lambda seen: CutOff() if len(naive(seen)) > 6 else finding(naive)(seen))
    records = [{"code": n // 2, "text": "worn seal"} for n in range(30 * pages)]
    project["a.txt"] = "".join(f"FAULT {record['code']}: worn seal END{' and' * 10}\n" for record in records)
    job(project)
    project.run()
    assert project.results()[0]["records"] == records
    assert not asked_twice(server)


def test_a_long_row_is_cut_in_its_long_column_and_keeps_the_others(project, serve):
    server = serve(each(lambda item: {"result": {"records": records_in(item.row["body"])}}))
    document = plant(2, 4)
    project["rows.jsonl"] = json.dumps({"title": "Log", "body": document.text}) + "\n"
    job(project, items={"rows": "rows.jsonl"})
    project.run()
    assert project.results()[0]["records"] == document.records
    assert len(server.requests) > 2 and all(items_in(seen)[0].row["title"] == "Log" for seen in server.requests)


def test_a_long_row_gets_its_label_in_the_short_form(project, serve):
    def respond(seen):
        [item] = items_in(seen)
        return {"items": [[1, "odd" if "odd" in item.text else "even"]]}

    server = serve(respond)
    project["rows.csv"] = f"n\n{'word ' * 3000}odd\n"
    project.rows_recipe(budget={"context_tokens": CONTEXT})
    project.run()
    assert project.results()[0]["label"] == "odd" and merged(items_in(server.requests[-1])[0])


def test_only_the_fields_that_need_it_are_merged_by_the_model(project, serve):
    def answer(item):
        if lines := merged(item):
            counts = [line["result"]["about"]["pages"] for line in lines]
            return {"result": {"about": {"pages": sum(counts)}, "best": ["x"], "kind": "junk", "tags": "junk"}}
        number = int(item.attributes["part"][0])
        about = {"title": "Manual" if number == 2 else "", "pages": 0 if "piece" in item.attributes else 5}
        return {"result": {"about": about, "kind": "log", "tags": ["a", f"t{number}"], "best": [f"b{number}"]}}

    server = serve(each(answer))
    one_document(project)
    texts = {"type": "array", "items": TEXT}
    tags = {"anyOf": [{"$ref": "#/$defs/tags"}, {"type": "null"}]}
    about = schema(title={**TEXT, "minLength": 1}, pages=NUMBER)
    whole = schema(about=about, kind={"enum": ["log", "memo"]}, tags=tags, best={**texts, "maxItems": 1})
    job(project, {**whole, "$defs": {"tags": {**texts, "uniqueItems": True, "minItems": 3}}}, context=4000)
    project.run()
    parts, [row] = max(filter(None, map(part_of, server.requests))), project.results()
    assert (row["about"], row["kind"], row["best"]) == ({"title": "Manual", "pages": 5 * parts}, "log", ["x"])
    assert row["tags"] == ["a", *(f"t{number}" for number in range(1, parts + 1))]
    [lines] = filter(None, (merged(items_in(seen)[0]) for seen in server.requests))
    assert [line["result"] for line in lines] == [{"about": {"pages": 5}, "best": [f"b{n + 1}"]} for n in range(parts)]


def test_what_an_overlap_adds_to_a_total_is_taken_off_again(project, serve):
    def answer(item):
        if lines := merged(item):
            totals = (line["result"]["total"] - line.get("counted_twice", {"total": 0})["total"] for line in lines)
            return {"result": {"total": sum(totals)}}
        records = records_in(item.text)
        return {"result": {"records": records, "total": sum(record["code"] for record in records)}}

    serve(each(answer))
    records = one_document(project)
    job(project, schema(**RECORDS["properties"], total=NUMBER))
    project.run()
    assert project.results()[0]["total"] == sum(record["code"] for record in records)


def test_an_empty_part_is_no_failure_and_a_failed_part_is_not_empty(project, serve):
    broken = {"bad.txt": {"problem": "it is garbled"}, "misfit.txt": {"result": {"records": [{"code": "x"}]}}}

    def respond(seen):
        [item] = items_in(seen)
        if part_of(seen) == 2 and item.path in (*broken, "refused.txt") and not is_mended:
            return each(lambda _: broken[item.path])(seen) if item.path in broken else Refusal()
        if naive(seen):
            return finding(naive)(seen)
        return each(lambda _: NOTHING if "merely lacks" in seen.last_user else {"problem": "I see no fault"})(seen)

    server, is_mended = serve(respond), False
    for name in ("bad", "good", "misfit", "refused"):
        project[f"{name}.txt"] = "FAULT 1: leak END\n" + "Some prose.\n" * 900
    project["none.txt"] = "Some prose.\n" * 900
    job(project)
    project.run(code=1)
    reasons = {failure["item"]: failure["reason"] for failure in project.status()["failures"]}
    assert list(reasons) == ["bad.txt", "misfit.txt", "refused.txt"] and all("part 2 of" in r for r in reasons.values())
    assert "garbled" in reasons["bad.txt"] and "records[0]" in reasons["misfit.txt"]
    is_mended, server.requests[:] = True, []
    project.cli("resume", "--retry", "--yes")
    assert [len(row["records"]) for row in project.results()] == [1, 1, 1, 0, 1]
    assert 1 not in map(part_of, server.requests)


def test_a_failed_check_asks_again_only_about_the_part_that_it_quotes(project, serve):
    def spoiling(seen):
        is_spoilt = part_of(seen) == 2 and "<retry" not in seen.last_user
        return [*naive(seen), *([{"code": 7, "text": "made up"}] if is_spoilt else [])]

    server = serve(finding(spoiling))
    records = one_document(project)
    job(project, check="! grep -o 'made .p'")
    project.run()
    assert project.results()[0]["records"] == records
    assert [part_of(seen) for seen in server.requests if "<retry" in seen.last_user and part_of(seen)] == [2]


def fold(item):
    if lines := merged(item):
        assert all(line["rows"] == line["result"]["count"] for line in lines)
        total = sum(line["result"]["count"] for line in lines)
    else:
        total = len([json.loads(line) for line in item.text.splitlines()])
    assert total == int(item.attributes["rows"])
    return {"result": {"count": total, "summary": f"{total} rows. {'More words. ' * 50}"}}


def large_group(project, rows):
    project["rows.csv"] = "area,text\n" + "".join(f"api,{n:04} {'word ' * 60}\n" for n in range(rows))
    job(project, schema(count=NUMBER, summary=TEXT), items={"rows": "rows.csv", "group_by": "area"})


def test_a_row_too_large_for_any_part_fails_its_group_before_a_request(project, serve):
    server = serve(each(fold))
    large_group(project, 40)
    project["rows.csv"] += f"api,{'word ' * 3000}\n"
    assert "one of its rows alone is more than the context budget" in project.run(code=1).text
    assert server.requests == []


def test_a_large_group_is_folded_in_stages_that_outlast_a_pause_and_kills(project, serve):
    server = serve(each(fold))
    large_group(project, 200)
    project.run("--budget-tokens", "14000", code=3)
    assert server.requests and project.counts() == {"pending": 1}
    project.cli("resume", "--yes", "--retry", "--budget-tokens", "35000", code=3)
    assert not asked_twice(server)
    kills = 0
    while project.cli("resume", "--yes", "--budget-tokens", "9999999", die_at=14, code=None).code:
        assert (kills := kills + 1) < 12
    assert kills and project.results()[0]["count"] == 200
    assert sum("merge" in items_in(seen)[0].attributes for seen in server.requests) > 2
    assert max(seen.usage.prompt for seen in server.requests) <= CONTEXT
    with closing(sqlite3.connect(project.ledger_file())) as ledger:
        answered = ledger.execute("SELECT sent FROM transcripts WHERE reply IS NOT NULL").fetchall()
    assert len(answered) == len(set(answered))


def test_parts_are_asked_anew_after_an_undo_a_comment_or_another_model(project, serve):
    server = serve(finding(naive))
    one_document(project, pages=5)
    job(project)

    def parts_asked(*command, code=0):
        server.requests.clear()
        project.cli(*command, code=code)
        return sorted(filter(None, map(part_of, server.requests)))

    run = ("run", project.recipe_file, "--yes")
    every = parts_asked(*run)
    assert len(every) > 1 and parts_asked(*run, "--fresh") == []
    project.cli("undo", "--batch", "1")
    assert parts_asked("resume", "--retry", "--yes") == every
    project.cli("undo", "--batch", "2")
    assert parts_asked("resume", "--retry", "--yes") == every
    server.requests.clear()
    review(project, "r 1", "Look again.", "q")
    assert sorted(filter(None, map(part_of, server.requests))) == every
    assert all("Look again." in seen.last_user for seen in server.requests)
    assert 1 in parts_asked(*run, "--fresh", "--no-cache", "--budget-tokens", "9000", code=3)
    assert parts_asked("resume", "--yes", "--model", "compatible/other", "--budget-tokens", "999999") == every


def test_a_scan_and_a_long_pdf_are_converted_part_by_part(project, serve):
    def respond(seen):
        [item] = items_in(seen)
        pages = re.findall(r"^\[page (\d+)\]", item.text, re.MULTILINE)
        if item.path == "long.pdf" and len(pages) > 3:
            return CutOff()
        assert item.path == "long.pdf" or [picture.caption.split()[-1] for picture in seen.pictures] == pages
        text = "\n\n".join(f"# The same page {page}" for page in pages)
        return each(lambda _: {"files": [{"path": item.attributes["target"], "text": text}]} if text else NOTHING)(seen)

    server = serve(respond)
    images = [Image.new("L", (60, 60), 5 * page) for page in range(45)]
    images[0].save(project.root / "scan.tiff", save_all=True, append_images=images[1:])
    project["long.pdf"] = as_pdf(plant(3, 9).pages)
    project.agent_recipe(items={"files": ["*.tiff", "*.pdf"], "target": "{stem}.md"}, budget={"context_tokens": 9000})
    project.run()
    for name, pages in (("scan.md", 45), ("long.md", 9)):
        assert project[name] == "\n\n".join(f"# The same page {page + 1}" for page in range(pages)) + "\n"
    sent = [len(seen.pictures) for seen in server.requests if items_in(seen)]
    assert (max(sent), sum(sent)) == (20, 45)


def test_a_batch_of_images_keeps_to_the_most_pictures_and_the_estimate_counts_them(project, serve):
    server = serve(each(lambda _: {"result": {"records": []}}))
    for number in range(25):
        Image.new("L", (560, 560), number).save(project.root / f"{number}.png")
    job(project, context=48_000, items={"files": "*.png"}, batch={"size": 25})
    said = project.run().text
    assert [len(seen.pictures) for seen in server.requests if items_in(seen)] == [20, 5]
    assert "in 2 requests" in said and int(re.search(r"Estimate: ([\d,]+)", said)[1].replace(",", "")) > 25 * 400


def test_the_preview_counts_parts_and_pays_for_none(project, serve):
    server = serve(planning([{"strategy": "agent", "instructions": "List them."}], finding(naive)))
    records = one_document(project, pages=12)
    job(project, instructions=None)
    said = project.cli("plan", project.recipe_file).text
    assert "sent in parts: 1 item" in said and all(map(is_planner, server.requests))
    project.run()
    expected, asked = int(re.search(r"in (\d+) requests", said)[1]), len(server.requests) - 1
    assert project.results()[0]["records"] == records and 0.7 < expected / asked < 1.4


def test_the_batch_engine_sends_parts_directly_and_says_so(project, serve):
    server = serve(finding(naive))
    records = one_document(project, pages=5)
    job(project, models={"worker": "anthropic/claude-haiku-5-5"})
    assert "Those are sent directly" in project.run("--engine", "batch").text
    assert project.results()[0]["records"] == records and not any(seen.batched for seen in server.requests)
