"""`--verify`, and the descriptions for pull requests."""

import pytest
from markdown_it import MarkdownIt

from orchestrator.views.markdown import code, prose
from tests.support.project import APPEND, REPLACE

BY_FOLDER = ("commit", "--by", "folder", "--verify")


@pytest.mark.parametrize("private_copy", ["1", "0"])
def test_a_slice_that_needs_another_is_named_and_nothing_is_committed(project, git, private_copy):
    project[".gitignore"], project["node_modules/dependency"] = "node_modules\n", ""
    verify = "test -e node_modules/dependency && if grep -q new use/1.txt; then echo NEEDS; grep new lib/2.txt; fi"
    git.start_with(["use/1.txt", "lib/2.txt", "other/3.txt"], verify=verify)
    project.env["ORCHESTRATOR_PRIVATE_COPY"] = private_copy
    before = project.tree()
    said = project.cli(*BY_FOLDER, "--branch", "job", code=1).err
    assert said.count("cannot stand alone:") == 1
    assert "use/ cannot stand alone: `verify`" in said
    assert "NEEDS" in said
    assert private_copy == "1" or "mirror" in said
    assert (project.tree(), git.branches()) == (before, [])
    project.cli("commit", "--only", "lib", "--verify")
    assert project.cli(*BY_FOLDER).out.count("It passes alone") == 2
    assert git.changes() == []


def test_a_base_that_fails_is_no_slices_fault(project, git):
    project["a/1.txt"], project["b/2.txt"] = "old\n", "old\n"
    git.save()
    project["helper.sh"] = "true\n"
    git.run(verify="sh helper.sh", verify_at_end="! grep -r old a b")
    said = project.cli(*BY_FOLDER, code=2).err
    assert "fails on the base too" in said
    assert "not committed: helper.sh" in said
    git("add", "helper.sh")
    git("commit", "--quiet", "--message=Helper")
    assert "`verify_at_end` fails on the base too" in project.cli(*BY_FOLDER).err
    assert git.changes() == []


def test_a_call_is_made_once_for_each_tree_and_timeout(project, git):
    log = project.outside / "log"
    command = f"cat a/1.txt b/2.txt | xargs >> {log}; test -e untracked"
    project["a/1.txt"], project["b/2.txt"] = "old\n", "old\n"
    git.save()
    project["untracked"] = ""
    steps = [
        {"name": "swap", "script": REPLACE, "verify": command, "verify_at_end": command},
        {"name": "keep", "script": "def transform(item):\n    return item.text\n", "verify": "true"},
    ]
    steps[1]["verify_at_end"] = {"run": command, "timeout": 900}
    project.recipe(steps=steps)
    project.run()
    log.unlink()
    assert "fails on the base too" in project.cli(*BY_FOLDER).err
    # Each slice and their common base are tried once with each of the two timeouts.
    assert sorted(log.read_text().splitlines()) == sorted(["new old", "old new", "old old"] * 2)


def test_each_step_verifies_its_own_files_and_a_later_step_may_outdate_it(project, git):
    project["a/1.txt"], project["a/2.txt"] = "old\n", "old\n"
    git.save()
    log = project.outside / "log"
    first = {"name": "swap", "script": REPLACE, "verify": "! grep mark {paths}"}
    second = {"name": "mark", "script": APPEND, "verify": f"echo {{paths}} >> {log}"}
    project.recipe(steps=[first, second])
    project.run()
    log.unlink()
    assert "`verify` of step swap no longer passes" in project.cli(*BY_FOLDER).err
    assert (log.read_text(), git.changes()) == ("a/1.txt a/2.txt\n", [])


def test_a_later_step_does_not_excuse_what_the_whole_change_passes(project, git):
    project["a/1.txt"], project["b/2.txt"] = "old\n", "old\n"
    git.save()
    first = {"name": "swap", "script": REPLACE, "verify_at_end": "cmp a/1.txt b/2.txt"}
    project.recipe(steps=[first, {"name": "mark", "script": APPEND, "verify": "true"}])
    project.run()
    assert "a cannot stand alone" in project.cli("commit", "--only", "a", "--verify", code=1).err


def test_a_check_that_was_added_afterwards_is_not_said_to_have_passed(project, git):
    git.start(1)
    project.recipe(script=REPLACE, check="false")
    project.cli("resume", "--recipe", project.recipe_file, "--yes")
    text = project[project.cli("commit", "--by", "folder").out.split("Description: ")[1].split()[0]]
    assert "Not known to have run on the change as it is now: `check`" in text
    assert "Passed" not in text


def test_a_description_tells_of_its_slice_alone_and_of_no_secret(project, git):
    project.env["OPENAI_API_KEY"] = "sk-0123456789abcdef"
    for n in range(6):
        project[f"a/{n}.txt"] = "old\n"
    project["a/odd.txt"], project["a/.env"], project["b/1.txt"] = "odd\n", "hunter\n", "elsewhere\n"
    project["a/key.txt"] = f"sk-ant-api03-{'Q' * 40}odd\n"
    script = (
        'def transform(item):\n    return item.text.replace("old", "new").replace("odd", "x").replace("hun", "x")\n'
    )
    items = {"files": ["**/*.txt", "a/.env"]}
    task = f"Ask @bob, sk-0123456789abcdef. sk-ant-api03-{'Q' * 700} Fixes #12"
    git.start_with([], script=script, items=items, task=task)
    assert "has neither" in project.cli(*BY_FOLDER, code=2).err
    path = project.cli("commit", "--by", "folder", "--branch", "job").out.split("Description: ")[1].split()[0]
    text = project[path]
    for expected in (
        "Ask `@bob`,",
        "Fixes `#12`",
        "Folder: `a/`",
        "by the script",
        "Not checked",
        "6 times in 6 files",
    ):
        assert expected in text
    assert "`a/odd.txt`" in text.partition("Worth a look")[2]
    for hidden in ("hunter", "xter", "sk-0123", "QQ", "b/1.txt"):
        assert hidden not in text + git("log", "job/a")


@pytest.mark.parametrize(
    "text",
    ["@bob", "<b>x</b>", "a `b", "``a` @b`", "*a* _b_", "[a](b)", "a\n\n# b", "`", "www.a.b", "&amp; \\", ":tada:"],
)
def test_text_stays_text_in_markdown(text):
    for rendered in (prose(text), code(text)):
        _, inline, _ = MarkdownIt().parse(f"Task: {rendered}")
        assert {token.type for token in inline.children} == {"text", "code_inline"}
        assert not set("@<#&*.") & set("".join(token.content for token in inline.children if token.type == "text"))
    assert inline.children[1].content == text.replace("\n", "\\n")
