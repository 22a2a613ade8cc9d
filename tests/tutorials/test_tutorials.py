"""Follows each page of docs/tutorials on a terminal, with the installed command, git and a simulated model.

When the command's wording has changed, have the pages' output written anew, and read the difference. The prose is not
touched, so see whether it still fits:

    UPDATE_TUTORIALS=1 .venv/bin/pytest tests/tutorials && git diff docs/tutorials

A page has these kinds of code block:

    console            Commands after `$ `, each with its output. What follows a question on its line is typed as the
                       reply, and a line of `...` stands for any lines. To add a command, write it with its replies,
                       such as `[y/N] y`, and update.
    yaml save=FILE     The reader writes this file. With `append=FILE`, the reader adds to it.
    yaml from=FILE     A quotation, which must stand in the file.
"""

import os
import sys
from pathlib import Path

import pytest

from tests.tutorials.models import MODELS
from tests.tutorials.page import follow
from tests.tutorials.shell import Shell

PAGES = Path(__file__).parents[2] / "docs/tutorials"


@pytest.fixture
def shell_in(project):
    def start(folder):
        folder.mkdir(exist_ok=True)
        env = {**os.environ, **project.env, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": "You", f"GIT_{role}_EMAIL": "you@example.com"}
        return Shell(folder.resolve(), env)

    return start


@pytest.mark.parametrize("name", sorted(file.stem for file in PAGES.glob("*.md")))
def test_the_page_shows_what_its_commands_print(project, serve, shell_in, name):
    serve(MODELS[name])
    file = PAGES / f"{name}.md"
    true_page = follow(file.read_text(), shell_in(project.root))
    if os.environ.get("UPDATE_TUTORIALS"):
        file.write_text(true_page)
    assert file.read_text() == true_page, "To update the page, see this module's docstring."
