"""Finds out whether a workspace can be covered with an overlay, and how to start a command under one."""

import os
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orchestrator.core.frozen import frozen
from orchestrator.core.keys import child_environment
from orchestrator.process import mounter, scratch
from orchestrator.process.children import Children, python_environment
from orchestrator.process.guardian import SPARE_FOLDERS, remove_tree

SWITCH = "ORCHESTRATOR_PRIVATE_COPY"
# Each foreign file is read again for every command.
MOST_FOREIGN = 500
# Replacing a folder takes extended attributes in the upper layer, which a successful mount does not prove.
_TRIAL = 'rm -r "$1" && mkdir "$1" && cat /proc/self/uid_map'
_TRIAL_FOLDER = ".orchestrator-trial.tmp"


class NoOverlay(Exception):
    """The workspace cannot be covered with an overlay. The message says why, as a clause."""


@frozen
class Overlays:
    """How the private copies of one workspace are mounted."""

    covered: Sequence[Path]
    """The folders that get an overlay. The first holds the workspace, and a second is a git folder elsewhere."""
    scratch: Path
    """A scratch folder whose file system can hold the layers."""
    foreign: Sequence[str]
    """What the user may write to in the workspace, but the kernel will not copy for them. See `is_foreign`."""


def find_overlays(root: Path, children: Children) -> Overlays:
    """Finds a way to mount an overlay, and tries it once. Raises NoOverlay if there is none."""
    if os.environ.get(SWITCH) == "0":
        raise NoOverlay(f"{SWITCH} is 0")
    if sys.platform != "linux":
        raise NoOverlay("only Linux has overlay mounts")
    mounts = _mount_points()
    if inside := [mount for mount in mounts if root in mount.parents]:
        raise NoOverlay(f"another file system is mounted inside the workspace, at {inside[0]}")
    covered = _folders_to_cover(root, [*mounts, children.scratch])
    refusals = []
    for folder in _scratch_folders(covered, children):
        try:
            maps_everyone = _try(root, covered, folder)
        except NoOverlay as refusal:
            refusals.append(refusal)
            continue
        foreign = [] if maps_everyone else list(islice(_foreign(root), MOST_FOREIGN + 1))
        if len(foreign) > MOST_FOREIGN:
            raise NoOverlay(
                f"over {MOST_FOREIGN} files, such as {foreign[0]}, have another owner or group than this process "
                "(`newgrp` or `chown` mends that)"
            )
        return Overlays(covered, folder, foreign)
    raise refusals[0]


def launcher(covered: Sequence[Path], layers: Path, cwd: Path) -> list[str]:
    """Returns the words that go before a command, and makes its folders. `upper` and `work` must not exist yet."""
    for index, folder in enumerate(covered):
        for name in ("shown", "upper", "work"):
            (layers / str(index) / name).mkdir(parents=True, exist_ok=name == "shown")
        (layers / str(index) / "upper").chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)
    return [sys.executable, "-I", "-S", mounter.__file__, str(layers), str(cwd), *map(str, covered), "--"]


def is_foreign(found: os.stat_result) -> bool:
    """A user namespace knows one owner and one group. Writing to a file of any other fails with EOVERFLOW."""
    return (found.st_uid, found.st_gid) != (os.geteuid(), os.getegid())


def _mount_points() -> list[Path]:
    try:
        lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    except OSError:
        raise NoOverlay("/proc is not mounted") from None
    names = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4]) for line in lines)
    return [Path(os.fsdecode(name)) for name in names]


def _folders_to_cover(root: Path, stay_real: Sequence[Path]) -> list[Path]:
    """The whole repository is covered: git stops looking at a mount, and `git stash` must not reset real files."""

    def may_cover(folder: Path) -> bool:
        return not any(folder in path.parents for path in stay_real)

    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    if top != root and not may_cover(top):
        raise NoOverlay(f"the repository at {top} holds another file system or the temporary folder")
    if (top / ".git").is_file():  # It is a linked worktree or a submodule.
        with suppress(OSError, subprocess.CalledProcessError):
            ask = ["git", "rev-parse", "--git-common-dir"]
            said = subprocess.run(ask, cwd=top, env=child_environment(), capture_output=True, check=True).stdout
            common = (top / os.fsdecode(said.removesuffix(b"\n"))).resolve()
            if may_cover(common) and not (common.is_relative_to(top) or top.is_relative_to(common)):
                return [top, common]
    return [top]


def _scratch_folders(covered: Sequence[Path], children: Children) -> Iterator[Path]:
    """Some file systems cannot hold an upper layer, among them NFS and a container's own overlay."""
    yield children.scratch
    for spare in (Path(name).resolve() for name in SPARE_FOLDERS):
        if os.access(spare, os.W_OK | os.X_OK) and not any(spare.is_relative_to(folder) for folder in covered):
            yield children.scratch_in(spare)


def _try(root: Path, covered: Sequence[Path], folder: Path) -> bool:
    """Mounts an overlay with its layers in `folder`. Returns whether its namespace knows every owner that ours does."""
    with scratch.must_have_room(folder):
        layers = Path(tempfile.mkdtemp(dir=folder))
        argv = [*launcher(covered, layers, root), "/bin/sh", "-c", _TRIAL, "sh", str(covered[0] / _TRIAL_FOLDER)]
        (layers / "0" / "shown" / _TRIAL_FOLDER / "inside").mkdir(parents=True)
    try:
        env = python_environment() | {"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath}
        trial = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
        if trial.returncode == 0:
            return trial.stdout == Path("/proc/self/uid_map").read_bytes()
        said = trial.stderr.decode(errors="replace").strip()
        scratch.require_room(folder, said)
        if said.startswith(mounter.COMPLAINT):
            raise NoOverlay(said.removeprefix(mounter.COMPLAINT))
        raise NoOverlay(f"an overlay in {folder.parent} does not work ({said})")
    finally:
        remove_tree(str(layers))


def _foreign(root: Path) -> Iterator[str]:
    """The user's own files in a foreign folder count too, since the kernel would have to copy that folder first."""
    pending = [(str(root), False)]
    while pending:
        folder, in_foreign = pending.pop()
        entries = []
        with suppress(OSError), os.scandir(folder) as listing:
            entries = [(entry, is_foreign(entry.stat())) for entry in listing if not entry.is_symlink()]
        for entry, foreign in entries:
            listed = (foreign or in_foreign) and os.access(entry, os.W_OK)
            if listed:
                yield os.path.relpath(entry, root)
            if entry.is_dir():
                pending.append((entry.path, (foreign or in_foreign) and not listed))
