"""Run by test_ray.py, inside a namespace. The tests share one cluster, and the last kills a node of it."""

import threading
import time

import pytest

from tests.support.namespaces import raise_loopback
from tests.support.pictures import COLOUR, name_colours, png
from tests.support.project import REPLACE, Project, asked_ids, each, parity, replace_old, wait_for
from tests.support.ray_cluster import Cluster
from tests.support.server import KEYS, Error, ModelServer

RAY = ("--engine", "ray", "--no-cache")
NODE_KEYS = {"one": KEYS["chat"], "two": KEYS["responses"]}
HYBRID = """def transform(item):
    if int(item.text.split()[1]) % 3 == 0:
        raise Defer("every third")
    return item.text.replace("old", open("word.md").read().strip())
"""


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    return tmp_path_factory.mktemp("coordinator")


@pytest.fixture(scope="module")
def shared_server():
    raise_loopback()
    with ModelServer(None) as server:
        yield server


@pytest.fixture(scope="module")
def cluster(hidden, shared_server):
    address = shared_server.env["COMPATIBLE_BASE_URL"]
    nodes = [
        {"NODE": name, "COMPATIBLE_BASE_URL": address, "COMPATIBLE_API_KEY": key} for name, key in NODE_KEYS.items()
    ]
    with Cluster(hidden, *nodes) as started:
        yield started


@pytest.fixture
def server(shared_server):
    shared_server.requests.clear()
    yield shared_server
    assert shared_server.refused == []


@pytest.fixture
def project(hidden, cluster, request):
    """The coordinator has no key, and no address of a model."""
    made = Project(hidden / request.node.name)
    made.env |= cluster.env | {"ORCHESTRATOR_PATIENCE": "60"}
    return made


def test_pictures_reach_nodes_that_cannot_read_the_workspace(project, server):
    server.respond = name_colours
    project["a.png"], project["b.png"] = png("red"), png("blue")
    project.agent_recipe(items={"files": "*.png"}, output={"path": "out.jsonl", "schema": COLOUR})
    project.run(*RAY)
    assert [row["colour"] for row in project.results()] == ["red", "blue"]


def test_each_node_sends_with_its_own_key_and_all_keep_to_one_wait_and_one_budget(project, server):
    arrivals = []

    def respond(seen):
        arrivals.append(time.monotonic())
        return Error("rate_limit", retry_after=1) if len(arrivals) == 2 else each(parity)(seen)

    server.respond = respond
    project.fill_rows(200)
    project.rows_recipe(batch={"size": 5, "concurrency": 2}, budget={"tokens": 13_000})
    assert "budget" in project.run(*RAY, code=3).err
    assert {seen.headers["authorization"].split()[1] for seen in server.requests} == set(NODE_KEYS.values())
    assert 5_000 < sum(seen.usage.total for seen in server.requests) <= 13_000
    # Those in flight beside the refused one are answered at once. Without a shared wait, ever more would follow.
    assert sum(arrival < arrivals[1] + 1 for arrival in arrivals) < 8 < len(arrivals)

    project.recipe(
        models={"worker": "anthropic/claude-haiku-5-5"},
        items={"list": ["a"]},
        output={"path": "o.csv", "schema": {"type": "object"}},
    )
    said = project.run(*RAY, "--fresh", code=2).err
    assert "On Ray node" in said
    assert "ANTHROPIC_API_KEY" in said


def test_scripts_are_sandboxed_on_the_nodes_and_see_earlier_batches(project):
    script = """import os, socket
def transform(item):
    for attempt in (lambda: open("stray", "w"), lambda: socket.create_connection(("127.0.0.11", 6379))):
        try:
            attempt()
            return "escaped"
        except OSError:
            pass
    return f"{os.environ.get('COMPATIBLE_API_KEY')} {os.path.exists('.env')} {open('f001.txt').read().count('None')}\\n"
"""
    project.fill(3)
    project[".env"] = "SECRET=1\n"
    # Each item passes only where the one before it has arrived.
    check = 'test "$(grep -l None f*.txt | wc -l)" = "$(echo {path} | tr -dc 1-9)" && test -z "$COMPATIBLE_API_KEY"'
    project.recipe(script=script, check=check, batch={"size": 1, "concurrency": 1})
    project.run(*RAY)
    assert [text.rpartition(" ")[0] for text in project.texts()] == ["None False"] * 3


def test_a_later_step_sees_on_the_nodes_what_an_earlier_one_wrote(project):
    project.fill(2)
    copy = 'def transform(item):\n    return open("f001.txt").read()\n'
    second = {"name": "copy", "script": copy, "items": {"files": "f002.txt"}, "check": "grep 'new 1' f001.txt"}
    project.recipe(steps=[{"name": "replace", "script": REPLACE}, second])
    project.run(*RAY)
    assert project.texts() == ["new 1\n", "new 1\n"]


def test_what_the_job_wrote_to_an_ignored_folder_reaches_the_nodes_after_a_resume(project):
    project.fill(2)
    project[".gitignore"] = "build/\n"
    items = {"files": "f*.txt", "target": "build/{stem}.md"}
    project.recipe(items=items, script=REPLACE, check="test -f build/f001.md")
    assert "It cannot see git, ignored files" in project.run(*RAY, "--limit", "1").err
    project.cli("resume")
    assert project["build/f002.md"] == "new 2\n"


def test_with_a_node_and_then_the_coordinator_killed_the_result_is_the_local_engines(
    project, cluster, server, tmp_path
):
    stalled = tmp_path / "stalled"
    # From the tenth file on, the second node hangs in a check, and the first waits until it does.
    stall = f"two) echo {{path}} > {stalled}; sleep 600;; one) until [ -e {stalled} ]; do sleep 0.1; done;;"
    check = f'if [ {{path}} \\> f009.txt ]; then case "$NODE" in {stall} esac; fi; ! grep old {{path}}'
    twin = Project(tmp_path / "twin")
    twin.env |= server.env
    for each_project in (twin, project):
        each_project.fill(60, "old {n}\r\n")
        each_project["word.md"] = "new\n"
        each_project.agent_recipe(script=HYBRID, check=check, batch={"size": 3, "concurrency": 4})
    hold = threading.Event()
    hold.set()
    server.respond = lambda seen: ("f060.txt" not in seen.last_user or hold.wait(60)) and each(replace_old)(seen)
    twin.run("--no-cache")
    server.requests.clear()

    hold.clear()  # The last item waits, so that work is left when the coordinator's turn comes.
    running = project.start_run(*RAY)
    wait_for(lambda: stalled.exists() and stalled.read_text())
    cluster.nodes[1].kill()
    wait_for(lambda: "new" in project[stalled.read_text().strip()])
    assert running.kill().killed
    assert project.counts()["pending"]
    hold.set()
    project.cli("resume")
    assert project.tree() == twin.tree()
    assert project.counts() == {"done": 60}
    in_flight = 4 * 3
    assert 20 <= len(asked_ids(server)) <= 20 + 2 * in_flight
