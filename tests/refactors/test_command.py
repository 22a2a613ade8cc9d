import sys

import pytest

from tests.support.project import each, gate, items_in, replace_old, wait_for

SED = "sed -i s/old/new/ {path}"


@pytest.mark.parametrize("private", ["1", "0"])
def test_what_it_changed_lands_byte_for_byte_and_can_be_undone(project, private):
    project["f1.txt"], project["f2 $(x).txt"], project["f3.txt"] = b"old\r\n", "old\n", "fine\n"
    project.env["ORCHESTRATOR_PRIVATE_COPY"] = private
    project.recipe(command=r"sed -i 's/old/new/; s/\r//' {path}; case {path} in f1*) chmod +x {path};; esac")
    before = project.tree()
    assert "outside the budget" in project.run().err
    assert project.tree() == before | {"f1.txt": (b"new\n", 0o755), "f2 $(x).txt": (b"new\n", 0o644)}
    status = project.status()
    assert (status["workers"]["command"], status["items"]["unchanged"], status["usage"]["requests"]) == (3, 1, 0)
    project.cli("rewind", "--to", "0")
    assert project.tree() == before


def test_it_needs_consent(project):
    project.fill(1)
    project.recipe(command=SED)
    assert f"command: {SED}" in project.cli("run", project.recipe_file, code=2).err


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (f"{SED}; echo x > other.md", "`writable` does not cover"),
        (f"{SED}; ln -s f001.txt link", "wrote a link"),
        ("mv {path} {path}.local", "which git ignores"),
        ("cat {path} > {path}", "emptied"),
        (f"{SED}; echo broken; exit 3", "exited with 3"),
        ({"run": f"{SED}; sleep 30", "timeout": 0.3}, "0.3 s limit"),
    ],
)
def test_nothing_lands_of_a_run_that_goes_wrong(project, command, said):
    project.fill(1)
    project[".gitignore"] = "*.local\n"
    project.recipe(command=command, batch={"attempts": 1})
    before = project.tree()
    assert said in project.run(code=1).text and project.tree() == before


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo no template for {path}; exit 3", "command exited with 3: no template for f001.md"),
        ("echo out of memory; : > other.md; exit 3", "command exited with 3: out of memory"),
        ("echo usage: convert IN OUT", "was not written. Its output ends: usage: convert IN OUT"),
    ],
)
def test_its_own_error_is_shown_when_its_work_is_refused_too(project, command, said):
    project.fill(1)
    project.recipe(items={"files": "*.txt", "target": "{stem}.md"}, command=command, batch={"attempts": 1})
    assert said in " ".join(project.run(code=1).text.split())


def test_it_may_rename_and_write_what_is_writable(project):
    project.fill(2)
    project["log.md"] = ""
    project.recipe(command="mv {path} {path}.new && echo {path} >> log.md", writable="log.md")
    project.run()
    assert set(project.tree()) == {"f001.txt.new", "f002.txt.new", "log.md"}
    assert project["log.md"] == "f001.txt\nf002.txt\n"


def test_a_retry_has_the_failure_and_the_draft(project):
    project["f1.txt"] = "old a\nold b\n"
    command = f"cat {{prompt}} >> {project.outside}/prompts; sed -i '0,/old/s//new/' {{path}}"
    project.recipe(command=command, check="! grep -n old {path}", facts=["Be brief."])
    project.run()
    first, _, second = (project.outside / "prompts").read_text().rpartition("<task>")
    assert project["f1.txt"] == "new a\nnew b\n" and "Be brief." in first and 'path="f1.txt"' in first
    assert "2:old b" in second and "2:old b" not in first


def test_a_codemod_never_runs_on_its_own_output(project):
    project.fill(1)
    project.recipe(command="echo mark >> {path}", check="[ $(grep -c mark {path}) -gt 1 ]")
    project.run(code=1)
    project.cli("resume", "--retry", "--yes", code=1)


def test_real_ruff_does_its_part_and_the_sub_agent_the_rest(project, serve):
    project["a.py"], project["b.py"] = "import os\nx = 1\n", "import os\nx = old\n"
    project.agent_recipe(items={"files": "*.py"}, command=f"{sys.executable} -m ruff check --select F --fix {{path}}")
    server = serve(each(lambda item: {"edits": [{"old": "old", "new": "2"}]}))
    project.run()
    [seen] = server.requests
    assert items_in(seen)[0].text == "x = old\n" and "F821" in seen.text
    assert {name: data for name, (data, _) in project.tree().items()} == {"a.py": b"x = 1\n", "b.py": b"x = 2\n"}


def test_it_gets_only_the_keys_that_are_passed_on_and_the_check_gets_no_model_key(project):
    project.fill(1)
    keys = {
        name: f"sk-{name}-0123456789"
        for name in ("OPENAI_API_KEY", "GEMINI_API_KEY", "OTHER_API_KEY", "GH_TOKEN", "PGPASSWORD", "OPENAI_API_KEY_2")
    }
    project.env |= keys
    project.recipe(command=f"env > {project.outside}/worker", check=f"env > {project.outside}/check")
    assert "not set" in project.run("--pass-env", "ABSENT_KEY", code=2).err
    project.run("--pass-env", "OPENAI_API_KEY")
    assert [name for name in keys if keys[name] in (project.outside / "worker").read_text()] == ["OPENAI_API_KEY"]
    assert keys["OPENAI_API_KEY"] not in (project.outside / "check").read_text()
    project.recipe(command="echo $OTHER_API_KEY > {path}")
    assert "wrote the value of OTHER_API_KEY" in project.run("--pass-env", "OTHER_API_KEY", code=1).text
    project.recipe(command="echo GH_TOKEN is not set; false")
    assert "`--pass-env GH_TOKEN`" in project.run(code=1).text
    project.recipe(command="echo $OTHER_API_KEY; false")
    assert keys["OTHER_API_KEY"] not in project.run("--pass-env", "OTHER_API_KEY", code=1).text
    assert keys["OTHER_API_KEY"].encode() not in project.ledger_file().read_bytes()


def test_it_is_not_run_again_after_a_kill(project):
    project.fill(1)
    waits, reached, opened = gate(project)
    project.recipe(command=f"echo >> {project.outside}/ran; {SED}", check=waits)
    running = project.start_run()
    wait_for(reached.exists)
    running.kill()
    opened.touch()
    project.cli("resume", "--yes")
    assert project.texts() == ["new 1\n"] and (project.outside / "ran").read_text() == "\n"


def test_a_save_while_it_runs_is_kept(project):
    project.fill(1)
    project["log.md"] = "top\n"
    waits, reached, opened = gate(project)
    project.recipe(command=f"echo done >> log.md; {waits}; {SED}", writable="log.md")
    running = project.start_run()
    wait_for(reached.exists)
    project["log.md"] = "top\nmine\n"
    opened.touch()
    assert running.wait().code == 0
    assert (project["log.md"], project["f001.txt"]) == ("top\nmine\ndone\n", "new 1\n")


def test_script_command_and_sub_agent_go_in_that_order(project, serve):
    project.fill(3, "old old {n}\n")
    script = """def transform(item):
    if "1" in item.text:
        return "script\\n"
    raise Defer("no", draft=item.text + "drafted\\n")
"""
    project.agent_recipe(script=script, command="grep -q 2 {path} && sed -i s/old/command/g {path}")
    serve(each(replace_old))
    project.run()
    assert project.texts() == ["script\n", "command command 2\ndrafted\n", "new new 3\ndrafted\n"]


def test_what_it_did_under_an_earlier_recipe_does_not_land(project):
    project.fill(2)
    keys = {"items": {"files": "*.txt", "together": "all"}, "batch": {"attempts": 1}}
    command = "[ ${word}{path} != wrongf002.txt ] && sed -i s/old/${word}/ {path}"
    project.recipe(**keys, command=command, params={"word": "wrong"})
    project.run(code=1)
    project.recipe(**keys, command=command, params={"word": "right"})
    project.cli("resume", "--retry", "--yes", "--recipe", project.recipe_file)
    assert project.texts() == ["right 1\n", "right 2\n"]
