"""Works out what a script may read."""

import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.core.frozen import frozen
from orchestrator.core.keys import holds_secrets
from orchestrator.process.children import python_environment
from orchestrator.recipe.paths import LEDGER_FILE

# Shared libraries that extension modules load, and tables that the standard library reads.
_SYSTEM = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store", "/etc/ld.so.cache"),
    *("/usr/share/zoneinfo", "/etc/localtime", "/etc/mime.types", "/dev/urandom"),
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/private/var/db/timezone"),
    *("/private/var/db/dyld", "/opt/homebrew/Cellar", "/usr/local/Cellar", "/opt/local/lib"),
)


@frozen
class Readable:
    """Everything under `trees` but `hidden`. The trees are named as programs name them, perhaps through links."""

    trees: tuple[Path, ...]
    hidden: tuple[Path, ...]

    def without_exceptions(self) -> tuple[list[str], list[str]]:
        """Returns what is readable whole and the folders that are only listed, for a sandbox that can only allow."""
        hidden = set(map(str, self.hidden))
        mixed = {str(folder) for path in self.hidden for folder in path.parents}
        whole, listed = [], []
        pending = list({str(tree.resolve()) for tree in self.trees})
        while pending:
            path = pending.pop()
            if path in mixed:
                listed.append(path)
                pending += [entry.path for entry in _entries(path)]
            elif path not in hidden:
                whole.append(path)
        return whole, listed


def interpreter() -> Path:
    """Returns the Python behind the virtual environment, which needs none of the environment's files to start."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


def package_folders() -> list[str]:
    """Lists where packages are installed. The rest of sys.path is left out, since it may lead into the workspace."""
    own = {*site.getsitepackages(), site.getusersitepackages()}
    return [path for path in sys.path if path in own or os.path.basename(path) in ("site-packages", "dist-packages")]


def python_installation() -> tuple[Path, ...]:
    # Not the whole prefix, which may be /usr or ~/.local.
    paths = [interpreter(), Path(__file__).with_name("script_host"), Path(sys.base_prefix, "lib")]
    paths += map(Path, [sysconfig.get_path("stdlib"), *package_folders(), *_SYSTEM])
    paths += map(Path, (sysconfig.get_config_var("TZPATH") or "").split(":"))
    paths += [Path(folder) for folder in python_environment().get("LD_LIBRARY_PATH", "").split(":") if "/lib" in folder]
    return tuple(dict.fromkeys(path for path in paths if path.is_absolute() and path.exists()))


def survey(root: Path, withheld: Collection[Path] = ()) -> Readable:
    """Walks the whole workspace, ignored folders too: that is where secrets are kept."""
    return Readable((*python_installation(), root), tuple(dict.fromkeys(_hidden(root, withheld))))


def _hidden(root: Path, withheld: Collection[Path]) -> Iterator[Path]:
    # A withheld file is known by its inode, since a hard link gives it a second name.
    inodes = {file.stat().st_ino: file for file in withheld if file.is_file()}
    yield from (file.resolve() for file in inodes.values())
    pending = [str(root)]
    while pending:
        for entry in _entries(pending.pop()):
            if _is_private(entry) or (entry.inode() in inodes and inodes[entry.inode()].samefile(entry)):
                target = Path(os.path.realpath(entry))
                if target.is_relative_to(root) and target != root and target.exists():
                    yield target
            elif entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)


def _is_private(entry: os.DirEntry[str]) -> bool:
    if entry.name == ".git" or entry.path == "/proc":
        return True
    if entry.is_dir(follow_symlinks=False):
        return os.path.exists(os.path.join(entry, LEDGER_FILE))
    return holds_secrets(entry.name) and os.path.isfile(entry)  # A folder named .env is a virtual environment.


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []
