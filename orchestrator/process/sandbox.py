"""Chooses a sandbox, and says how to start the script host inside it."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from orchestrator.core.frozen import frozen
from orchestrator.process.children import python_environment
from orchestrator.process.readable import Readable, interpreter, package_folders, python_installation

CANDIDATES = {"linux": ("landlock", "bubblewrap"), "darwin": ("sandbox-exec",)}
_START_HOST = "import sys; sys.path.append(sys.argv.pop()); from script_host.main import main; main()"
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PATH": os.defpath,
    "HOME": "/nonexistent",
    # Each thread and arena reserves address space, which counts against the memory limit.
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
# Not all of sysctl: kern.procargs2 gives away other processes' environments.
_MACOS_RULES = """(version 1)
(deny default)
(deny process-info*)
(allow process-info* (target self))
(allow signal (target self))
(allow file-read-metadata)
(allow file-read* (literal "/"))
(allow file-read* file-write-data (literal "/dev/null"))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.hostname" "kern.version" "kern.usrstack64" "kern.argmax" "kern.maxfilesperproc"))"""


@frozen
class Launch:
    """How to start a host, and the first line to send it."""

    sandbox: str | None
    argv: list[str]
    env: dict[str, str]
    setup: bytes


def available_sandbox() -> str | None:
    """Returns the first of `landlock`, `bubblewrap` and `sandbox-exec` in which a host really starts."""
    return next(filter(works, CANDIDATES.get(sys.platform, ())), None)


def sandbox_problem() -> str | None:
    """Says why there is no sandbox, or returns None if there is one."""
    if available_sandbox():
        return None
    reasons = "; ".join(f"{sandbox}: {_obstacle(sandbox)}" for sandbox in CANDIDATES.get(sys.platform, ()))
    return f"No sandbox for scripts works on this machine ({reasons or 'only Linux and macOS have one'})."


def works(sandbox: str) -> bool:
    return _obstacle(sandbox) is None


@cache
def _obstacle(sandbox: str) -> str | None:
    folder = Path(__file__).resolve().with_name("script_host")
    trial = launch(sandbox, Readable((*python_installation(), folder), ()), memory_mb=None)
    try:
        # It needs no guardian: it runs no script, and exits when its input ends.
        process = subprocess.run(
            trial.argv,
            input=trial.setup,
            env=trial.env,
            cwd=folder,
            capture_output=True,
            timeout=30,
            start_new_session=True,
        )
    except FileNotFoundError:
        return "it is not installed"
    except (OSError, subprocess.TimeoutExpired) as error:
        return "it did not start in time" if isinstance(error, subprocess.TimeoutExpired) else str(error.strerror)
    if process.returncode == 0 and process.stdout:
        return None
    said = process.stderr.decode(errors="replace").strip().rpartition("\n")[2].rstrip(".") or "it did not start"
    return f"it takes Linux 5.13 or later with Landlock on, and gave {said}" if sandbox == "landlock" else said


def launch(sandbox: str | None, readable: Readable, memory_mb: int | None) -> Launch:
    # Not -I, which would ignore PYTHONHASHSEED. -P keeps the workspace off sys.path.
    argv = [str(interpreter()), "-S", "-P", "-B", "-c", _START_HOST, str(Path(__file__).resolve().parent)]
    setup: dict[str, object] = {
        "sandbox": sandbox,
        "memory": memory_mb and memory_mb << 20,
        "packages": package_folders(),
    }
    if sandbox == "landlock":
        setup["readable"], setup["listable"] = readable.without_exceptions()
        setup["hidden"] = list(map(str, readable.hidden))
    elif sandbox == "bubblewrap":
        argv = [*_bubblewrap(readable), *argv]
    elif sandbox == "sandbox-exec":
        argv = ["/usr/bin/sandbox-exec", "-p", macos_profile(readable), *argv]
    return Launch(sandbox, argv, python_environment() | _ENVIRONMENT, f"{json.dumps(setup)}\n".encode())


def _bubblewrap(readable: Readable) -> list[str]:
    argv = [shutil.which("bwrap") or "/usr/bin/bwrap", "--unshare-all"]
    names = {*readable.trees, *(tree.resolve() for tree in readable.trees)}
    for tree in sorted(name for name in names if names.isdisjoint(name.parents)):
        argv += ["--dev-bind" if tree.is_char_device() else "--ro-bind", str(tree), str(tree)]
    argv += ["--dev-bind", os.devnull, os.devnull]
    hidden = set(readable.hidden)
    for path in (path for path in readable.hidden if hidden.isdisjoint(path.parents)):
        if path.is_dir():
            argv += ["--tmpfs", str(path), "--remount-ro", str(path)]
        elif path.exists():
            argv += ["--ro-bind", os.devnull, str(path)]  # A device cannot be opened on such a mount.
    return [*argv, "--remount-ro", "/", "--"]


def macos_profile(readable: Readable) -> str:
    """The last rule that matches wins."""
    # A framework build of Python executes a second binary, and loads a library, from its prefix.
    prefix = Path(sys.base_prefix).resolve()
    framework = [prefix] if getattr(sys, "_framework", "") else []
    rules = [_MACOS_RULES]
    rules += [_rule("allow process-exec", path) for path in (interpreter(), *framework)]
    rules += [_rule("allow file-read* file-map-executable", tree.resolve()) for tree in (*readable.trees, *framework)]
    rules += [_rule("deny file-read-data file-read-xattr", path) for path in readable.hidden]
    return "\n".join(rules)


def _rule(action: str, path: Path) -> str:
    quoted = str(path).replace("\\", "\\\\").replace('"', '\\"')
    return f'({action} (subpath "{quoted}"))'
