import pytest

from tests.engines.helpers import ANTHROPIC, BATCH
from tests.review.helpers import review
from tests.support.project import LABELS, MODEL, REPLACE, asked_ids, each, is_planner, items_in, parity, replace_old
from tests.support.server import Calls

RENAME = 'def transform(item):\n    return Change(rename_to=item.path.replace(".txt", ".md"))\n'
FAIL_SECOND = 'def transform(item):\n    assert "2" not in item.text\n    return item.text.replace("old", "new")\n'


def append(name, **keys):
    """Applied twice, out of order or not at all, it shows."""
    return {"name": name, "script": f'def transform(item):\n    return item.text + "{name}\\n"\n', **keys}


def states(project):
    return [step["state"] for step in project.status()["steps"]]


def test_each_step_lists_what_the_one_before_has_made(project):
    project.fill(3)
    project.recipe(steps=[{"name": "rename", "script": RENAME}, append("mark", items={"files": "*.md"})])
    before = project.tree()
    project.run()
    assert [project[f"f00{n}.md"] for n in (1, 2, 3)] == [f"old {n}\nmark\n" for n in (1, 2, 3)]
    assert (project.counts(), states(project)) == ({"done": 6}, ["finished", "finished"])
    project.cli("rewind", "--to", 0)
    assert project.tree() == before


def test_the_limit_counts_across_steps_and_a_rewind_is_done_again_once(project):
    project.fill(3)
    project.recipe(steps=[append("a"), append("b"), append("c")], batch={"size": 1})
    project.run("--limit", 3)
    assert (project.status()["state"], states(project)) == ("paused", ["finished", "waiting", "waiting"])
    project.cli("resume", "--yes", "--limit", 4)
    assert project.texts() == ["old 1\na\nb\nc\n", "old 2\na\nb\n", "old 3\na\nb\n"]
    project.cli("rewind", "--to", 2)
    project.run()
    assert project.texts() == [f"old {n}\na\nb\nc\n" for n in (1, 2, 3)]
    assert project.status()["state"] == "finished"


@pytest.mark.parametrize("first", [{"script": FAIL_SECOND}, {"script": REPLACE, "verify_at_end": "false"}])
def test_a_step_that_went_wrong_holds_the_next_until_the_user_says(project, first):
    project.fill(3)
    project.recipe(steps=[{"name": "first", **first}, append("second")])
    assert "resume --keep-going" in project.run(code=1).text
    project.cli("resume", "--yes", code=1)
    assert (project.status()["state"], "second" in "".join(project.texts())) == ("paused", False)
    project.cli("resume", "--yes", "--keep-going", "--limit", 1, code=1)
    project.cli("resume", "--yes", code=1)
    assert [text.count("second") for text in project.texts()] == [1, 1, 1]


def test_a_later_step_follows_an_item_that_is_mended_afterwards(project):
    project.fill(3)
    upper = 'def transform(item):\n    return item.text.replace("new", "NEW")\n'
    steps = [{"name": "first", "script": FAIL_SECOND}, {"name": "second", "script": upper}]
    project.recipe(steps=steps)
    project.run("--keep-going", code=1)
    project.recipe(steps=[{"name": "first", "script": REPLACE}, steps[1], append("added")])
    project.cli("resume", "--yes", "--retry", "--recipe", project.recipe_file)
    assert project.texts() == [f"NEW {n}\nadded\n" for n in (1, 2, 3)]
    project.recipe(steps=steps[::-1])
    assert "first, which has started" in project.cli("resume", "--recipe", project.recipe_file, code=2).text


def test_a_kill_at_any_write_loses_no_step_and_repeats_none(project):
    project.recipe(steps=[append("a", verify="true"), append("b", verify="grep -q a {paths}")])
    project.fill(2)
    for point in range(1, 100):
        # Each try goes on from the last one's kill, so the kills fall at ever later writes.
        if not project.run(die_at=point, code=None).killed or project.texts() == ["old 1\na\nb\n", "old 2\na\nb\n"]:
            break
    project.cli("resume", "--yes")
    assert point > 5
    assert (project.texts(), project.counts()) == (["old 1\na\nb\n", "old 2\na\nb\n"], {"done": 4})


def test_each_step_has_its_own_plan_and_decisions_under_one_budget(project, serve):
    def answer(seen):
        word = "eins" if "German" in seen.text else "un"
        if is_planner(seen):
            return {"strategy": "agent", "instructions": f"Write {word}."}
        entries = [{"id": i.id, "files": [{"path": i.path, "text": f"{i.text}{word}\n"}]} for i in items_in(seen)]
        return {"items": entries, "notes": [{"key": "term:old", "text": word}]}

    server = serve(answer)
    project.fill(2)
    steps = [{"name": "de", "task": "Add German."}, {"name": "fr", "task": "Add French."}]
    project.recipe(steps=steps, models={"worker": MODEL, "planner": MODEL})
    project.run("--limit", 2)
    usage = project.status()["usage"]
    spent = usage["input_tokens"] + usage["output_tokens"] + usage["cache_read_tokens"]
    assert "Step fr" in project.cli("resume", "--yes", "--budget-tokens", spent + 10, code=3).text
    project.cli("resume", "--yes", "--budget-tokens", 10**6)
    assert project.texts() == ["old 1\neins\nun\n", "old 2\neins\nun\n"]
    assert (sum(map(is_planner, server.requests)), len(asked_ids(server))) == (2, 4)


def test_rows_that_one_step_writes_are_the_items_of_the_next(project, serve):
    server = serve(each(parity))
    project.fill_rows(3)
    note = 'def transform(item):\n    return item.row["label"]\n'
    label = {"name": "label", "instructions": "Do it.", "output": {"path": "out.csv", "schema": LABELS}}
    write = {"name": "write", "script": note, "items": {"rows": "out.csv", "target": "notes/{n}.txt"}}
    project.recipe(items={"rows": "rows.csv"}, models={"worker": MODEL}, steps=[label, write])
    project.run()
    project.fill_rows(4)
    project.cli("resume", "--yes", "--refresh")
    assert [project[f"notes/{n}.txt"] for n in (1, 2, 3, 4)] == ["odd", "even", "odd", "even"]
    assert len(asked_ids(server)) == 4


def test_a_preview_names_the_steps_that_it_could_not_try(project):
    project.fill(2)
    replace = {"name": "replace", "script": REPLACE, "items": {"matching": "old"}}
    project.recipe(steps=[replace, {"name": "rename", "script": RENAME}])
    assert "Not previewed: rename" in project.cli("plan", project.recipe_file).text
    assert "Not previewed: rename" in project.run("--dry-run", "--exit-code", code=1).text
    project.run()
    project.run("--dry-run", "--exit-code")
    project["late.txt"] = "new\n"
    assert "late.md" in project.run("--dry-run", "--exit-code", code=1).out


def test_a_later_step_that_could_never_start_is_refused_at_once(project):
    project.fill(1)
    project.recipe(steps=[append("a"), {"name": "b", "instructions": "Do it."}])
    assert "Step b" in project.run(code=2).text
    project.recipe(steps=[append("a"), append("b", items={"files": "srcc/*.txt"})])
    assert "srcc" in project.run(code=3).text
    assert project.texts() == ["old 1\na\n"]


def test_steps_go_through_a_batch_api_one_after_another(project, serve):
    def entry(item):
        return replace_old(item) if "old" in item.text else {"edits": [{"old": "new", "new": "newer"}]}

    server = serve(each(entry))
    server.batches.hold = True
    project.fill(3)
    project.agent_recipe(models={"worker": ANTHROPIC}, steps=[{"name": "a"}, {"name": "b", "task": "Go further."}])
    project.run(*BATCH, "--detach")
    server.batches.finish()
    project.cli("resume", "--yes", "--detach")
    assert (states(project), len(project.status()["submissions"])) == (["finished", "started"], 1)
    server.batches.finish()
    project.cli("resume", "--yes")
    assert project.texts() == [f"newer {n}\n" for n in (1, 2, 3)]
    assert [seen.batched for seen in server.requests] == [True, True]


def test_a_redo_in_an_early_step_reaches_the_later_ones(project, serve):
    serve(each(lambda item: {"edits": [{"old": "old", "new": "better"}]}))
    project.fill(2, "old\n\n\nend {n}\n")
    copy = {"name": "copy", "script": "def transform(item):\n    return item.text\n", "items": {"target": "{stem}.md"}}
    project.recipe(steps=[{"name": "edit", "script": REPLACE}, copy], models={"worker": MODEL})
    project.run()
    review(project, "r f001.txt", "Say better.", "n", "q")
    assert (project["f001.md"], project["f002.md"]) == ("better\n\n\nend 1\n", "new\n\n\nend 2\n")


def test_columns_that_one_step_hides_are_hidden_from_the_next(project, serve):
    looks = Calls(("read_file", {"path": "rows.csv"}), ("search", {"text": "PRIV"}))
    server = serve(lambda seen: each(parity)(seen) if seen.tool_results else looks)
    project["rows.csv"] = "n,private\n1,PRIVATE\n"
    steps = [
        {"name": name, "task": name, "items": {"rows": rows}, "output": {"path": f"{name}.csv", "schema": LABELS}}
        for name, rows in (("a", "rows.csv"), ("b", "a.csv"))
    ]
    project.agent_recipe(items={"columns": ["n"]}, steps=steps)
    project.run()
    assert [b"PRIVATE" in seen.raw for seen in server.requests] == [False] * 4


def test_the_flags_of_run_hold_for_later_steps_after_an_edit(project, serve):
    server = serve(each(lambda item: {"edits": []}))
    project.fill(2)
    first, last = {"name": "first", "script": FAIL_SECOND}, {"name": "last", "instructions": "Do it."}
    project.recipe(steps=[first, last])
    project.run("--model", MODEL, "--keep-going", "--limit", 1)
    project.recipe(steps=[first, {**last, "name": "new", "task": "Other.", "models": {"worker": MODEL}}, last])
    project.cli("resume", "--yes", "--recipe", project.recipe_file, code=1)
    assert [seen.model for seen in server.requests] == ["test", "test"]


def test_an_early_verify_at_end_is_not_run_again_without_new_work(project):
    project.fill(1)
    project.recipe(steps=[append("a", verify_at_end="! grep b f001.txt"), append("b")])
    project.run()
    project.cli("resume", "--yes", "--refresh")
    assert project.texts() == ["old 1\na\nb\n"]


def test_a_rename_is_not_undone_from_under_a_later_edit(project):
    project.fill(1)
    move = 'def transform(item):\n    return Change(rename_to="f001.md")\n'
    edit = 'def transform(item):\n    return item.text + "more\\n"\n'
    steps = [{"name": "move", "script": move}, {"name": "edit", "items": {"files": "*.md"}, "script": edit}]
    project.recipe(steps=steps)
    project.run()
    assert "f001.md: a later batch has changed it" in project.cli("undo", "--batch", "1", code=1).err
    assert project["f001.md"] == "old 1\nmore\n" and not project.status()["problems"]
    project.cli("undo", "--item", "f001.md")
    assert project["f001.txt"] == "old 1\n"
