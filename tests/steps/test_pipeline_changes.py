"""A pipeline's later steps stay true to the earlier ones. Scripts do the work, so that these tests are quick."""

import json
import random

import yaml

LETTER = """def transform(item):
    if item.row["word"] == "bad":
        raise ValueError
    return {"letter": item.row["word"][0]}
"""


def step(name, items, gives):
    script = gives if gives.startswith("def") else f"def transform(item):\n    return {gives}\n"
    output = {} if "target" in items else {"output": {"path": f"{name}.jsonl", "schema": {"type": "object"}}}
    return {"name": name, "task": name, "items": items, "script": script, **output}


FIRST = step("first", {"rows": "rows.csv"}, LETTER)
JOINED = step("out", {"from": "first", "group_by": "letter"}, '{"all": [row["word"] for row in item.rows]}')


def write(project, *steps):
    project.recipe_file.write_text(yaml.safe_dump({"steps": steps}))


def set_words(project, *words):
    project["rows.csv"] = "".join(f"{word}\n" for word in ("word", *words))


def test_any_order_of_undo_rewind_and_refresh_ends_as_a_fresh_run_would(project):
    chance, words = random.Random(3), ["ant", "bee", "cow"]
    write(project, FIRST, JOINED)
    set_words(project, *words)
    project.run()
    for command in chance.sample(["undo --item first:2", "undo --item out:1", "rewind --to 1", "resume --refresh"], 4):
        if "refresh" in command:
            set_words(project, *(words := chance.sample(["asp", "bat", *words], 4)))
        project.cli(*command.split())
        done = {row["word"] for row in map(json.loads, project["first.jsonl"].splitlines()) if "letter" in row}
        assert {word for row in project.results() for word in row.get("all", ())} <= done
    project.cli("resume", "--retry")
    letters = dict.fromkeys(word[0] for word in words)
    assert project.results() == [{"letter": each, "all": [w for w in words if w[0] == each]} for each in letters]


def test_a_step_with_no_rows_does_not_keep_those_of_an_earlier_run(project):
    write(project, FIRST, step("out", {"from": "first", "where": {"letter": "z"}}, "{}"))
    set_words(project, "ant")
    project["out.jsonl"] = '{"word": "zebra"}\n'
    assert "Its old content is in" in project.run().text
    assert project.results() == []


def test_columns_that_no_row_happens_to_have_are_no_slip(project):
    whole = step("whole", {"from": "out", "where": {"_missing": None}}, '{"ok": 1}')
    write(project, FIRST, JOINED, whole)
    set_words(project, "ant")
    project.run()
    assert json.loads(project["whole.jsonl"]) == {"letter": "a", "all": ["ant"], "ok": 1}
    set_words(project, "bad")
    project.cli("resume", "--refresh", "--keep-going", code=1)
    assert [row["_missing"] for row in project.results()] == [1]


def test_the_target_of_a_row_that_leaves_and_comes_back_is_that_rows_again(project):
    write(project, FIRST, step("files", {"from": "first", "target": "{letter}.md"}, 'item.row["word"]'))
    set_words(project, "ant", "bee")
    project.run()
    set_words(project, "asp")
    assert "they were made from are gone: b.md (id 2)." in project.cli("resume", "--refresh").text
    project.cli("undo", "--item", "files:2")
    set_words(project, "ant", "bee")
    project.cli("resume", "--refresh", "--retry")
    assert (project["a.md"], project["b.md"]) == ("ant", "bee")


def test_rows_that_cannot_be_listed_again_are_never_passed_over(project):
    write(project, FIRST, step("out", {"from": "first", "id": "letter"}, '{"ok": 1}'))
    set_words(project, "ant", "bee")
    project.run()
    project["first.jsonl"] = project["first.jsonl"].replace('"b"', '"a"')
    assert "still have their old rows" in project.cli("undo", "--item", "out:a").text
    assert "the id 'a' is also on" in project.cli("resume", code=2).text


def test_mending_a_row_of_another_job_reopens_none_of_its_other_rows(project):
    write(project, FIRST, JOINED)
    project["rows.csv"] = "word,_error\nant,\n,refused\n"
    project.run("--keep-going", code=1)
    set_words(project, "ant", "bee")
    said = project.cli("resume", "--refresh").text
    assert "first: Listed the items again: 1 new, 0 reopened, 1 retired, 1 as before" in said
    assert "out: Listed the items again: 1 new, 0 reopened, 0 retired, 1 as before" in said


def test_groups_go_by_the_value_and_a_name_with_two_meanings_is_pointed_out(project):
    first = step("first", {"rows": "rows.jsonl"}, '{"v": "new"}')
    write(project, first, step("out", {"from": "first", "group_by": "v"}, '{"count": len(item.rows)}'))
    project["rows.jsonl"] = "".join(f"{json.dumps({'v': v})}\n" for v in (1, 1.0, "a", "a ", None, " ", []))
    assert "For that step's result, write 'v_result'" in project.run().text
    assert project.results() == [{"v": 1, "count": 2}, {"v": "a", "count": 2}, {"v": None, "count": 3}]
