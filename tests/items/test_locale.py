"""A process takes its encoding from the locale as it starts, so these commands are not forked."""

import os
import subprocess
import sys

import pytest

from tests.support.project import MODEL, each, items_in, planning, replace_old

NAME = "Größe.txt"


@pytest.fixture(scope="module")
def locales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    command = f"localedef -i de_DE -f ISO-8859-1 {folder}/latin1"
    if subprocess.run(command, shell=True, capture_output=True).returncode:
        pytest.skip("needs localedef and the sources of locales")
    return folder


@pytest.fixture
def run(project, locales):
    def in_latin1(*arguments, code=0):
        env = {**os.environ, **project.env, "LOCPATH": str(locales), "LC_ALL": "latin1", "PYTHONUTF8": "0"}
        typed = [str(argument).encode("latin-1") for argument in arguments]
        command = [sys.executable, "-m", "orchestrator", *typed]
        done = subprocess.run(command, cwd=project.root, env=env, capture_output=True)
        said = (done.stdout + done.stderr).decode("latin-1")
        assert done.returncode == code, said
        return said

    return in_latin1


def test_a_name_in_the_locales_encoding(project, serve, run):
    name = os.fsdecode(NAME.encode("latin-1"))
    project[name] = "old\n"
    for step in ("init -q", "config user.name A", "config user.email a@example.com", "add .", "commit -qm Start"):
        subprocess.run(["git", *step.split()], cwd=project.root, check=True)
    server = serve(planning([{"strategy": "agent", "instructions": "Do it."}], each(replace_old)))
    run("do", "Ändere old zu new", NAME, "--model", MODEL, "--yes", "--check", "grep -q new {path}")
    assert project[name] == "new\n" and items_in(server.requests[-1])[0].path == NAME
    assert f"+++ b/{NAME}" in run("diff")
    run("report", "-o", project.outside / "report.html")
    assert NAME in (project.outside / "report.html").read_text()
    assert "1 file" in run("commit")
    run("undo", "--item", NAME)
    assert project[name] == "old\n"


def test_a_recipe_names_files_that_are_in_utf8_on_disk(project, run):
    for name in (NAME, "日本/a.txt", "日本/übrig.txt"):
        project[name] = "old\n"
    script = "def transform(item):\n    return item.text.replace('old', 'new')\n"
    project.recipe(items={"files": [NAME, "日本/*"], "exclude": ["**/übrig.txt"]}, script=script)
    run("run", project.recipe_file, "--yes")
    assert [project[name] for name in (NAME, "日本/a.txt", "日本/übrig.txt")] == ["new\n", "new\n", "old\n"]


def test_a_target_that_the_locale_cannot_spell_is_refused(project, run):
    project.recipe(items={"list": ["日本"], "target": "{item}.md"})
    assert "LC_ALL=C.UTF-8" in run("validate", project.recipe_file, code=2)
