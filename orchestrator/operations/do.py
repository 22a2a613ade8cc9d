"""The recipe that a `do` command stands for."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from orchestrator.core.changes import digest
from orchestrator.core.encodings import has_surrogates
from orchestrator.core.errors import InputError
from orchestrator.ledger.runs import Runs
from orchestrator.operations.options import Options
from orchestrator.operations.start import workspace_root
from orchestrator.recipe.load import LARGEST_RECIPE, parse_steps
from orchestrator.recipe.problems import MOST_SHOWN, Problem, RecipeError, dotted
from orchestrator.workspace.globs import is_literal

# A recipe refuses `\*.` and `\\x` as a Windows path, so those two go in brackets.
ESCAPES = str.maketrans({"*": "[*]", "\\": r"[\\]", **{mark: f"\\{mark}" for mark in "?[{}"}})
RECIPE_NAME = re.compile(r"/do-[a-z0-9-]*\.[0-9a-f]{12}$")
TYPED_AS = {"task": "TASK", "items.files": "GLOB", "items.matching": "--matching"}


@dataclass(frozen=True, slots=True, kw_only=True)
class DoArguments:
    """The parts of the command line that go into the recipe."""

    task: str
    globs: list[str]
    matching: str | None
    check: str | None
    verify: str | None


def recipe_for(typed: DoArguments, options: Options) -> tuple[Path, str]:
    """Returns a name for the recipe, which is no file, and its text."""
    root = workspace_root(options.root)
    # On the second go, the shell's `*` finds the runs too.
    globs = [glob for glob in typed.globs if os.path.abspath(glob) != os.path.abspath(options.runs_dir)]
    names = [_relative(glob, root) for glob in globs]
    text = _recipe_text(typed, sorted({_as_glob(name, root) for name in names}))
    if options.mode == "run" and not options.fresh and (earlier := _unfinished_text(text, root, options.runs_dir)):
        text = earlier
    elif missing := [name for name in names if is_literal(name) and not os.path.lexists(root / name)]:
        raise InputError(f"There is no {missing[0]!r} in {root}. Give the task first, in quotes, and then the files.")
    # The digest keeps one task from passing for an edit of another.
    words = "-".join(re.findall(r"[a-z0-9]+", typed.task.lower())[:4])
    return Path(f"do-{words[:40]}.{digest(text.encode())[:12]}"), text


def _relative(glob: str, root: Path) -> str:
    """A shell expands from the current folder, but a recipe's paths start at the workspace."""
    if os.path.isabs(glob) or (glob and os.path.lexists(glob)):
        folder, name = os.path.split(os.path.abspath(glob))
        for path in (Path(folder).resolve() / name, Path(glob).resolve()):
            if path.is_relative_to(root):
                return str(path.relative_to(root))
    return glob


def _as_glob(name: str, root: Path) -> str:
    """A file that exists stands for itself alone: as a glob, `[id].js` would match `i.js` too."""
    if not (name and os.path.lexists(root / name)):
        return name
    escaped = name.translate(ESCAPES)
    if escaped != name and (root / name).is_dir():
        escaped += "/"
    return f"./{escaped}" if name.startswith(("!", "~")) else escaped


def _recipe_text(typed: DoArguments, files: list[str]) -> str:
    """Every value is quoted and no parameter is declared, so what was typed stays data."""
    for value in filter(None, (*files, typed.matching, typed.task, typed.check, typed.verify)):
        if has_surrogates(value):
            raise InputError(f"{value!r} is not valid UTF-8. Check the terminal's encoding, or rename the file.")
    items = _given(files=files, matching=typed.matching)
    given = _given(task=typed.task, items=items, check=typed.check, verify=typed.verify)
    text = yaml.safe_dump(given, default_style='"', sort_keys=False, allow_unicode=True, width=sys.maxsize)
    if len(text) > LARGEST_RECIPE:
        raise InputError("That is more than 1 MiB of task and file names. Put the glob in quotes.")
    try:
        parse_steps(text, "do", {})
    except RecipeError as error:
        raise InputError("\n".join(map(_as_typed, error.problems[:MOST_SHOWN]))) from None
    return text


def _as_typed(problem: Problem) -> str:
    """Names the argument that the user typed, since they never see the recipe."""
    key = dotted(tuple(part for part in problem.place if isinstance(part, str)))
    return f"{TYPED_AS.get(key, f'--{key}')}: {problem.message}" if key else problem.message


def _given(**keys: object) -> dict[str, object]:
    return {key: value for key, value in keys.items() if value is not None}


def _unfinished_text(text: str, root: Path, runs_dir: Path) -> str | None:
    """Returns the recipe of this command's unfinished run, whose files may differ by what it has renamed."""
    (new,) = parse_steps(text, "do", {})
    for ledger in Runs(runs_dir).working_on(root):
        if (setup := ledger.setup).dry:
            continue
        if not RECIPE_NAME.search(setup.recipe_path) or (old := ledger.steps[0].recipe).task != new.task:
            continue
        landing = {change.path for change in intent.changes} if (intent := ledger.intents.open()) else set()
        differing = map(_as_name, set(old.items.files or []) ^ set(new.items.files or []))
        if not all(name in landing or ledger.batches.has_changed(name) for name in differing):
            continue
        if ledger.state[0] == "finished":
            return None
        if (old.items.matching, old.check, old.verify) == (new.items.matching, new.check, new.verify):
            return setup.recipe_text
        if ledger.batches.latest():  # Starting again unasked would do those files twice.
            raise InputError(
                f"Run {ledger.name} of this task is unfinished, and has another --matching, --check or --verify. "
                f"`orchestrator resume {ledger.name}` goes on as it was; --fresh starts a new run over all files."
            )
    return None


def _as_name(glob: str) -> str:
    return re.sub(r"\[\\?([*\\])\]|\\(.)", lambda found: found[1] or found[2], glob).removeprefix("./")
