"""Says whether a job of labels may have files to read. In doubt it says yes, since a missing tool costs answers."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from orchestrator.core.markup import as_json
from orchestrator.core.plan import Plan
from orchestrator.ledger.ledger import StepLedger
from orchestrator.models.conversation import Checkpoint
from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import ROW_SUFFIXES
from orchestrator.workspace.workspace import Workspace

SPEAKS_OF_FILES = re.compile(
    r"\b(files?|folders?|director(y|ies)|paths?|workspace|repo(sitory)?|code ?base|tools?|search|"
    r"look[ -]?(\w+ ){0,3}up|read_file|list_files)\b",
    re.IGNORECASE,
)
WORD = re.compile(r"[^\W_]+")
# These lie beside a job without being part of it: other tables, other recipes and logs.
BYSTANDERS = frozenset({*ROW_SUFFIXES, ".parquet", ".yaml", ".yml", ".log"}) - {".txt"}
MOST_FILES, MOST_ITEMS = 200, 100


def may_need_files(ledger: StepLedger, workspace: Workspace, plan: Plan, start: Checkpoint | None) -> bool:
    recipe = ledger.recipe
    earlier = [start.system, *(turn.text for turn in start.turns)] if start else []
    told = "\n".join([recipe.task, *recipe.facts, plan.instructions or "", *earlier])
    if SPEAKS_OF_FILES.search(told) or (recipe.items.rows and PurePosixPath(recipe.items.rows).name in told):
        return True
    others, plain = list[str](), 0
    for path in _other_files(ledger, workspace, plan):
        others.append(path)
        # Most folders have hidden files, so those count only if they are named.
        if not path.startswith("."):
            plain += 1
            if plain == MOST_FILES or suffix(path) not in BYSTANDERS:
                return True
    if not others:
        return False
    schema = as_json(recipe.output.result_schema) if recipe.output else ""
    words = _words("\n".join([told, schema, *plan.context.values(), *_first_values(ledger)]))
    return any(_words(PurePosixPath(path).stem) <= words for path in others)


def _other_files(ledger: StepLedger, workspace: Workspace, plan: Plan) -> Iterator[str]:
    """Lists the files that the tools would show, apart from the job's own."""
    recipe = ledger.recipe
    named = [ledger.setup.recipe_path, recipe.items.rows, recipe.output and recipe.output.path, *plan.context]
    own = {Path(workspace.root, name).resolve() for name in named if name}
    for path in workspace.tree.files():
        # What lies deep in a hidden folder is a program's own, such as a virtual environment.
        if path.startswith(".") and path.count("/") > 1:
            continue
        if workspace.root / path not in own and workspace.may_show(path):
            yield path


def _first_values(ledger: StepLedger) -> Iterator[str]:
    """Done items count too, so that a resumed run comes to the same checkpoint."""
    for status in islice(ledger.items.statuses(), MOST_ITEMS):
        item = status.item
        yield from map(str, [item.text or "", *(item.row or {}).values(), *item.values.values()])


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.casefold()))
