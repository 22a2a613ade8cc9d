import pytest

from tests.support.project import each, items_in, replace_old

CHECK = "! grep -n old {path}"
MOST = "def transform(item):\n    return item.text.replace('old(', 'new(')"
TEXT = "old(1)\nold(2)\n# old\n"


def in_turn(*entries):
    entries = list(entries)
    return each(lambda item: entries.pop(0))


def edit(old, new, **more):
    return {"edits": [{"old": old, "new": new}], **more}


def shown(server):
    return [items_in(seen)[0].text for seen in server.requests]


def test_the_sub_agent_goes_on_from_what_the_script_got_right(project, serve):
    project["f1.txt"] = TEXT
    project.agent_recipe(script=MOST, check=CHECK)
    server = serve(in_turn(edit("# old", "# new")))
    project.run()
    assert project["f1.txt"] == TEXT.replace("old", "new") and shown(server) == ["new(1)\nnew(2)\n# old\n"]
    assert CHECK in server.requests[0].text and "3:# old" in server.requests[0].text
    project.cli("undo", "--batch", "1")
    assert project["f1.txt"] == TEXT


@pytest.mark.parametrize("engine", ["local", "batch"])
def test_a_deferral_hands_on_its_draft_and_its_reason(project, serve, engine):
    project["f1.txt"] = TEXT
    script = "def transform(item):\n    raise Defer('comments take judgment', draft=item.text.replace('old(', 'new('))"
    project.agent_recipe(script=script, models={"worker": "anthropic/claude-haiku-5-5"})
    server = serve(in_turn(edit("# old", "# new")))
    project.run("--engine", engine)
    assert project["f1.txt"] == TEXT.replace("old", "new") and "comments take judgment" in server.requests[0].text


def test_retries_add_up_also_across_a_failure_and_reach_the_cache(project, serve):
    project["f1.txt"] = TEXT
    project.agent_recipe(check=CHECK, batch={"attempts": 2})
    server = serve(in_turn(edit("old(1)", "new(1)"), edit("old(2)", "new(2)"), edit("# old", "# new")))
    project.run(code=1)
    assert project["f1.txt"] == TEXT
    project.cli("resume", "--retry", "--yes")
    assert shown(server) == [TEXT, "new(1)\nold(2)\n# old\n", "new(1)\nnew(2)\n# old\n"]
    assert "3:# old" in server.requests[2].text
    project["f1.txt"] = TEXT
    project.run("--fresh")
    assert project["f1.txt"] == TEXT.replace("old", "new") and len(server.requests) == 3


def test_edits_that_fit_are_kept_when_one_does_not(project, serve):
    project["f1.txt"] = TEXT
    project.agent_recipe()
    edits = [{"old": "old(1)", "new": "new(1)"}, {"old": "old(7)", "new": "x"}, {"old": "# old", "new": "# new"}]
    server = serve(in_turn({"edits": edits}, edit("old(2)", "new(2)")))
    project.run()
    assert project["f1.txt"] == TEXT.replace("old", "new") and "'old(7)' is not" in server.requests[1].text


@pytest.mark.parametrize("at_once", [False, True])
def test_restart_goes_back_to_the_original(project, serve, at_once):
    project["f1.txt"] = "old\n"
    project.agent_recipe(check="grep -x new {path}", batch={"attempts": 2})
    again = [edit("old", "new", restart=True)] if at_once else [{"restart": True}, edit("old", "new")]
    server = serve(in_turn(edit("old", "wrong"), *again))
    project.run()
    assert project["f1.txt"] == "new\n" and shown(server) == ["old\n", "wrong\n", "old\n"][: 3 - at_once]


@pytest.mark.parametrize("covered", [1, 2])
def test_edits_against_the_original_count_only_if_they_redo_the_whole_draft(project, serve, covered):
    project["f1.txt"] = "old(1)\nold(2)\n"
    project.agent_recipe(script=MOST, check="grep best {path}", batch={"attempts": 1})
    serve(in_turn({"edits": [{"old": f"old({n})", "new": "best"} for n in (1, 2)[:covered]]}))
    project.run(code=2 - covered)
    assert project["f1.txt"] == ("best\nbest\n" if covered == 2 else "old(1)\nold(2)\n")


def test_a_draft_keeps_other_files_and_a_new_name(project, serve):
    project["f1.txt"], project["index.md"] = "old\n", "top\n"
    project.agent_recipe(writable="index.md", check=CHECK)
    first = {"edits": [{"path": "index.md", "old": "top", "new": "top\ng1"}], "rename_to": "g1.txt"}
    server = serve(in_turn(first, edit("old", "new")))
    project.run()
    assert {name: data for name, (data, _) in project.tree().items()} == {"g1.txt": b"new\n", "index.md": b"top\ng1\n"}
    assert '<draft of="1" path="index.md">\ntop\ng1\n' in server.requests[1].text


def test_a_draft_never_undoes_what_the_user_saved_meanwhile(project, serve):
    project["f1.txt"] = TEXT
    project.agent_recipe(check=CHECK, batch={"attempts": 1})
    serve(in_turn(edit("old(1)", "new(1)")))
    project.run(code=1)
    project["f1.txt"] = "mine\nold(1)\n"
    serve(each(replace_old))
    project.cli("resume", "--retry", "--yes")
    assert project["f1.txt"] == "mine\nnew(1)\n"


@pytest.mark.parametrize("repeats", ["edit", "whole text"])
def test_a_save_to_a_drafted_file_while_the_request_is_out_is_kept(project, serve, repeats):
    project["f1.txt"], project["index.md"] = "old\n", "top\n"
    project.agent_recipe(writable="index.md", check=CHECK)
    listed = {"edits": [{"path": "index.md", "old": "top", "new": "top\nf1"}]}
    files = [{"path": "index.md", "text": "top\nf1\n"}] * (repeats == "whole text")
    entries = [listed, edit("old", "new", files=files), listed]

    def answer(item):
        if len(entries) == 2:
            project["index.md"] += "mine\n"
        return entries.pop(0)

    server = serve(each(answer))
    project.run()
    assert (project["f1.txt"], project["index.md"]) == ("new\n", "top\nf1\nmine\n")
    assert "lost its change to index.md" in server.requests[2].text


def test_a_misfit_in_another_file_leaves_the_same_edit_in_the_item(project, serve):
    project["f1.txt"], project["index.md"] = "old\n", "old old\n"
    project.agent_recipe(writable="index.md")
    serve(
        in_turn({"edits": [{"old": "old", "new": "new", **path} for path in ({}, {"path": "index.md"})]}, {"edits": []})
    )
    project.run()
    assert project["f1.txt"] == "new\n"


def test_a_commands_mode_and_line_ends_outlive_the_sub_agent_but_not_a_new_command(project, serve):
    serve(each(lambda item: edit("hard", "done")))
    for word in ("wrong", "right"):
        project["f1.txt"] = b"old\r\nhard\r\n"
        command = rf"sed -i 's/old/{word}/; s/\r//' {{path}}; chmod +x {{path}}"
        project.agent_recipe(command=command, check="! grep hard {path}")
        project.run("--fresh")
        assert project.tree()["f1.txt"] == (f"{word}\ndone\n".encode(), 0o755)


def test_a_draft_shows_no_secrets_file_and_puts_no_key_in_the_cache(project, serve):
    key, cache = "sk-ant-0123456789abcdef", project.outside / "cache"
    project["f1.txt"], project[".env"] = f"old\nhard\n{key}\n", "old_URL=1\nPASSWORD=hunter2\n"
    project.agent_recipe(command="sed -i s/old/new/ {path} .env", writable="**/*", check="! grep hard {path}")
    server = serve(each(lambda item: edit("hard", "done")))
    project.env |= {"OPENAI_ADMIN_KEY": key, "XDG_CACHE_HOME": str(cache)}
    project.run()
    stored = b"".join(file.read_bytes() for file in cache.rglob("*") if file.is_file())
    assert b"done" in stored and key.encode() not in stored and "hunter2" not in server.requests[0].text
    assert project["f1.txt"] == f"new\ndone\n{key}\n"


@pytest.mark.parametrize("old", ["old", "one"])
def test_a_target_goes_on_from_its_draft(project, serve, old):
    project["f1.txt"] = "one\ntwo\n"
    project.agent_recipe(items={"files": "*.txt", "target": "{stem}.md"}, check=CHECK)
    server = serve(in_turn(edit("one", "old"), edit(old, "new")))
    project.run()
    assert (project["f1.txt"], project["f1.md"], shown(server)[1]) == ("one\ntwo\n", "new\ntwo\n", "one\ntwo\n")
