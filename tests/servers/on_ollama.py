"""Run by test_fenced_in.py: a real Ollama with its default window, and the smallest real model."""

import os
import re
import shutil
import socket
import subprocess

import pytest

from tests.support.namespaces import raise_loopback
from tests.support.project import wait_for

HOST, PORT, WINDOW = "127.0.0.1", 11500, 4096
# With its penalty for repeats, a model this small garbles JSON. Several threads crawl beside other tests.
PARAMETERS = "PARAMETER repeat_penalty 1\nPARAMETER num_thread 1\n"
TASK = "Say what each file is about."
TOPIC = {"type": "object", "properties": {"topic": {"enum": ["weather", "food"]}}, "required": ["topic"]}


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex((HOST, PORT)) == 0


@pytest.fixture
def ollama_log(tmp_path):
    raise_loopback()
    program, log = shutil.which("ollama"), tmp_path / "ollama.log"
    # At this level of detail it logs each prompt as the model gets it. Flash attention is slower on a CPU.
    env = {"HOME": str(tmp_path), "OLLAMA_HOST": f"{HOST}:{PORT}", "OLLAMA_NO_CLOUD": "1", "OLLAMA_DEBUG": "2"}
    env |= {"OLLAMA_FLASH_ATTENTION": "0"}
    with log.open("w") as file, subprocess.Popen([program, "serve"], env=env, stdout=file, stderr=file) as server:
        try:
            wait_for(is_listening)
            (tmp_path / "Modelfile").write_text(f"FROM {os.environ['GGUF']}\n{PARAMETERS}")
            subprocess.run([program, "create", "small"], cwd=tmp_path, env=env, check=True, capture_output=True)
            yield log
        finally:
            server.terminate()


def test_a_job_larger_than_the_window_is_done_with_the_task_in_every_prompt(project, ollama_log):
    # Each digit takes a token, so the files are longer for the model than their size suggests.
    gauges = {f"day{day}.txt": " ".join(f"{day}{hour * 7919:09}" for hour in range(64)) for day in range(1, 7)}
    for name, readings in gauges.items():
        project[name] = f"Rain gauge: {readings}\nIt rained all day.\n"
    examples = [{"input": "It is sunny.", "result": {"topic": "weather"}}]
    examples += [{"input": "Soup.", "result": {"topic": "food"}}]
    project.recipe(
        task=TASK, instructions="Give its topic.", examples=examples, output={"path": "out.jsonl", "schema": TOPIC}
    )
    project.env = {"OLLAMA_BASE_URL": f"http://{HOST}:{PORT}/v1"}
    project.run("--model", "ollama/small", "--temperature", "0")
    assert project.counts() == {"done": 6} and sum(map(len, gauges.values())) > WINDOW
    log = ollama_log.read_text()
    prompts = re.findall(r'msg="completion request" prompt=(".*")', log)
    assert f"KvSize:{WINDOW}" in log and "truncating input" not in log
    assert len(prompts) > 1 and all(TASK in prompt for prompt in prompts)
    assert all(readings in "".join(prompts) for readings in gauges.values())
