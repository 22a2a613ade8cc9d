import gzip
import json
import os
import pty
import sys
from functools import partial

import pytest

import orchestrator
from tests.support.project import LABELS, Project

SCRIPT = 'def transform(item):\n    return {"label": "odd" if int(item.row["n"]) % 2 else "even"}\n'
JOB = {"items": {"rows": "-"}, "output": {"path": "-", "schema": LABELS}, "script": SCRIPT}
BOTH = [{"n": "1", "label": "odd"}, {"n": "2", "label": "even"}]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.recipe(**JOB)
    return project


def pipe_in(data):
    read, write = os.pipe()
    os.write(write, data)
    os.close(write)
    os.dup2(read, 0)


def pipe_in_and_stop_reading(data):
    pipe_in(data)
    read, write = os.pipe()
    os.close(read)
    os.dup2(write, 1)
    sys.stdout = os.fdopen(1, "w", closefd=False)


def sit_at_a_terminal():
    os.dup2(pty.openpty()[1], 0)


def piped(project, data, *flags, **options):
    return project.run(*flags, prepare=partial(pipe_in, data), **options)


def rows_in(finished):
    return [json.loads(line) for line in finished.out.splitlines()]


@pytest.mark.parametrize(
    "data", [b"n\n1\n2\n", b'\xef\xbb\xbf {"n": "1"}\n{"n": "2"}', gzip.compress(b'[{"n": "1"}, {"n": "2"}]', mtime=0)]
)
def test_rows_pass_from_standard_input_to_standard_output(project, data):
    assert rows_in(piped(project, data)) == BOTH
    assert project.tree() == {}


def test_a_failed_row_is_marked_in_csv_and_in_the_exit_code(project):
    project.recipe(**JOB | {"output": {"path": "-.csv", "schema": LABELS}})
    header, good, bad = piped(project, b"n\n1\nx\n", code=1).out.splitlines()[:3]
    assert (header, good) == ("n,label,_error", "1,odd,")
    assert bad.startswith("x,,") and len(bad) > 10


def test_only_the_same_rows_continue_an_unfinished_run(project):
    assert "pending" in rows_in(piped(project, b"n\n1\n2\n", "--limit", "1"))[1]["_error"]
    assert rows_in(piped(project, b"n\n4\n")) == [{"n": "4", "label": "even"}]
    assert rows_in(piped(project, b"n\n1\n2\n")) == BOTH
    assert len(list(project.root.glob("runs/*"))) == 2


def test_a_closed_pipe_is_quiet_and_the_run_prints_its_rows_again(project):
    assert "Broken" not in project.run(prepare=partial(pipe_in_and_stop_reading, b"n\n1\n2\n")).err
    again = project.cli("resume", "--refresh", prepare=partial(pipe_in, b"n\n9\n"))
    assert rows_in(again) == BOTH
    assert "saved from standard input" in again.err


def test_a_later_step_reads_the_saved_rows_and_no_command_gets_them(project):
    first = {"name": "first", "items": {"list": ["a"]}, "output": {"path": "a.csv", "schema": LABELS}}
    first |= {"script": 'def transform(item):\n    return {"label": "odd"}\n', "verify_at_end": 'test -z "$(cat)"'}
    project.recipe_file.write_text(json.dumps({"task": "Label.", "steps": [first, {"name": "second", **JOB}]}))
    assert piped(project, b"n\n1\n2\n", "--limit", "1").out == ""
    assert rows_in(project.cli("resume", "--yes")) == BOTH


def test_no_rows_to_read_is_an_error_that_leaves_no_run(project):
    assert "standard input is empty" in piped(project, b"", code=2).err
    assert "standard input is a terminal" in project.run(prepare=sit_at_a_terminal, code=2).err
    assert "standard input:3: this row has 3 cells" in piped(project, b"n,m\n1,2\n1,2,3\n", code=2).err
    assert "not counted" in project.cli("validate", project.recipe_file, prepare=sit_at_a_terminal).err
    assert not (project.root / "runs").exists()


def test_the_recipe_is_told_how_to_write_a_dash_and_that_one_step_may(project):
    project.recipe_file.write_text("task: Label.\nitems:\n  rows: -\n")
    assert 'write "-"' in project.run(code=2).err
    project.recipe_file.write_text(json.dumps({"task": "Label.", **JOB, "steps": [{"name": "a"}, {"name": "b"}]}))
    said = project.run(code=2).err
    assert "can be read once" in said and "the output of step" in said


def test_a_program_keeps_its_own_streams(project):
    with pytest.raises(orchestrator.InputError, match="only the command line"):
        orchestrator.run(project.recipe_file, root=project.root, runs_dir=project.root / "runs")


def test_a_gzipped_workbook_is_not_called_damaged(project):
    assert "Unpack it" in piped(project, gzip.compress(b"PK\x03\x04"), code=2).err
