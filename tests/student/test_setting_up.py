"""The recipe's key, what the plan says, and the encoder."""

import sys
import threading

import pytest

from orchestrator.core.errors import InputError
from orchestrator.recipe.load import parse_steps
from orchestrator.recipe.schema import DEFAULT_ENCODER
from orchestrator.workers.student.encoder import Encoder
from tests.student.tickets import encoder_files
from tests.support.hub import Hub
from tests.support.project import each, wait_for

JOB = "task: Label.\nitems: {rows: a.csv}\noutput: {path: b.csv, schema: {properties: {a: {type: boolean}}}}\n"


def without_onnx():
    sys.modules["onnxruntime"] = None


@pytest.mark.parametrize(
    ("written", "encoder"), [("true", DEFAULT_ENCODER), ("no", None), ("{encoder: my/model}", "my/model")]
)
def test_the_key_is_a_switch_or_names_an_encoder(written, encoder):
    [recipe] = parse_steps(f"{JOB}student: {written}\n", "job.yaml", {})
    assert (recipe.student and recipe.student.encoder) == encoder


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (f"{JOB}student: my/model\n", "encoder: NAME"),
        (f"{JOB}student: {{encodr: my/model}}\n", "Did you mean 'encoder'"),
        ("task: Edit.\nitems: {files: a}\nstudent: true\n", "a job with output"),
    ],
)
def test_a_slip_in_the_key_is_named(text, advice):
    with pytest.raises(InputError, match=advice):
        parse_steps(text, "job.yaml", {})


def test_the_plan_suggests_one_for_many_labels_unless_the_recipe_has_decided(project, serve):
    serve(each(lambda item: {"result": {"label": "odd"}}))
    for rows, keys, is_suggested in [(2_500, {}, True), (2_500, {"student": False}, False), (100, {}, False)]:
        project.fill_rows(rows)
        project.rows_recipe(**keys)
        assert ("student: true" in project.cli("plan", project.recipe_file).text) == is_suggested


def test_free_text_needs_no_student_and_says_so(project, serve):
    serve(each(lambda item: {"result": {"note": "fine"}}))
    project.fill_rows(3)
    schema = {"type": "object", "properties": {"note": {"type": "string"}}}
    project.rows_recipe(student=True, output={"path": "out.jsonl", "schema": schema})
    assert "The student stands down: it only learns" in project.run(prepare=without_onnx).text
    assert project.counts() == {"done": 3}


def test_a_missing_extra_is_named_before_anything_is_paid(project, tickets, server):
    tickets.add(10)
    tickets.recipe()
    assert "pip install '.[student]'" in project.run(prepare=without_onnx, code=2).text
    assert not server.requests


def test_the_download_is_announced_and_a_wrong_name_costs_nothing(project, tickets, server):
    tickets.add(600, mixed=0)
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        project.env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(project.outside / "hf")}
        hub.repos[DEFAULT_ENCODER] = encoder_files()
        tickets.recipe(student={"encoder": "no/such"})
        assert "Hugging Face refuses no/such" in project.run(code=2).text
        assert not server.requests

        tickets.recipe(student=True)
        hub.flowing.clear()
        command = project.start_run()
        try:
            wait_for(lambda: f"Downloading the student's encoder, {DEFAULT_ENCODER} (1 MB)" in command.said)
        finally:
            hub.flowing.set()
        assert command.wait().code == 0
        hub.shutdown()
    assert all(DEFAULT_ENCODER in path or "no/such" in path for _, path in hub.log)
    assert project.status()["workers"]["student"] > 200


def test_a_folder_that_holds_no_encoder_is_refused_with_the_cause(project, tickets):
    assert Encoder.load("encoder", project.root).encode(["", "login", "word1 " * 999]).shape == (3, 32)
    project["encoder/onnx/model.onnx"] = "not a model"
    for name, cause in [("encoder", "does not work as"), ("encoder/onnx", "holds no encoder"), ("./a/b", "no folder")]:
        with pytest.raises(InputError, match=cause):
            Encoder.load(name, project.root)
