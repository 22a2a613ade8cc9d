"""The recipes that come with the package, and the starter: finding them, and copying them out."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.recipe.problems import choices

RECIPE_FILE = "recipe.yaml"
STARTER_FILE = "starter.yaml"


def _home() -> Path:
    """In a wheel the recipes are inside the package; in a checkout they are beside it."""
    package = Path(__file__).parents[1]
    return next((each for each in (package / "recipes", package.parent / "recipes") if each.is_dir()), package)


def summaries() -> dict[str, str]:
    """Returns each recipe's name, with the comment on its first line."""
    files = sorted(_home().glob(f"*/{RECIPE_FILE}"))
    return {file.parent.name: file.read_text("utf-8").partition("\n")[0].lstrip("# ") for file in files}


def files_of(name: str | None, *, sample: bool) -> dict[str, bytes]:
    """Returns the files of a shipped recipe by their paths in the copy. Without a name, it is the starter."""
    if name is None:
        return {RECIPE_FILE: (_home() / STARTER_FILE).read_bytes()}
    if name not in (known := summaries()):
        raise InputError(
            f"No shipped recipe is called {name!r}. {choices(name, known)} Without a name, init writes a starter."
        )
    files, workspace = {RECIPE_FILE: (_home() / name / RECIPE_FILE).read_bytes()}, _home() / name / "sample"
    if not sample:
        return files
    for file in sorted(workspace.rglob("*")):
        # pip compiles the samples' Python files when it installs them.
        if file.is_file() and "__pycache__" not in (path := file.relative_to(workspace)).parts:
            files[path.as_posix()] = file.read_bytes()
    return files


def write_new(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes all of the files, or none."""
    for path in (folder / name for name in files):
        above = [parent for parent in path.parents if os.path.lexists(parent) and not parent.is_dir()]
        if taken := path if os.path.lexists(path) else next(iter(above), None):
            raise InputError(f"{taken} exists already, so nothing was written. Move it, or pass --into FOLDER.")
    written = []
    try:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                written.append(folder / name)
                file.write(data)
    except OSError as error:
        for path in written:
            with suppress(OSError):
                path.unlink()
        raise InputError(
            f"{error.filename or folder} cannot be written: {error.strerror}. Mend that, or pass --into FOLDER."
        ) from None
