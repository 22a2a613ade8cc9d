import pytest

from tests.support.project import asked_ids, gate, items_in, wait_for
from tests.support.server_records import Calls

TOOLS = {"test": "touch left-behind; ! grep -n old {path}"}
DONE = {"items": [{"id": "1", "edits": []}]}
RUN = ("run", {"name": "test"})


def edit(old, new):
    return ("edit", {"edits": [{"old": old, "new": new}]})


def in_turn(*replies):
    replies = list(replies)
    return lambda seen: replies.pop(0)


def test_it_edits_runs_and_edits_again_and_the_fork_is_dropped(project, serve):
    project["f1.txt"], project["f2.txt"] = "old a\nold b\n", "fine\n"
    project.agent_recipe(tools=TOOLS)
    seen_on_disk = []

    def second(seen):
        seen_on_disk.append(project["f1.txt"])
        return Calls(edit("old b", "new b"), RUN, ("read_file", {"path": "f1.txt"}))

    replies = [lambda _: Calls(edit("old a", "new a"), RUN), second, lambda _: DONE]
    server = serve(lambda seen: replies.pop(0)(seen) if replies else {"items": [{"id": "2", "edits": []}]})
    assert "tools.test: touch" in project.run().err
    results = server.requests[2].tool_results
    assert "exited with 1:\n2:old b" in results[1] and results[3:] == ["test passed.", "new a\nnew b\n"]
    assert seen_on_disk == ["old a\nold b\n"] and set(project.tree()) == {"f1.txt", "f2.txt"}
    assert project["f1.txt"] == "new a\nnew b\n" and not server.requests[3].tool_results


def test_the_model_only_picks_a_name_and_is_held_to_writable(project, serve):
    project["f1.txt"] = "old\n"
    project.agent_recipe(tools=TOOLS)
    calls = [("run", {"name": f"test; touch {project.outside}/ran"}), ("edit", {"files": [{"path": "x", "text": "x"}]})]
    server = serve(in_turn(Calls(*calls), DONE))
    project.run()
    refusals = server.requests[1].tool_results
    assert "must be one of: test" in refusals[0] and "`writable` does not cover" in refusals[1]
    assert not (project.outside / "ran").exists() and project.counts() == {"unchanged": 1}


def test_edits_that_are_given_again_at_the_end_are_made_once(project, serve):
    project["f1.txt"] = "a\n"
    project.agent_recipe(tools=TOOLS)
    serve(in_turn(Calls(edit("a", "a b")), {"items": [{"id": "1", "edits": [{"old": "a", "new": "a b"}]}]}))
    project.run()
    assert project["f1.txt"] == "a b\n"


def test_turns_are_bounded_and_the_next_try_has_the_draft(project, serve):
    project["f1.txt"] = "old\n"
    project.agent_recipe(tools=TOOLS)

    def respond(seen):
        if "draft=" in seen.text or not items_in(seen):
            return DONE
        return Calls(("list_files", {})) if seen.tool_results else Calls(edit("old", "new"))

    server = serve(respond)
    project.run()
    assert project["f1.txt"] == "new\n" and len(asked_ids(server)) == 18


def test_a_kill_while_a_command_runs_keeps_the_draft(project, serve):
    project["f1.txt"] = "old\n"
    waits, reached, _ = gate(project)
    project.agent_recipe(tools={"test": waits})
    server = serve(in_turn(Calls(edit("old", "new"), RUN), DONE))
    running = project.start_run()
    wait_for(reached.exists)
    running.kill()
    assert project["f1.txt"] == "old\n"
    project.cli("resume", "--yes")
    assert project["f1.txt"] == items_in(server.requests[1])[0].text == "new\n"


def test_an_edit_that_was_taken_back_can_be_given_at_the_end(project, serve):
    project["f1.txt"] = "old\n"
    project.agent_recipe(tools=TOOLS)
    serve(in_turn(Calls(edit("old", "new"), edit("new", "old")), {"items": [{"id": "1", **edit("old", "new")[1]}]}))
    project.run()
    assert project["f1.txt"] == "new\n"


@pytest.mark.parametrize("has_drafted", [False, True])
def test_a_save_to_another_file_is_not_written_over(project, serve, has_drafted):
    project["f1.txt"], project["index.md"] = "fine\n", "top\n"
    project.agent_recipe(tools=TOOLS, writable="index.md")
    write = ("edit", {"files": [{"path": "index.md", "text": "top\nf1\n"}]})
    replies = [Calls(("read_file", {"path": "index.md"}), *[write] * has_drafted), Calls(write, write), DONE]

    def respond(seen):
        if len(replies) == 2:
            project["index.md"] += "mine\n"
        return replies.pop(0)

    server = serve(respond)
    project.run()
    assert project["index.md"] == "top\nmine\n" and "read index.md as it is now" in server.requests[2].tool_results[-1]
