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

from tests.support.namespaces import has_namespaces
from tests.support.requirements import missing
from tests.tutorials.models import MODELS
from tests.tutorials.page import follow
from tests.tutorials.shell import Shell

PAGES = Path(__file__).parents[2] / "docs/tutorials"


def shell_for(project):
    env = {**os.environ, **project.env, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    # Without bytecode, each command would spend seconds compiling the SDKs.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "You", f"GIT_{role}_EMAIL": "you@example.com"}
    return Shell(project.root, env)


@pytest.mark.parametrize("name", sorted(file.stem for file in PAGES.glob("*.md")))
def test_the_page_shows_what_its_commands_print(project, serve, name):
    if name == "migration" and not has_namespaces():
        missing("without Linux namespaces, the run prints a notice about its check that the page does not have")
    serve(MODELS[name])
    file = PAGES / f"{name}.md"
    true_page = follow(file.read_text(), shell_for(project))
    if os.environ.get("UPDATE_TUTORIALS"):
        file.write_text(true_page)
    page = file.read_text()
    assert page == true_page, "To update the page, see this module's docstring."


PAGE = """\
```text save=said.txt
Run 20300101-000000-000-job: finished
Batch 1
Batch 2
Accuracy 94.0%
Spent $0.0154
```
```console
$ cat said.txt; printf 'Go ahead? [y/N] '; read reply; echo "Got $reply"
Run 20261230-102800-950-job: finished
...
Accuracy 94.0%
Spent $0.0154
Go ahead? [y/N] y
Got y
```
"""


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("94.0%", "95.0%"),
        ("$0.0154", "$0.0145"),
        ("Got", "Took"),
        ("Spent $0.0154\n", ""),
        ("Got y\n", "Got y\nMore\n"),
    ],
)
def test_a_false_figure_word_or_line_is_found_and_put_right(project, true, false):
    before, _, after = PAGE.rpartition(true)
    assert follow(PAGE, shell_for(project)) == PAGE
    assert follow(before + false + after, shell_for(project)) == PAGE


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("console\n$ false", "`false` failed"),
        ("console\n$ printf 'Go ahead? [y/N] '; read reply", "no reply"),
        ("yaml from=recipe.yaml\ntask: Something else.", "does not have these lines"),
        ("sh\norchestrator run", "would not be tested"),
    ],
)
def test_no_block_passes_unchecked(project, block, complaint):
    project["recipe.yaml"] = "task: Something.\n"
    with pytest.raises(AssertionError, match=complaint):
        follow(f"```{block}\n```\n", shell_for(project))
