"""Every kind of item and of change, and items that change the same file."""

import pytest

from tests.support.project import REPLACE, asked_ids, each, items_in, replace_old

REGISTER = """def transform(item):
    index = open("index.md").read()
    return Change(text=item.text + "mark\\n", files={"index.md": index + item.path + "\\n"})
"""
NAMES = [f"f{n:03}.txt" for n in range(1, 31)]


def test_a_script_loses_no_line_of_a_shared_file(project):
    project.fill(30)
    project["index.md"] = "end\n"
    project.recipe(script=REGISTER, writable=["index.md"], batch={"size": 4, "concurrency": 8})
    project.run()
    assert sorted(project["index.md"].split()) == ["end", *NAMES]
    assert project.texts() == [f"old {n}\nmark\n" for n in range(1, 31)]


@pytest.mark.parametrize("way", ["edit", "whole"])
def test_sub_agents_lose_no_line_of_a_shared_file(project, serve, way):
    def respond(seen):
        shown = seen.last_user.partition('<other_file path="index.md">\n')[2].partition("</other_file>")[0]

        def entry(item):
            if way == "whole":
                return {**replace_old(item), "files": [{"path": "index.md", "text": f"{shown or 'end '}{item.path} "}]}
            return {
                "edits": [*replace_old(item)["edits"], {"path": "index.md", "old": "end", "new": f"{item.path} end"}]
            }

        return each(entry)(seen)

    server = serve(respond)
    project.fill(30)
    if way == "edit":
        project["index.md"] = "end\n"
    project.agent_recipe(writable=["index.md"], batch={"size": 4, "concurrency": 8})
    project.run()
    assert sorted(project["index.md"].split()) == ["end", *NAMES]
    assert project.texts() == [f"new {n}\n" for n in range(1, 31)]
    # An edit that still fits is not paid for again; a whole text is, once, with the file in view.
    assert len(asked_ids(server)) <= (30 if way == "edit" else 65)


def test_a_shared_file_holds_no_line_of_a_batch_that_verify_rolled_back(project):
    project.fill(8)
    project["index.md"] = "end\n"
    project.recipe(script=REGISTER, writable=["index.md"], verify="! grep -q f003 index.md", batch={"size": 2})
    project.run(code=1)
    assert sorted(project["index.md"].split()) == ["end", *NAMES[:2], *NAMES[3:8]]


def test_a_large_file_may_add_to_a_shared_file_that_has_changed(project, serve):
    def respond(seen):
        shown = seen.last_user.partition('<other_file path="index.md">\n')[2].partition("</other_file>")[0]

        def entry(item):
            listed = [{"path": "index.md", "text": f"{shown}{item.path}\n"}] * item.text.startswith(("old", "new"))
            return {**replace_old(item), "files": listed}

        return each(entry)(seen)

    serve(respond)
    project.fill(2, "old {n}\n" + "filler\n" * 1500)
    project.agent_recipe(writable=["index.md"], budget={"context_tokens": 2500})
    project.run()
    assert sorted(project["index.md"].split()) == NAMES[:2]


def test_files_are_created_renamed_and_deleted(project, serve):
    entries = {
        "f001.txt": {"rename_to": "one.md", "edits": [{"old": "old", "new": "new"}]},
        "f002.txt": {"delete": True},
        "f003.txt": {"files": [{"path": "made/deep/three.md", "text": "3\n"}, {"path": "made/gone.md", "text": None}]},
        "f004.txt": {"rename_to": "taken.md"},
        "f005.txt": {"edits": []},
    }
    serve(each(lambda item: entries[item.path]))
    project.fill(5)
    project["made/gone.md"] = project["taken.md"] = "mine\n"
    project.agent_recipe(writable=["made/**"], check="test -f {path}")
    assert "already exists" in project.run(code=1).text
    files = {name: content[0] for name, content in project.tree().items() if content}
    kept = {f"f00{n}.txt": b"old %d\n" % n for n in (3, 4, 5)}
    assert files == {"one.md": b"new 1\n", "made/deep/three.md": b"3\n", "taken.md": b"mine\n", **kept}
    assert project.counts() == {"done": 3, "unchanged": 1, "failed": 1}


def test_each_value_writes_its_target_and_leaves_the_source(project, serve):
    def entry(item):
        if (language := item.attributes["lang"]) == "de":
            return {"edits": [{"old": "old", "new": language}]}
        return {"files": [{"path": item.attributes["target"], "text": item.text.replace("old", language)}]}

    serve(each(entry))
    project.fill(2)
    project.agent_recipe(items={"files": "*.txt", "for_each": {"lang": ["de", "fr"]}, "target": "{lang}/{path}"})
    project.run()
    assert project.texts() == ["old 1\n", "old 2\n"]
    for language in ("de", "fr"):
        assert [project[f"{language}/f00{n}.txt"] for n in (1, 2)] == [f"{language} 1\n", f"{language} 2\n"]


def test_list_entries_are_items_even_when_equal(project, serve):
    serve(each(lambda item: {"result": {"upper": item.text.strip().upper()}}))
    output = {"path": "out.jsonl", "schema": {"type": "object", "properties": {"upper": {"type": "string"}}}}
    project.agent_recipe(items={"list": ["de", "fr", "de"]}, output=output)
    project.run()
    assert [row["upper"] for row in project.results()] == ["DE", "FR", "DE"]


def test_a_command_lists_the_items(project):
    project.fill(3)
    project.recipe(items={"command": "ls *1.txt *3.txt"}, script=REPLACE)
    project.run()
    assert project.texts() == ["new 1\n", "old 2\n", "new 3\n"]


def test_a_hybrid_gives_the_sub_agent_what_the_script_defers_or_gets_wrong(project, serve):
    script = """def transform(item):
    if item.id == "2":
        raise Defer("unusual")
    return "old 3\\n" if item.id == "3" else item.text.replace("old", "new")
"""
    server = serve(each(replace_old))
    project.fill(8)
    project.agent_recipe(script=script, check="grep -q new {path}")
    project.run()
    assert [[item.id for item in items_in(seen)] for seen in server.requests] == [["2", "3"]]
    assert project.texts() == [f"new {n}\n" for n in range(1, 9)]
