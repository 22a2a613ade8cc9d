"""Any order of run, kill, resume, edit, undo, rewind, stash, copy and rename, against a model of two dictionaries.

For a long run, set STATE_MACHINE_SEEDS to the number of histories for each kind of plan.
"""

import os
import random

import pytest

from tests.moving.helpers import copied, renamed
from tests.safety.helpers import contents, sql
from tests.support.project import MODEL, asked_ids, each

SEEDS = int(os.environ.get("STATE_MACHINE_SEEDS", 1))
STEPS = 90
ITEMS = (1, 2, 3, 4, 5)
SCRIPT = """
def transform(item):
    if item.path in DEFERRED:
        raise Defer("it takes judgement")
    text = item.text + "mark\\n"
    if item.path == "f002.txt":
        return Change(text=text, rename_to="f002.md")
    return Change(text=text, files={"made/copy": "copy\\n"}) if item.path == "f003.txt" else text
"""
AGENT = {"instructions": "Add the mark.", "models": {"worker": MODEL}}
PLANS = {
    "script": {"script": SCRIPT.replace("DEFERRED", "()")},
    "agent": AGENT,
    "hybrid": {"script": SCRIPT.replace("DEFERRED", '("f002.txt", "f004.txt")'), **AGENT},
}
KILLS = range(1, 17)


def add_mark(item):
    """As the script does. Neither is idempotent."""
    line = f"old {item.id}\n"
    extras = {"2": {"rename_to": "f002.md"}, "3": {"files": [{"path": "made/copy", "text": "copy\n"}]}}
    return {"edits": [{"old": line, "new": f"{line}mark\n"}], **extras.get(item.id, {})}


class Machine:
    """A killed command may or may not have had its effect. The ledger says which, and the files must agree."""

    def __init__(self, project, server, chance):
        self.project, self.server, self.choice = project, server, chance.choice
        self.states = dict.fromkeys(ITEMS, ("pending", None))
        self.user_lines = dict.fromkeys(ITEMS, "")
        self.batches = 0
        self.left_behind = {}

    def start(self, plan):
        self.project.fill(len(ITEMS))
        self.project.recipe(**plan, writable=["made/*"], batch={"size": 2, "concurrency": 1})
        self.run(may_die=False)

    def step(self):
        steps = [self.edit, self.rewind, self.choice([self.rename, self.copy])]
        if self.items("pending"):
            steps += [self.run, self.run, self.resume]
        if self.items("undone"):
            steps += [self.retry, self.retry]
        if self.items("done"):
            steps += [self.undo_batch, self.undo_item, self.stash]
        self.choice(steps)()

    def check(self):
        expected = self.files(self.items("done"))
        assert contents(self.project) == expected | ({"made": None} if "made/copy" in expected else {})
        assert {root: snapshot(root) for root in self.left_behind} == self.left_behind

    def run(self, may_die=True):
        limit = self.choice([1, 3, 5])
        command = ("run", self.project.recipe_file, "--yes", "--limit", limit)
        self.work(self.items("pending")[:limit], *command, may_die=may_die)

    def resume(self):
        self.work(self.items("pending"), "resume", "--yes")

    def retry(self):
        self.work(self.items("pending", "undone"), "resume", "--yes", "--retry")

    def undo_batch(self):
        _, batch = self.states[self.choice(self.items("done"))]
        undone = {n: ("undone", batch) for n in ITEMS if self.states[n] == ("done", batch)}
        self.take_back(undone, "undo", "--batch", batch)

    def undo_item(self):
        item = self.choice(self.items("done"))
        self.take_back({item: ("undone", self.states[item][1])}, "undo", "--item", item)

    def rewind(self):
        to = max(0, self.batches - self.choice([1, 2, 4]))
        pending = {n: ("pending", None) for n in ITEMS if (self.states[n][1] or 0) > to}
        self.take_back(pending, "rewind", "--to", to)

    def stash(self):
        """The user's own lines stay, as if they had been committed."""
        ours, theirs = self.files(self.items("done")), self.files([])
        assert self.project.status()["missing"] == []
        self.write(theirs)
        changed = sorted(path for path in ours | theirs if ours.get(path) != theirs.get(path))
        assert self.project.status()["missing"] == changed
        self.project.cli("rewind", "--to", 0, code=1)
        assert self.recorded() == self.states
        if self.choice(["pop", "drop"]) == "pop":
            self.write(ours)
        else:
            self.take_back(dict.fromkeys(ITEMS, ("pending", None)), "rewind", "--to", 0, "--force", may_die=False)

    def edit(self):
        item = self.choice(ITEMS)
        # After a kill in the middle of a rename the file has two names, and an edit to one of them is a conflict.
        if len(names := list(self.project.root.glob(f"f00{item}.*"))) == 1:
            line = f"user {len(self.user_lines[item])}\n"
            names[0].write_text(line + names[0].read_text())
            self.user_lines[item] = line + self.user_lines[item]

    def rename(self):
        self.leave_for(renamed)

    def copy(self):
        self.leave_for(copied)

    def leave_for(self, move):
        old = self.project
        self.project = move(old, f"work{len(self.left_behind)}")
        self.left_behind[old.root] = snapshot(old.root)

    def work(self, items, *arguments, may_die=True):
        self.server.requests.clear()
        killed, before = self.command(arguments, may_die), self.states
        self.states = self.recorded()
        for n, (state, batch) in self.states.items():
            if n not in items:
                assert (state, batch) == before[n]
            elif state == "done":
                assert batch > self.batches
            else:
                assert killed and (state, batch) in (before[n], ("pending", None))
        self.batches = max(self.batches, *(batch or 0 for _, batch in self.states.values()))
        asked = [int(name) for name in asked_ids(self.server)]
        assert set(asked) <= set(items) and len(asked) == len(set(asked))

    def take_back(self, changes, *arguments, may_die=True):
        before, after = self.states, self.states | changes
        killed = self.command(arguments, may_die)
        self.states = self.recorded()
        assert self.states == after or (killed and self.states == before)

    def command(self, arguments, may_die):
        """True if it was killed."""
        die_at = self.choice([None, self.choice(KILLS)]) if may_die else None
        finished = self.project.cli(*arguments, die_at=die_at, code=None)
        print(self.project.root.name, *arguments, f"(die at {die_at}): exit {finished.code}")
        assert finished.killed or finished.code == 0, finished.text
        if finished.killed:
            if meanwhile := self.choice([None, self.edit, self.rename, self.copy]):
                meanwhile()
            # Recovers, and does nothing else.
            assert "no batch 999" in self.project.cli("undo", "--batch", 999, code=2).err
        return finished.killed

    def items(self, *states):
        return [n for n in ITEMS if self.states[n][0] in states]

    def recorded(self):
        return {n: (state, batch) for n, state, batch in sql(self.project, "SELECT item, state, batch FROM states")}

    def files(self, done):
        expected = {"made/copy": b"copy\n"} if 3 in done else {}
        for n in ITEMS:
            text = f"{self.user_lines[n]}old {n}\n" + "mark\n" * (n in done)
            expected["f002.md" if n == 2 and n in done else f"f00{n}.txt"] = text.encode()
        return expected

    def write(self, files):
        """As git does, which also removes a folder that it has emptied."""
        for path, data in sorted(contents(self.project).items(), reverse=True):
            (os.rmdir if data is None else os.unlink)(self.project.root / path)
        for path, data in files.items():
            self.project[path] = data


def snapshot(root):
    """With the run's ledger. None if there is no such folder."""
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")} if root.exists() else None


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("strategy", PLANS)
def test_the_files_always_agree_with_the_model(project, serve, strategy, seed):
    machine = Machine(project, serve(each(add_mark)), random.Random(f"{strategy} {seed}"))
    machine.start(PLANS[strategy])
    for _ in range(STEPS):
        machine.check()
        machine.step()
    machine.work(machine.items("pending", "undone"), "resume", "--yes", "--retry", may_die=False)
    machine.check()
