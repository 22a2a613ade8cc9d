import asyncio
import fcntl
import os
import time
from contextlib import suppress

from orchestrator.process.children import Children
from orchestrator.process.scripts import ScriptInput, ScriptPool
from orchestrator.process.shell import run_command
from orchestrator.recipe.schema import Command, Limits

KEY = "sk-test-0123456789abcdef"


def shell(run, cwd, *, timeout=30, params=None, **options):
    async def main():
        async with Children() as children:
            command = Command(run=run, timeout=timeout)
            return await run_command(children, command, cwd=cwd, params=params or {}, **options)

    return asyncio.run(main())


def with_pool(use, source, root, *, sandboxed=True, **limits):
    async def main():
        async with Children() as children:
            return await use(ScriptPool(children, source, root=root, limits=Limits(**limits), sandboxed=sandboxed))

    return asyncio.run(main())


def items(texts):
    return [ScriptInput(str(number), text=text) for number, text in enumerate(texts, 1)]


def script(source, root, texts=("",), **options):
    return with_pool(lambda pool: pool.run(items(texts)), source, root, **options)


def statements(codes, root, **options):
    """Runs each piece of code as an item. What it assigns to `answer` is returned."""
    source = "def transform(item):\n    names = dict(globals())\n    exec(item.text, names)\n"
    return dict(zip(codes, script(source + "    return names.get('answer')", root, codes, **options), strict=True))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return value


def is_locked(path):
    """A lock is proof of life that neither a zombie nor a reused process number can give."""
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False
