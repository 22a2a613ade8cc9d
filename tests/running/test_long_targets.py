"""Items that are longer than the context, in a job with a target."""

import json

import pytest

from orchestrator.workers.agent.parts.asking import PartFailed
from orchestrator.workers.agent.parts.target_text import join_texts
from tests.support.project import items_in

CONTEXT = 3000


def writing(text_for):
    def entry(item):
        if (text := text_for(item)) is None:
            return {"id": item.id, "problem": "nothing in this part"}
        return {"id": item.id, "files": [{"path": item.attributes["target"], "text": text}]}

    return lambda seen: {"items": [entry(item) for item in items_in(seen)]}


def job(project, **items):
    project.agent_recipe(items=items, budget={"context_tokens": CONTEXT, "notes_tokens": 0})


def test_the_texts_of_a_large_group_are_merged_in_stages(project, serve):
    def count(item):
        lines = [json.loads(line) for line in item.text.splitlines()]
        total = sum(int(line["result"]["text"].split()[0]) if "merge" in item.attributes else 1 for line in lines)
        return None if "void" in item.text else f"{total} rows. {'More words. ' * 50}"

    server = serve(writing(count))
    project["rows.csv"] = "area,text\n" + f"api,{'word ' * 60}\n" * 80 + f"none,{'void ' * 60}\n" * 25
    job(project, rows="rows.csv", group_by="area", target="summaries/{area}.md")
    assert "found nothing for the task" in project.run(code=1).text
    assert project["summaries/api.md"].startswith("80 rows.") and not (project.root / "summaries/none.md").exists()
    assert sum("merge" in item.attributes for seen in server.requests for item in items_in(seen)) > 1
    assert max(seen.usage.prompt for seen in server.requests) <= CONTEXT


def test_a_long_row_of_digits_is_cut_by_its_tokens_and_its_lists_are_joined(project, serve):
    server, numbers = serve(writing(lambda item: f"[{','.join(item.row['body'].split())}]")), list(range(1000, 2500))
    project["rows.jsonl"] = json.dumps({"name": "a", "body": " ".join(map(str, numbers))}) + "\n"
    job(project, rows="rows.jsonl", target="{name}.json")
    project.run()
    assert json.loads(project["a.json"]) == numbers
    for seen in filter(items_in, server.requests):
        assert len(seen.checkpoint) // 4 + len(items_in(seen)[0].row["body"]) <= CONTEXT


def test_texts_are_joined_as_suits_the_target():
    assert join_texts(["a,b\n1,2\n", "a,b\n1,2", "a,b", "3,4"], "t.csv") == "a,b\n1,2\n1,2\n3,4\n"
    assert join_texts(["1,2", "1,2"], "t.csv") == "1,2\n1,2\n"
    assert join_texts(["[1.10]", "[ ]", "[2]"], "t.json") == "[1.10,2\n]\n"
    assert json.loads(join_texts(['{"a": 1,', '"b": 2}'], "t.json")) == {"a": 1, "b": 2}
    with pytest.raises(PartFailed, match="one JSON value"):
        join_texts(['{"a": 1}', '{"a": 2}'], "t.json")
