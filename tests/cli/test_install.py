"""The wheel works with nothing of the checkout in reach."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.project import REPLACE

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_runs_a_recipe_and_holds_the_shipped_ones(project, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--target"]
    subprocess.run([*install, tmp_path / "site", wheel], check=True, capture_output=True)
    project.fill(1)
    project.recipe(script=REPLACE)
    # With -S the editable install is not seen, while the dependencies still are.
    env = {**os.environ, "PYTHONPATH": f"{tmp_path / 'site'}:{sysconfig.get_path('purelib')}"}
    command = [sys.executable, "-S", tmp_path / "site/bin/orchestrator"]
    for arguments in (["run", project.recipe_file, "--yes"], ["init", "docstrings"]):
        subprocess.run([*command, *arguments], cwd=project.root, env=env, check=True, capture_output=True)
    assert project.texts() == ["new 1\n"]
    source = CHECKOUT / "recipes/docstrings"
    assert _files(project.root / "docstrings") == _files(source / "sample") | {
        "recipe.yaml": (source / "recipe.yaml").read_bytes()
    }
    shipped = _files(CHECKOUT / "recipes")
    del shipped["demo.sh"], shipped["explain_demo.py"]
    assert _files(tmp_path / "site/orchestrator/recipes") == shipped


def _files(folder):
    found = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}
