"""However a run is cut into commits, and whatever is undone or merged in between, they add up to the work tree."""

import random
import re

import pytest
import yaml

FILES = [f"{folder}f{n}.txt" for n, folder in enumerate(["a/", "a/", "a/x/", "b/", "b/", "c/", "c/", ""])]
# Each edit adds a line at its own place, so one that is doubled or lost shows.
SCRIPT = """
def transform(item):
    name = item.text.split()[0]
    action, folder = ACTIONS.get(name, ("edit", ""))
    text = item.text.replace("place STEP\\n", "place STEP\\nmark STEP\\n")
    if action == "delete":
        return Change(delete=True)
    if action == "rename":
        return Change(text=text, rename_to=folder + "/STEP" + name + ".txt")
    if action == "create":
        return Change(text=text, files={folder + "/new" + name + "STEP.txt": "new" + item.text})
    return text
"""


def start(project, git, chance):
    for n, path in enumerate(FILES):
        project[path] = f"n{n}\n" + "".join(f"-\n-\nplace {step}\n{n}{step}\n-\n" for step in "PQ")
    project["CODEOWNERS"] = "* @all\n/a/ @ann\nf3.txt @ann\n/c/\n"
    git.save()
    steps = []
    for step in "PQ":
        kinds = ["edit"] * 5 + ["delete", "rename", "rename", "create"]
        actions = {f"n{n}": (chance.choice(kinds), chance.choice("abcd")) for n in range(len(FILES))}
        script = SCRIPT.replace("ACTIONS", repr(actions)).replace("STEP", step)
        steps.append({"name": step.lower(), "script": script})
    shared = {"task": "Mark it.", "items": {"files": "**/*.txt"}, "writable": ["**/*.txt"], "batch": {"size": 3}}
    project.recipe_file.write_text(yaml.safe_dump({"steps": steps, **shared}))
    project.run("--limit", chance.randint(4, 16), "--no-sandbox")


def some_flags(chance):
    flags = chance.choice([[], ["--squash"], ["--by", "folder"], ["--by", "owner"]])
    return flags + chance.choice([[], ["--only", chance.choice("abc")], ["--skip", chance.choice("abc")]])


def commit(project, *flags):
    done = project.cli("commit", *flags, code=None)
    is_refused = "has not changed such a file" in done.err or "each have earlier changes" in done.err
    assert done.code == 0 or is_refused or "HEAD has changes of this run" in done.err, done.text
    assert "not in git yet" not in done.err


def play(project, git, seed, moves):
    chance = random.Random(seed)
    start(project, git, chance)
    for _ in range(moves):
        move = chance.choice(["commit", "commit", "branches", "branches", "merge", "merge", "resume", "undo", "rewind"])
        if move == "commit":
            for branch in git.branches():
                git("branch", "-D", branch)
            commit(project, *some_flags(chance))
        elif move == "branches":
            commit(project, *some_flags(chance), "--by", chance.choice(["folder", "owner"]), "--branch", "job")
        elif move == "merge" and (branches := unmerged(git)):
            git.merge(branch := chance.choice(branches), chance.choice(["merge", "squash"]))
            git("tag", "--force", f"merged/{branch}", branch)
        elif move == "resume":
            project.cli("resume", "--retry", "--yes", "--no-sandbox", "--limit", chance.randint(2, 9), code=None)
        elif move in ("undo", "rewind"):
            flag = "--to" if move == "rewind" else chance.choice(["--batch", "--item"])
            project.cli(move, flag, chance.choice(FILES) if flag == "--item" else chance.randint(1, 5), code=None)
            if move == "undo" and project.status()["missing"]:
                pytest.skip("A rename was undone under a later edit, which then counts as missing.")
    for branch in unmerged(git):
        git.merge(branch)
    flags = chance.choice([[], ["--squash"], ["--by", "folder"]])
    while skipped := re.search(r"earlier --skip: (\S+\.txt)", project.cli("commit", *flags).err):
        assert git.changes()
        assert skipped[1] not in project.cli("commit", "--only", skipped[1]).err.partition("Still left out")[2]
    assert git.changes() == []
    assert "nothing left" in project.cli("commit", "--by", "owner").out


def unmerged(git):
    return [
        name for name in git.branches() if git("rev-parse", name) != git("rev-parse", f"merged/{name}", check=False)
    ]


@pytest.mark.parametrize("seed", [2])
def test_the_commits_add_up_to_the_work_tree(project, git, seed):
    play(project, git, seed, moves=8)
