"""A user's folder with a recipe beside it, and the models' side of a conversation about it."""

import json
import re
import stat
import time
from dataclasses import dataclass

import yaml

from tests.support.commands import Command

MODEL = "compatible/test"
REPLACE = 'def transform(item):\n    return item.text.replace("old", "new")\n'
# Applied twice, or not at all, it shows.
APPEND = 'def transform(item):\n    return item.text + "mark\\n"\n'
LABELS = {"type": "object", "properties": {"label": {"enum": ["even", "odd"]}}, "required": ["label"]}
ITEM = re.compile(r'<item id="([^"]*)"([^>]*)>\n(.*?)</item>', re.DOTALL)


class Project:
    def __init__(self, folder):
        self.root = folder / "work"
        self.root.mkdir(parents=True)
        self.outside = folder
        self.recipe_file = folder / "job.yaml"
        # Nothing here speaks TLS, and loading the system's certificates takes a tenth of a short run.
        self.env = {"ORCHESTRATOR_PATIENCE": "2", "SSL_CERT_FILE": "", "SSL_CERT_DIR": str(folder)}

    def __getitem__(self, name):
        return (self.root / name).read_text()

    def __setitem__(self, name, content):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def fill(self, count, text="old {n}\n"):
        for n in range(1, count + 1):
            self[f"f{n:03}.txt"] = text.format(n=n)

    def fill_rows(self, count):
        self["rows.csv"] = "n\n" + "".join(f"{n}\n" for n in range(1, count + 1))

    def recipe(self, **keys):
        keys = {"task": "Replace old with new.", "items": {"files": "**/*.txt"}, **keys}
        self.recipe_file.write_text(yaml.safe_dump(keys))

    def agent_recipe(self, **keys):
        self.recipe(**{"instructions": "Do it.", "models": {"worker": MODEL}, **keys})

    def rows_recipe(self, **keys):
        output = {"path": "out.jsonl", "schema": LABELS}
        self.agent_recipe(**{"task": "Say if n is even.", "items": {"rows": "rows.csv"}, "output": output, **keys})

    def start(self, *arguments, **options):
        return Command(arguments, self.root, self.env, **options)

    def cli(self, *arguments, code=0, **options):
        """`code=None` takes any exit code."""
        finished = self.start(*arguments, **options).wait()
        assert code is None or finished.code == code, f"exit {finished.code}\n{finished.text}"
        return finished

    def run(self, *flags, **options):
        return self.cli("run", self.recipe_file, "--yes", *flags, **options)

    def start_run(self, *flags, **options):
        return self.start("run", self.recipe_file, "--yes", *flags, **options)

    def status(self):
        return json.loads(self.cli("status", "--json").out)

    def counts(self):
        return {state: count for state, count in self.status()["items"].items() if count and state != "total"}

    def results(self):
        return [json.loads(line) for line in self["out.jsonl"].splitlines()]

    def ledger_file(self):
        return max(self.root.glob("runs/*/ledger.sqlite"))

    def tree(self):
        """Everything but the runs: each file's bytes and mode, and None for a folder."""
        return {
            str(path.relative_to(self.root)): None
            if path.is_dir()
            else (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
            for path in self.root.rglob("*")
            if path.relative_to(self.root).parts[0] not in ("runs", ".git")
        }

    def texts(self):
        return [file.read_text() for file in sorted(self.root.glob("f*.txt"))]


@dataclass(frozen=True)
class Asked:
    id: str
    attributes: dict
    text: str

    @property
    def path(self):
        return self.attributes.get("path")

    @property
    def row(self):
        return json.loads(self.text)


def items_in(seen):
    return [
        Asked(name, dict(re.findall(r'(\w+)="([^"]*)"', attributes)), text)
        for name, attributes, text in ITEM.findall(seen.text)
    ]


def schema_of(seen):
    """Of the answer. A server that takes no schema gets it at the end of the system text."""
    _, prompted, text = seen.system.rpartition("JSON Schema:\n")
    return seen.schema or (json.JSONDecoder().raw_decode(text)[0] if prompted else {})


def asks_for(seen, key):
    return key in schema_of(seen).get("properties", {})


def is_planner(seen):
    return asks_for(seen, "strategy")


def asked_ids(server):
    return [item.id for seen in server.requests for item in items_in(seen)]


def each(entry):
    """A model that answers every item with `entry(item)`."""
    return lambda seen: {"items": [{"id": item.id, **entry(item)} for item in items_in(seen)]}


def replace_old(item):
    lines = [line for line in item.text.splitlines() if "old" in line]
    return {"edits": [{"old": line, "new": line.replace("old", "new")} for line in lines]}


def deferring(word):
    """A script that replaces old with new, and defers the items that hold this word."""
    return REPLACE.replace("    return", f"    if {word!r} in item.text:\n        raise Defer({word!r})\n    return")


def parity(item):
    return {"result": {"label": "odd" if int(item.row["n"]) % 2 else "even"}}


def planning(plans, worker):
    """A planner that gives these answers in turn and then repeats the last, beside a worker."""
    plans = list(plans)
    return lambda seen: (plans.pop(0) if len(plans) > 1 else plans[0]) if is_planner(seen) else worker(seen)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def gate(project, passes=0):
    """(command, reached, opened): the command succeeds `passes` times, and then waits until `opened` exists."""
    calls, reached, opened = (project.outside / name for name in ("calls", "reached", "opened"))
    command = (
        f"echo >> {calls}; if [ $(wc -l < {calls}) -gt {passes} ]; then echo $$ > {reached}.tmp; "
        f"mv {reached}.tmp {reached}; until [ -e {opened} ]; do sleep 0.02; done; fi"
    )
    return command, reached, opened
