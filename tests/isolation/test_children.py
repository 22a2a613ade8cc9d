import asyncio
import os
import shlex
import signal
import subprocess
import sys

import pytest

from orchestrator.process.children import Children
from orchestrator.process.shell import run_command
from orchestrator.recipe.schema import Command
from tests.isolation.helpers import eventually, is_locked

# Three processes that each hold a lock: the command, one that leaves its session and environment, and a daemon.
TREE = """
import fcntl, os, subprocess, sys, time
name = sys.argv[1]
again = [sys.executable, "-S", __file__]
if name == "top":
    subprocess.Popen([*again, "detached"], start_new_session=True, env={})
    subprocess.Popen([*again, "daemon"], start_new_session=sys.platform == "linux")
if name == "daemon" and os.fork():
    os._exit(0)
lock = open(name, "w")
fcntl.flock(lock, fcntl.LOCK_EX)
time.sleep(60)
"""
START_TREE = f"{shlex.quote(sys.executable)} -S tree.py top"
RUN = """
import asyncio, fcntl, signal, sys
from pathlib import Path
from orchestrator.process.children import Children
from orchestrator.process.scripts import ScriptInput, ScriptPool
from orchestrator.process.shell import run_command
from orchestrator.recipe.schema import Command, Limits

SCRIPT = '''import fcntl
lock = open("script")
fcntl.lockf(lock, fcntl.LOCK_SH)
def transform(item):
    while item.text: pass
'''

async def main():
    signal.signal(signal.SIGINT, lambda *_: Path("interrupted").touch())
    lock = open("workspace", "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    async with Children([lock.fileno()]) as children:
        (children.scratch / "closed").mkdir()
        (children.scratch / "closed" / "link").symlink_to(Path.cwd())
        (children.scratch / "closed").chmod(0o500)
        pool = ScriptPool(children, SCRIPT, root=Path.cwd(), limits=Limits(), sandboxed=True)
        await pool.run([ScriptInput("1")])
        endless = asyncio.create_task(pool.run([ScriptInput("2", text="loop")]))
        result = await run_command(children, Command(run=sys.argv[1]), cwd=Path.cwd(), params={})
        endless.cancel()
        print(result.code)

asyncio.run(main())
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "tree.py").write_text(TREE)
    (tmp_path / "root" / "script").touch()
    return tmp_path / "root"


@pytest.fixture
def start_run(root):
    runs = []

    def start(command):
        argv = [sys.executable, "-c", RUN, command]
        runs.append(subprocess.Popen(argv, cwd=root, stdout=subprocess.PIPE, text=True, start_new_session=True))
        return runs[-1]

    yield start
    for run in runs:
        run.kill()
        run.communicate()


def living(root):
    return [name for name in ("top", "detached", "daemon") if is_locked(root / name)]


def script_is_alive(root):
    with open(root / "script", "w") as file:
        try:
            os.lockf(file.fileno(), os.F_TLOCK, 0)
        except OSError:
            return True
    return False


def leftovers(root):
    return list((root.parent / "temp").iterdir())


def test_nothing_outlives_a_killed_run(root, start_run):
    run = start_run(START_TREE)
    eventually(lambda: len(living(root)) == 3)
    assert script_is_alive(root) and leftovers(root)
    os.killpg(run.pid, signal.SIGKILL)
    eventually(lambda: not is_locked(root / "workspace"))
    assert living(root) == [] and not script_is_alive(root), "The lock was released before the children were dead."
    eventually(lambda: not leftovers(root))
    assert (root / "tree.py").exists()


def test_ctrl_c_does_not_reach_children(root, start_run):
    run = start_run("touch started; until test -e go; do sleep 0.01; done")
    eventually((root / "started").exists)
    os.killpg(run.pid, signal.SIGINT)
    eventually((root / "interrupted").exists)
    assert script_is_alive(root)
    (root / "go").touch()
    assert run.stdout.read() == "0\n"
    assert not script_is_alive(root) and not leftovers(root)


@pytest.mark.parametrize("ending", ["timeout", "cancel", "leave"])
def test_the_whole_tree_is_killed(ending, root, monkeypatch):
    async def main():
        async with Children() as children:
            task = asyncio.create_task(run_command(children, Command(run=START_TREE, timeout=50), cwd=root, params={}))
            await asyncio.to_thread(eventually, lambda: len(living(root)) == 3)
            if ending == "timeout":
                # Moving the clock, since a short limit could end before the tree has grown.
                clock = asyncio.get_running_loop().time
                monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: clock() + 50)
                assert (await task).code is None
            elif ending == "cancel":
                task.cancel()
                await asyncio.wait([task])
            if ending != "leave":
                assert living(root) == []
        assert living(root) == []

    asyncio.run(main())


def test_a_command_is_not_held_up_by_what_it_left_running(root):
    async def main():
        async with Children() as children:
            command = Command(run=f"{START_TREE} & until test -e top; do sleep 0.01; done; echo over")
            result = await run_command(children, command, cwd=root, params={})
            assert (result.ok, result.output) == (True, "over")
            await asyncio.to_thread(eventually, lambda: "top" not in living(root))

    (root / "tree.py").write_text(TREE.replace('if name == "top"', "if False"))
    asyncio.run(main())


def test_one_commands_timeout_spares_the_others(root):
    async def main():
        async with Children() as children:
            waiting = Command(run="until test -e go; do sleep 0.01; done")
            other = asyncio.create_task(run_command(children, waiting, cwd=root, params={}))
            assert (
                await run_command(children, Command(run="sleep 60", timeout=0.05), cwd=root, params={})
            ).code is None
            (root / "go").touch()
            assert (await other).ok

    asyncio.run(main())


def test_scratch_is_private_and_outside_the_workspace(root):
    async def main():
        async with Children(outside=root.parent) as children:
            assert not children.scratch.is_relative_to(root.parent)
            assert children.scratch.stat().st_mode & 0o777 == 0o700
            return children.scratch

    assert not asyncio.run(main()).exists()


def test_only_abandoned_scratch_folders_are_swept(root):
    async def main():
        async with Children() as first:
            in_use = first.scratch
            abandoned, other = (in_use.with_name(f"orchestrator-scratch-{end}") for end in ("0" * 16, "mine"))
            (abandoned / "inner").mkdir(parents=True)
            other.mkdir()
            async with Children():
                assert set(leftovers(root)) == {in_use, other}

    asyncio.run(main())


def test_a_guardian_that_dies_is_replaced(root, monkeypatch):
    started, start = [], subprocess.Popen

    def record(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", record)

    async def main():
        async with Children() as children:
            assert children.scratch.exists()
            [guardian] = started
            guardian.kill()
            guardian.wait()

    asyncio.run(main())
    assert leftovers(root) == []
