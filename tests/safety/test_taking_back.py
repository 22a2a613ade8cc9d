"""`undo`, `rewind`, `resume --retry` and `resume --recipe`."""

import shutil

import pytest

from tests.safety.helpers import MIXED, contents, counts, sql
from tests.support.project import APPEND, REPLACE, asked_ids, each, items_in, parity, replace_old


@pytest.fixture
def landed(project):
    """Batch 1 edits, batch 2 renames, and batch 3 deletes and creates. Gives the tree from before."""
    project.fill(3, "top\n\nold {n}\n")
    (project.root / "f003.txt").chmod(0o750)
    project.recipe(script=MIXED, writable=["moved/**", "new/**"], batch={"size": 1})
    before = project.tree()
    project.run()
    return before


def test_each_kind_of_change_is_undone_retried_and_rewound(project, landed):
    after = project.tree()
    project.cli("undo", "--batch", 2)
    assert project.tree() == {k: v for k, v in after.items() if "moved" not in k} | {"f002.txt": landed["f002.txt"]}
    assert "already" in project.cli("undo", "--batch", 2).out
    project.cli("resume", "--yes")
    assert counts(project) == {"done": 2, "undone": 1}
    project.cli("resume", "--retry", "--yes")
    assert (project.tree(), project.status()["batches"]) == (after, 4)
    project.cli("rewind", "--to", 1)
    assert (project.tree(), counts(project)) == ({**landed, "f001.txt": after["f001.txt"]}, {"done": 1, "pending": 2})
    project.run()
    assert project.tree() == after
    project.cli("rewind", "--to", 0)
    assert project.tree() == landed
    assert "1 to 6" in project.cli("rewind", "--to", 7, code=2).err


def test_the_users_edits_and_modes_are_merged(project, landed):
    for name in ("f001.txt", "moved/f002.md"):
        project[name] = project[name].replace("top", "user")
    (project.root / "f001.txt").chmod(0o700)
    project["new/mine.md"] = "mine\n"
    project.cli("rewind", "--to", 0)
    assert project.texts() == ["user\n\nold 1\n", "user\n\nold 2\n", "top\n\nold 3\n"]
    assert set(project.tree()) == {*landed, "new", "new/mine.md"}
    assert project.tree()["f001.txt"][1] == 0o700


def test_conflicts_change_nothing_and_name_the_files(project, landed):
    project["f001.txt"] = "top\n\nold 1\nmark, says the user\n"
    project["f002.txt"] = "another file under the old name\n"
    project["new/deep/made.md"] += "more\n"
    edited = contents(project)
    said = project.cli("rewind", "--to", 0, code=1).err
    assert all(name in said for name in ("f001.txt", "f002.txt", "new/deep/made.md"))
    # The deletion in this batch could be undone, but goes with the creation that cannot.
    assert "f001.txt" not in project.cli("undo", "--batch", 3, code=1).err
    project["f003.txt"] = edited["f003.txt"] = b"taken\n"
    assert "f003.txt" in project.cli("undo", "--batch", 3, code=1).err
    assert contents(project) == edited
    assert counts(project) == {"done": 3}


def test_nothing_is_undone_through_a_link(project, landed):
    shutil.move(project.root / "new", project.outside / "new")
    (project.root / "new").symlink_to(project.outside / "new")
    assert "new/deep/made.md" in project.cli("undo", "--batch", 3, code=1).err
    assert (project.outside / "new/deep/made.md").exists()
    assert not (project.root / "f003.txt").exists()


def test_damaged_originals_and_other_formats_are_refused(project, landed):
    after = project.tree()
    sql(project, "UPDATE contents SET data = 'junk' WHERE hash IN (SELECT before FROM changes WHERE batch = 1)")
    assert "stored copy of f001.txt" in project.cli("rewind", "--to", 0, code=2).err
    sql(project, "DELETE FROM contents")
    assert "damaged or missing" in project.cli("undo", "--batch", 3, code=2).err
    sql(project, "PRAGMA user_version = 999")
    stored = project.ledger_file().read_bytes()
    for command in (["status"], ["resume", "--yes"], ["undo", "--batch", 1]):
        assert "newer orchestrator" in project.cli(*command, code=2).err
    assert project.ledger_file().read_bytes() == stored
    project.ledger_file().write_bytes(b"junk" * 2000)
    assert "damaged" in project.cli("undo", "--batch", 1, code=2).err
    assert project.tree() == after


def test_a_batch_is_undone_from_under_later_ones_in_a_shared_file(project):
    project.fill(3)
    project["index.md"] = "# Index\n"
    script = 'def transform(item):\n    return Change(files={"index.md": open("index.md").read() + item.text})\n'
    project.recipe(script=script, writable=["index.md"], batch={"size": 1, "concurrency": 1})
    project.run()
    project.cli("undo", "--batch", 2)
    assert project["index.md"] == "# Index\nold 1\nold 3\n"
    assert "old 2" not in project.cli("diff").out
    project.cli("rewind", "--to", 0)
    assert project["index.md"] == "# Index\n"


def test_what_is_taken_back_leaves_the_cache_and_the_rest_stays(project, serve):
    server = serve(each(replace_old))
    project.fill(3)
    project.agent_recipe(batch={"size": 1, "concurrency": 1})
    project.run()
    project.cli("undo", "--batch", 1)
    project.cli("rewind", "--to", 2)
    project.fill(3)
    server.requests.clear()
    project.run("--fresh")
    assert [item.path for seen in server.requests for item in items_in(seen)] == ["f001.txt", "f003.txt"]
    assert project.texts() == ["new 1\n", "new 2\n", "new 3\n"]


def test_rows_are_retried_undone_and_rewound_around_the_users_edits(project, serve):
    stuck = {"2", "5"}
    server = serve(each(lambda item: {"problem": "no"} if item.row["n"] in stuck else parity(item)))

    def labels():
        return [row.get("label") or row["_error"].split(":")[0] for row in project.results()]

    project.fill_rows(6)
    project.rows_recipe(batch={"size": 3, "concurrency": 1})
    project.run(code=1)
    stuck.clear()
    server.requests.clear()
    project["out.jsonl"] = project["out.jsonl"].replace("odd", "mine", 1)
    project.cli("resume", "--retry", "--yes")
    assert len(asked_ids(server)) == 2
    assert labels() == ["mine", "even", "odd", "even", "odd", "even"]
    project.cli("undo", "--batch", 3)
    assert labels() == ["mine", "undone", "odd", "even", "undone", "even"]
    project.cli("rewind", "--to", 1)
    assert labels() == ["mine", "pending", "odd", "pending", "pending", "pending"]

    project["out.jsonl"] = edited = project["out.jsonl"].replace("pending", "the user's", 1)
    assert "left alone" in project.cli("resume", "--yes", code=1).text
    assert project["out.jsonl"] == edited
    (project.root / "out.jsonl").unlink()
    project.cli("resume", "--yes")
    assert labels() == ["odd", "even"] * 3


def test_an_edited_recipe_is_used_for_what_is_left(project):
    project.fill(3)
    project.recipe(script=APPEND, batch={"size": 1})
    project.run("--limit", 2)
    project.cli("undo", "--batch", 1)
    project.recipe(script=REPLACE, items={"files": "f001.txt"})
    assert "changes `items`" in project.cli("resume", "--recipe", project.recipe_file, "--yes", code=2).err
    project.recipe(script=REPLACE)
    said = project.run(code=2).err
    assert "--recipe" in said and "--fresh" in said
    project.cli("resume", "--recipe", project.recipe_file, "--yes")
    assert project.texts() == ["old 1\n", "old 2\nmark\n", "new 3\n"]
    project.recipe_file.unlink()
    project.cli("resume", "--retry", "--yes")
    assert project.texts() == ["new 1\n", "old 2\nmark\n", "new 3\n"]


def test_a_name_that_a_later_batch_took_is_a_conflict_even_with_equal_bytes(project):
    project.fill(2, "same\n")
    script = 'def transform(item):\n    return Change(rename_to=f"f00{int(item.path[3]) - 1}.txt")\n'
    project.recipe(script=script, batch={"size": 1, "concurrency": 1})
    before = project.tree()
    project.run(code=None)
    project.cli("resume", "--retry", "--yes")
    assert set(project.tree()) == {"f000.txt", "f001.txt"}
    assert "f001.txt" in project.cli("undo", "--batch", 1, code=1).err
    project.cli("rewind", "--to", 0)
    assert project.tree() == before


def test_a_damaged_copy_is_replaced_when_the_same_bytes_are_stored_again(project):
    project.fill(2, "old\n")
    project.recipe(script=REPLACE)
    project.run("--limit", 1)
    sql(project, "UPDATE contents SET data = 'junk' WHERE hash IN (SELECT before FROM changes)")
    project.run()
    project.cli("rewind", "--to", 0)
    assert project.texts() == ["old\n", "old\n"]


def test_a_damaged_copy_does_not_stand_in_when_its_file_is_changed_again(project):
    project.fill(1, "old\n" * 200)
    project.recipe(script=APPEND)
    project.run()
    project.cli("undo", "--batch", 1)
    sql(project, "UPDATE contents SET data = 'junk'")
    project.cli("resume", "--retry", "--yes")
    project.cli("undo", "--batch", 2)
    assert project.texts() == ["old\n" * 200]
