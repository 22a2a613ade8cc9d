"""Run by test_ray.py, inside a namespace: the Ray engine with no cluster to join."""

from pathlib import Path

import pytest

from tests.support.namespaces import raise_loopback
from tests.support.project import REPLACE, wait_for


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    raise_loopback()
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


def commands():
    lines = (file.read_bytes() for file in Path("/proc").glob("[0-9]*/cmdline") if file.exists())
    return [line for line in lines if line.startswith(b"ray::") or b"raylet" in line or b"sleep\x00600" in line]


def test_it_starts_its_own_and_leaves_nothing_behind(project, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("s")
    project.env |= {"TMPDIR": str(scratch), "RAY_TMPDIR": "/tmp"}
    project.fill(4)
    project[".gitignore"] = "tools/\n"
    project["tools/judge"] = '! grep old "$1"\n'
    project["json.py"] = project["yaml.py"] = "raise SystemExit('imported from the workspace')\n"
    # The node has the workspace's path, so the change must be there.
    project.recipe(script=REPLACE, check=f"sh tools/judge {project.root}/{{path}}", verify="true")
    assert "Ray node" not in project.run("--engine", "ray", "--limit", "2").err
    wait_for(lambda: not commands() and not list(scratch.glob("orchestrator-*")))
    project.cli("resume", "--engine", "local")
    assert project.texts() == [f"new {n}\n" for n in range(1, 5)]


def test_a_cluster_that_does_not_answer_pauses_the_run(project):
    project.fill(1)
    project.recipe(script=REPLACE)
    project.env["RAY_ADDRESS"] = "127.0.0.1:6379"
    assert "Check RAY_ADDRESS" in project.run("--engine", "ray", code=3).err
    project.cli("resume", "--engine", "local", "--yes")
    assert project.texts() == ["new 1\n"]
