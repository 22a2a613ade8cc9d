from tests.review.helpers import obedient, piped, review
from tests.support.project import MODEL, REPLACE, asked_ids, each, items_in, parity

PRICES = {MODEL: {"input": 1000, "output": 1000}}


def scripted(project, files=6, *flags, **keys):
    project.fill(files)
    project.recipe(**{"script": REPLACE, "batch": {"size": 2}, **keys})
    project.run(*flags)


def test_verdicts_are_stored_and_a_review_goes_on_from_them(project):
    scripted(project, check="echo looked at {path}")
    first = review(project, "what", "y", "n 9", "n f003.txt", "q").out
    assert "check: looked at f001.txt" in first and "-old 1\n+new 1" in first and "no requests" in first
    assert "does nothing here" in first and "No such item" in first and "2 items kept, 1 undone, 3 to review" in first
    second = review(project, "y", "k", "n", "y").out
    assert "Batch 1" not in second and "f003.txt  taken back" in second and "f004.txt  kept" in second
    assert project.texts() == ["new 1\n", "new 2\n", "old 3\n", "old 4\n", "new 5\n", "new 6\n"]
    assert "No batch waits" in review(project).out


def test_a_conflict_is_shown_and_the_review_goes_on(project):
    scripted(project, 4)
    project["f001.txt"] = "mine\n"
    shown = review(project, "n", "j", "n", code=1).out
    assert "f001.txt: the same lines have been edited" in shown
    assert project.texts() == ["mine\n", "new 2\n", "old 3\n", "old 4\n"]


def test_a_redo_shows_the_comment_and_the_last_answer_and_leaves_the_cache_out(project, serve):
    server = serve(obedient)
    project.fill(4)
    project.agent_recipe(batch={"size": 2, "concurrency": 1}, prices=PRICES, verify="true")
    project.run("--limit", "2")
    shown = review(project, "r 1", "Write better please", "n", "y", "r", "Write best", "y", "y").out
    assert asked_ids(server) == ["1", "2", "1", "1"] and project.counts() == {"done": 2, "pending": 2}
    assert "+new 1" in server.requests[1].last_user and server.requests[1].checkpoint == server.requests[0].checkpoint
    assert all(text in server.requests[2].last_user for text in ("+better 1", "Write better", "Write best"))
    assert "redone for: Write better" in shown and "Batch 3 of 3" in shown
    assert f"1 request, {server.requests[1].usage.total:,} tokens" in shown.partition("Batch 2 of")[2]
    project.cli("resume", "--yes")
    assert project.texts() == ["best 1\n", "new 2\n", "best 3\n", "best 4\n"]  # The second comment was pinned.
    project.cli("notes", "--unpin", 1)
    project.fill(2)
    project.run("--fresh", "--limit", "2")
    assert asked_ids(server)[6:] == ["1"] and project["f001.txt"] == "new 1\n"


def test_a_script_alone_needs_a_model_for_a_redo(project, serve):
    scripted(project, 2)
    shown = review(project, "r", "Write better", "y", "q", code=1).out
    assert "a script cannot follow a comment" in shown and "--model" in shown
    assert project.counts() == {"done": 2} and "better" not in project.cli("notes").out
    serve(obedient)
    review(project, "r 2", "Write better", "n", "a", flags=["--model", MODEL])
    assert project.texts() == ["new 1\n", "better 2\n"] and project.status()["state"] == "finished"


def test_the_comment_survives_a_kill(project, serve):
    def kill_once(seen):
        if len(server.requests) == 1:
            command.signal(9)
        return obedient(seen)

    script = REPLACE.replace("    return", "    if item.id == '3': raise Defer('odd')\n    return")
    scripted(project, 3, "--limit", "2", script=script)
    server = serve(kill_once)
    command = project.start("review", "--model", MODEL, prepare=piped(project, "r", "Write better", "n"))
    assert command.wait().killed
    project.cli("resume", "--yes", code=1)
    # What the script defers still fails: the plan has no sub-agent of its own.
    assert project.texts() == ["better 1\n", "better 2\n", "old 3\n"] and "3" not in asked_ids(server)


def test_a_pin_that_does_not_fit_changes_nothing(project, serve):
    server = serve(obedient)
    scripted(project, 1, budget={"notes_tokens": 0}, models={"worker": MODEL})
    assert "no room for notes" in review(project, "r", "Write better", "y", code=1).out
    assert project.texts() == ["new 1\n"] and not server.requests


def test_rows_are_reviewed_with_their_tries_and_the_output_follows(project, serve):
    def answer(seen):
        if "<review" in seen.last_user or len(server.requests) > 1:
            return each(parity)(seen)
        return {"items": [{"id": item.id, "result": {"label": "odd"}} for item in items_in(seen)[:2]]}

    server = serve(answer)
    project.fill_rows(3)
    project.rows_recipe()
    project.run()
    shown = review(project, "r 2", "Two is even.", "", "n 1", "y", "y").out
    assert ' {"n": "1"}\n+label: odd' in shown and "2 tries" in shown
    assert [row.get("label") for row in project.results()] == [None, "even", "odd"]


def test_undo_takes_one_item(project):
    scripted(project, 2)
    project.cli("undo", "--item", "f002.txt")
    assert project.texts() == ["new 1\n", "old 2\n"]
    assert "Nothing of 2 is in place" in project.cli("undo", "--item", "2", code=2).err
    assert "--batch N" in project.cli("undo", code=2).err
