"""Gives a mirror a git folder of its own, if the workspace's is above it or, as for a worktree, somewhere else."""

import os
import shutil
import subprocess
from pathlib import Path

from orchestrator.core.keys import child_environment
from orchestrator.process.guardian import remove_tree

# Objects are borrowed. The others are large, or belong to other work trees.
_LEFT_OUT = ("objects", "worktrees", "modules", "lfs")


def copy_git_folder(root: Path, mirror: Path) -> None:
    """Does nothing outside a repository, or if the workspace has a plain `.git`, which is mirrored like any folder."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None or (top == root and (root / ".git").is_dir()):
        return
    if not (said := _git(top, "rev-parse", "--git-dir", "--git-common-dir")):
        return
    own, common = ((top / os.fsdecode(line)).resolve() for line in said.splitlines())
    inside = root.relative_to(top)
    copy = (mirror.parents[len(inside.parts) - 1] if inside.parts else mirror) / ".git"
    remove_tree(str(copy))
    shutil.copytree(
        common,
        copy,
        ignore=lambda folder, names: [
            name for name in names if name.endswith((".lock", ".ipc")) or (Path(folder) == common and name in _LEFT_OUT)
        ],
        ignore_dangling_symlinks=True,
    )
    (copy / "objects/info").mkdir(parents=True)
    (copy / "objects/info/alternates").write_bytes(os.fsencode(common / "objects"))
    for name in ("HEAD", "index"):
        if (own / name).exists():
            shutil.copy2(own / name, copy / name)
    _git(copy, "config", "--file", "config", "core.bare", "false")
    _git(copy, "config", "--file", "config", "--unset", "core.worktree")
    if inside.parts:
        # What lies beside the workspace is only linked into the mirror, and git would take it for deleted.
        beside = _git(copy.parent, "ls-files", "-z", "--", f":(exclude,literal){inside}")
        _git(copy.parent, "update-index", "--skip-worktree", "-z", "--stdin", stdin=beside)


def _git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Returns nothing if git is missing or fails. The user's command will then meet the same trouble."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=child_environment(), input=stdin, capture_output=True
        )
    except OSError:
        return b""
    return done.stdout if done.returncode == 0 else b""
