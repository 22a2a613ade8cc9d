"""A large job has a second process write its files and take its changes apart. Nothing else may differ."""

import sys
from functools import partial

import pytest

from tests.safety import helper_faults
from tests.safety.helpers import always_use_helper
from tests.support.project import APPEND, REPLACE, Project

KEY = "sk-test-0123456789abcdef"
DONE = [f"old {n}\nmark\n" for n in range(1, 13)]


def only_the_helper_works():
    from orchestrator.workers import occurrences
    from orchestrator.workspace import files

    always_use_helper()
    files.swap = occurrences.occurrences_in = None


def python_prints_as_it_starts(wrapper):
    only_the_helper_works()
    sys.executable = wrapper


def with_fault(fault):
    from orchestrator.workspace import journal

    always_use_helper()
    journal.write_in_helper = partial(helper_faults.write_with, fault)


@pytest.fixture
def run_with(project):
    project.fill(12)
    project.recipe(script=APPEND, batch={"size": 4})

    def run(fault, code):
        project.run(prepare=partial(with_fault, fault), code=code)
        assert (project.outside / "happened").exists()

    return run


def test_the_patterns_and_the_files_are_the_same_as_without_it(tmp_path):
    results = []
    for name, prepare in (("alone", None), ("helped", only_the_helper_works)):
        project = Project(tmp_path / name)
        project.env["OPENAI_API_KEY"] = KEY
        project.fill(60)
        project["odd/é.txt"] = "x.old = 1\r\n"
        project.recipe(script=REPLACE, verify="true")
        said = project.run(prepare=prepare).text
        results.append((said[said.index("Trial of") : said.index("Samples")], project.tree()))
    assert results[0] == results[1]
    assert "x.new = 1" in results[1][0]


def test_a_key_in_a_changed_line_is_hidden_in_the_patterns(project):
    project.env["OPENAI_API_KEY"] = KEY
    project["a.txt"] = f"old = '{KEY}'\n"
    project.recipe(script=REPLACE)
    said = project.run(prepare=always_use_helper).text
    assert "new = '[key]'" in said[said.index("Trial of") : said.index("Samples")]


@pytest.mark.parametrize("fault", [helper_faults.the_helper_dies, helper_faults.a_library_is_missing])
def test_the_run_goes_on_alone_if_the_helper_dies(project, run_with, fault):
    run_with(fault, 0)
    assert (project.texts(), len(project.tree())) == (DONE, 12)


def test_a_killed_run_takes_the_helper_with_it(project, run_with):
    run_with(helper_faults.the_run_is_killed, -9)
    project.cli("resume", "--yes")
    assert (project.texts(), len(project.tree())) == (DONE, 12)


def test_a_stop_waits_for_the_helper_and_takes_its_batch_back(project, run_with):
    run_with(helper_faults.the_run_is_stopped_at_once, 130)
    assert sum("mark" in text for text in project.texts()) == project.counts()["done"] < 12
    project.cli("resume", "--yes")
    assert project.texts() == DONE


def test_a_file_that_is_saved_while_the_helper_writes_is_kept(project, run_with):
    run_with(helper_faults.the_user_saves, 0)
    assert project.texts() == [*DONE[:7], "mine\nmark\n", *DONE[8:]]


@pytest.mark.parametrize(
    "fault",
    [
        helper_faults.the_user_edits_our_line_and_the_helper_dies,
        helper_faults.the_user_edits_our_line_and_saves_a_later_file,
    ],
)
def test_a_change_that_cannot_be_taken_back_is_not_made_twice(project, run_with, fault):
    project.recipe(script=APPEND.replace("mark", r"mark\nmore"), batch={"size": 4})
    run_with(fault, 1)
    assert project["f005.txt"] == "old 5\nmark\nmine\n"
    assert project.counts() == {"done": 11, "failed": 1}


def test_what_python_prints_as_it_starts_is_not_taken_for_a_reply(project):
    wrapper = project.outside / "python"
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *process.helper*) echo Welcome;; esac\nexec {sys.executable} "$@"\n')
    wrapper.chmod(0o755)
    project.fill(12)
    project.recipe(script=APPEND)
    project.run(prepare=partial(python_prints_as_it_starts, str(wrapper)))
    assert project.texts() == DONE


def test_a_full_disk_in_the_helper_pauses_the_run_and_takes_its_batch_back(project, run_with):
    run_with(helper_faults.the_disk_is_full, 3)
    assert (project.texts(), len(project.tree())) == ([*DONE[:4], *(f"old {n}\n" for n in range(5, 13))], 12)
