"""Has a release store runs, procedures and a checkpoint, and packs them as fixtures.

    python -m tests.released.generate PYTHON

PYTHON is the interpreter of an environment in which the release is installed. The archive goes into a new folder beside
this file, named for the release's formats. It has a folder for each scenario: the project as the release left it, and
in `record.json` what the release printed and what the model server saw. Earlier releases' archives are never remade.
"""

import argparse
import io
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

from tests.released.stored import ARCHIVE, HERE, MADE_IN, RECORD, git, obliging
from tests.support.commands import PATIENCE, Finished
from tests.support.project import APPEND, LABELS, MODEL, REPLACE, Project, asked_ids, each, items_in, parity, planning
from tests.support.server import KEYS, ModelServer

MAIN = "from orchestrator.cli.main import main; main()"
ONE_AT_A_TIME = {"size": 2, "concurrency": 1}
AGENT = {"strategy": "agent", "instructions": "Do it."}
ANTHROPIC, OPENAI = "anthropic/claude-haiku-5-5", "openai/gpt-6-luna"


class Released(Project):
    """A project whose commands are the release's. It sees nothing of this user's environment."""

    def __init__(self, folder, python, server):
        super().__init__(folder)
        self.python, self.server, self.record = python, server, {}
        self.env |= server.env | {"PATH": os.defpath, "LC_ALL": "C.UTF-8", "TZ": "UTC", "HOME": str(folder / "home")}
        self.env |= {f"XDG_{kind}_HOME": str(folder / kind.lower()) for kind in ("CACHE", "STATE", "DATA", "CONFIG")}
        self.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def execute(self, program, *arguments, code=0):
        command = [self.python, "-I", "-c", program, *map(str, arguments)]
        options = {"cwd": self.root, "env": self.env, "stdin": subprocess.DEVNULL, "timeout": PATIENCE}
        ended = subprocess.run(command, capture_output=True, **options)
        finished = Finished(ended.returncode, ended.stdout, ended.stderr.decode())
        assert finished.code == code, f"exit {finished.code}\n{finished.text}"
        return finished

    def cli(self, *arguments, code=0, first=""):
        return self.execute(f"{first}\n{MAIN}", *arguments, code=code)

    def note(self, *commands):
        """Records what each prints, to the byte."""
        for command in commands:
            self.record[command] = self.cli(*command.split()).raw.decode(errors="surrogateescape")

    def start_repository(self):
        git(self, "init", "--quiet", "--template=", "--initial-branch=main")
        git(self, "config", "user.name", "Ada")
        git(self, "config", "user.email", "ada@example.com")
        git(self, "add", "--all")
        git(self, "commit", "--quiet", "--message=Start")


def finished_files(project):
    """Every kind of change, a failed item and an undone batch."""
    answers = {
        "f002.txt": {"rename_to": "moved/f002.md"},
        "f003.txt": {"edits": [], "delete": True, "files": [{"path": "new/made.md", "text": "made\n"}]},
        "f004.txt": {"edits": []},
        "f009.txt": {"edits": [], "problem": "It is in Latin."},
    }

    def respond(seen):
        entries = each(lambda item: {"edits": [{"old": "old", "new": "new"}], **answers.get(item.path, {})})(seen)
        first = items_in(seen)[0].path
        return {**entries, "notes": [{"text": f"Saw {first}"}, {"key": "word", "text": "new"}]}

    project.server.respond = respond
    project.fill(9, "first\nold {n}\nlast\n")
    project["f001.txt"], project["f005.txt"] = "old é\r\nlast\r\n", "old, with no line end"
    (project.root / "f006.txt").chmod(0o755)
    project.start_repository()
    models = {"worker": ANTHROPIC, "planner": ANTHROPIC}
    project.agent_recipe(models=models, batch=ONE_AT_A_TIME, writable=["moved/**", "new/**"])
    project.run(code=1)
    project.cli("undo", "--batch", 4)
    project.cli("notes", "--add", "Keep it short", "--pinned")
    project.note("diff", "diff --stat", "diff --batch 2", "diff --item f001.txt", "log", "notes --batch 2")
    project.note("notes --all --json", "runs --json")


def paused_agent(project):
    """The release has also committed what is done."""
    notes = [{"text": "Mind the case"}, {"key": "word", "text": "new"}]
    project.server.respond = planning([AGENT], lambda seen: {**obliging(seen), "notes": notes})
    project.fill(12)
    project.start_repository()
    project.agent_recipe(instructions=None, batch=ONE_AT_A_TIME, check="grep -q new {path}", facts=["Be exact."])
    project.run("--limit", 4)
    project.cli("notes", "--add", "Keep it short", "--pinned")
    project.cli("commit")


def paused_with_a_key(project):
    """The script holds a key, which a ledger may not."""
    key = KEYS["chat"]
    project.fill(4, f"{key} {{n}}\n")
    project.recipe(task="Remove the leaked key.", script=REPLACE.replace("old", key), batch=ONE_AT_A_TIME)
    project.run("--limit", 2)


def killed_writing(project):
    """Dies in the second batch, with one of its three files written and the next one's draft beside it."""
    project.server.respond = each(lambda item: {"edits": [{"old": "old", "new": "old mark"}]})
    project.fill(8)
    project.agent_recipe(batch={"size": 3, "concurrency": 1})
    die = "event == 'os.rename' and os.fsdecode(details[1]).endswith('f005.txt') and os.kill(os.getpid(), 9)"
    project.run(first=f"import os, sys; sys.addaudithook(lambda event, details: {die})", code=-signal.SIGKILL)
    assert ["mark" in text for text in project.texts()] == [True] * 4 + [False] * 4


def killed_verifying(project):
    """Dies with the whole second batch written. Only the release is told its own process id."""
    project.fill(8)
    verify = 'if [ -n "$VICTIM" ] && grep -q mark f005.txt; then kill -9 "$VICTIM"; fi'
    project.recipe(script=APPEND, verify=verify, batch={"size": 3, "concurrency": 1})
    project.run(first="import os; os.environ['VICTIM'] = str(os.getpid())", code=-signal.SIGKILL)
    assert ["mark" in text for text in project.texts()] == [True] * 6 + [False] * 2


def paused_csv(project):
    """The user corrected a row, and the release has merged around it once."""
    project.fill_rows(12)
    project.rows_recipe(output={"path": "out.csv", "schema": LABELS}, batch=ONE_AT_A_TIME)
    project.run("--limit", 4)
    project["out.csv"] = (project.root / "out.csv").read_bytes().replace(b"\n2,even", b"\n2,mine")
    project.cli("resume", "--limit", 2)
    assert "\n2,mine" in project["out.csv"] and "\n6,even" in project["out.csv"]


def labelling(flipped):
    """A script that gives the wrong label where the condition holds."""
    return (
        "def transform(item):\n    n = int(item.row['n'])\n"
        f"    return {{'label': 'odd' if n % 2 != bool({flipped}) else 'even'}}\n"
    )


def scripted_rows(flipped, *flags):
    def make(project):
        plan = {**AGENT, "strategy": "script", "script": labelling(flipped), "script_is_right": True}
        project.server.respond = planning([plan], each(parity))
        project.fill_rows(500)
        project.rows_recipe(instructions=None, distil=False, batch={"size": 50})
        project.run(*flags)
        assert project.status()["strategy"] == "script"

    return make


def dropped_script(project, script):
    """A script that is wrong from item 200 on is learnt, does some batches, and is dropped by a spot check."""
    project.server.respond = planning([{"strategy": "hybrid", "script": script}, AGENT], obliging)
    recipe = project.rows_recipe if (project.root / "rows.csv").exists() else project.agent_recipe
    recipe(strategy="auto", batch={"size": 20, "concurrency": 1}, facts=["padding " * 1500])
    project.run()
    assert project.status()["flagged"]


def flagged_rows(project):
    """No spot check meets row 70, so its wrong label stays in the output."""
    project.fill_rows(300)
    dropped_script(project, labelling("n == 70 or n >= 200"))
    assert project.results()[69]["label"] == "odd"


def flagged_files(project):
    project.fill(300)
    script = REPLACE.replace('"new"', '"bad" if int(item.id) >= 200 else "new"')
    dropped_script(project, script)


def submitted(model):
    def make(project):
        project.fill_rows(40)
        project.rows_recipe(models={"worker": model, "planner": model}, batch={"size": 5})
        project.server.batches.hold = True
        project.run("--engine", "batch", "--detach")
        (sent,) = project.server.batches.submissions
        project.record["submission"] = {
            **{name: getattr(sent, name) for name in ("id", "protocol", "size", "metadata", "input_file_id")},
            "entries": [[entry.custom_id, entry.body] for entry in sent.entries],
        }

    return make


def checkpoint(project):
    """A saved conversation, and a paused map that started from it."""
    talk = [{"role": "user", "content": "Zéro counts as even."}, {"role": "assistant", "content": "Understood."}]
    job = {"task": "Say if n is even.", "items": [{"n": n} for n in range(1, 8)], "schema": LABELS}
    job |= {"model": MODEL, "batch_size": 2}
    project.execute(
        f"from orchestrator import Checkpoint; saved = Checkpoint({talk!r}, system='You count.'); "
        f"saved.save('saved.json'); saved.map(**{job!r}, limit=4)"
    )
    project.record |= {"messages": talk, "system": "You count.", "map": job}


def procedures(project):
    """One with a script, and one with a sub-agent's instructions and notes."""
    project.fill(4)
    project.recipe(task="Append a mark.", script=APPEND)
    project.run()
    notes = [{"text": "Mind the case"}, {"key": "word", "text": "new"}]
    plan = {"strategy": "agent", "instructions": "Swap the word."}
    project.server.respond = planning([plan], lambda seen: {**obliging(seen), "notes": notes})
    project.agent_recipe(instructions=None)
    project.run()
    project.note("procedures --json")
    project.note(*(f"procedures show {each['name']}" for each in json.loads(project.record["procedures --json"])))
    # A procedure outlives the run that left it.
    shutil.rmtree(project.root / "runs")


SCENARIOS = {
    make.__name__: make
    for make in (
        finished_files,
        paused_agent,
        paused_with_a_key,
        killed_writing,
        killed_verifying,
        paused_csv,
        checkpoint,
        procedures,
    )
} | {"submitted_anthropic": submitted(ANTHROPIC), "submitted_openai": submitted(OPENAI)}
# Later releases certify a script's rows, and take back what a dropped script did.
ONLY_IN_LEDGER_1 = {
    "right_script_paused": scripted_rows("False", "--limit", 150),
    "wrong_script_paused": scripted_rows("n % 10 == 3", "--limit", 150),
    "right_script_finished": scripted_rows("False"),
    "wrong_script_finished": scripted_rows("n % 10 == 3"),
    "flagged_rows": flagged_rows,
    "flagged_files": flagged_files,
}


def store(python, name, make):
    with ModelServer(obliging) as server:
        project = Released(MADE_IN / name, python, server)
        make(project)
        assert not server.refused, server.refused
        project.record["asked"] = asked_ids(server)
        if any(project.root.glob("runs/*/ledger.sqlite")):
            # Even a reader folds the log of a killed run into its ledger, so the files are set aside meanwhile.
            shutil.copytree(project.root / "runs", project.outside / "aside")
            project.note("status --json")
            shutil.rmtree(project.root / "runs")
            (project.outside / "aside").rename(project.root / "runs")
    (project.outside / RECORD).write_text(json.dumps(project.record, indent=1))
    # The cache is disposable, and would hide a ledger that has lost its answers.
    shutil.rmtree(project.outside / "cache", ignore_errors=True)


def pack(private):
    """One archive, since ledgers have most of their bytes in common. It may hold none of the `private` paths."""

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        content = (MADE_IN / member.name).read_bytes() if member.isfile() else b""
        assert not (found := [path for path in private if os.fsencode(path) in content]), f"{member.name}: {found}"
        return member

    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:xz", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted(MADE_IN.iterdir()):
            archive.add(path, path.name, filter=anonymous)
    return stream.getvalue()


def formats():
    """Read from what the release has just stored."""
    with closing(sqlite3.connect(next(MADE_IN.glob("finished_files/work/runs/*/ledger.sqlite")))) as ledger:
        found = {"ledger": ledger.execute("PRAGMA user_version").fetchone()[0]}
    for kind, pattern in (("procedure", "procedures/data/**/*.json"), ("checkpoint", "checkpoint/work/saved.json")):
        found[kind] = json.loads(next(MADE_IN.glob(pattern)).read_bytes())["version"]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=os.path.abspath)
    python = parser.parse_args().python
    os.umask(0o022)
    MADE_IN.mkdir()
    try:
        for name, make in SCENARIOS.items():
            store(python, name, make)
        versions = formats()
        if versions["ledger"] == 1:
            for name, make in ONLY_IN_LEDGER_1.items():
                store(python, name, make)
        archive = pack(private=[Path(python).parents[1], HERE.parents[1], sys.prefix, f"{Path.home()}/"])
    finally:
        # While it exists, the tests' runs would count as copies of these.
        shutil.rmtree(MADE_IN)
    folder = HERE / "-".join(f"{kind}{version}" for kind, version in versions.items())
    if folder.exists():
        sys.exit(f"{folder} exists: an earlier release stored the same formats. Its fixtures stay as they are.")
    folder.mkdir()
    (folder / ARCHIVE).write_bytes(archive)
    print(f"{folder / ARCHIVE}: {len(archive):,} bytes")


if __name__ == "__main__":
    main()
