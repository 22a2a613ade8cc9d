"""Migrates published packages, and compares the result with ruff's and the tokens with one call per item.

python -m benchmarks.migrations [NAME ...] [--model MODEL]

Without --model the models are simulated: the planner plays back a stored plan, and the sub-agent answers as ruff does.
That measures the machinery and the scripts, not a model's accuracy.
"""

import argparse
import ast
import difflib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from itertools import pairwise
from pathlib import Path

from benchmarks.migration_jobs import MIGRATIONS
from orchestrator.core.text import decode, split_lines
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.runs import Runs
from tests.support import commands
from tests.support.project import MODEL, Project, each, planning
from tests.support.server import ModelServer

TOKEN_CLASSES = ("input", "cache_read", "cache_write", "output")


def unpack(package, folder):
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary", ":all:", "-d", folder, package]
    subprocess.run(download, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "original")
    return folder / "original"


def ruff(job, folder, *flags):
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--ignore-noqa", "--exit-zero"]
    options = ["--target-version", "py311", "--select", job.rule, "--output-format", "json", *flags]
    return json.loads(subprocess.check_output([*command, *options, "."], cwd=folder))


def answering_as(original, right):
    """A sub-agent that gives the shortest line edits which turn each file into the right one."""

    def entry(item):
        old, new = (split_lines(decode((folder / item.path).read_bytes()).text) for folder in (original, right))
        text, edits = "".join(old), []
        for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            while tag != "equal" and text.count("".join(old[start:end])) != 1:
                step = 1 if start and new_start else 0
                start, new_start, end, new_end = start - step, new_start - step, end + 1, new_end + 1
            if tag != "equal":
                edits.append({"old": "".join(old[start:end]), "new": "".join(new[new_start:new_end])})
        if _overlap(text, edits):
            return {"files": [{"path": item.path, "text": "".join(new)}]}
        return {"edits": edits}

    return each(entry)


def _overlap(text, edits):
    spans = [(text.find(edit["old"]), len(edit["old"])) for edit in edits]
    return any(start + size > following for (start, size), (following, _) in pairwise(spans))


def run(job, original, folder, model, env, **keys):
    project = Project(folder)
    shutil.copytree(original, project.root, dirs_exist_ok=True)
    # Probing an unknown server's window is no part of a job, and would count most against the rival's large requests.
    project.env = env | {"COMPATIBLE_CHECK_COUNTS": "0"}
    items, example = (
        {"files": "**/*.py", "matching": job.matching},
        dict(zip(("before", "after"), job.example, strict=True)),
    )
    project.recipe(task=job.task, items=items, examples=[example], **keys)
    said = project.run("--model", model, "--no-cache", code=None).err
    usage = project.status()["usage"]
    tokens = {kind: usage[f"{kind}_tokens"] for kind in TOKEN_CLASSES}
    return project, tokens, int(re.search(r"Estimate: ([\d,]+) tokens", said)[1].replace(",", ""))


def same_but_for_causes(one, other):
    def bare(file):
        tree = ast.parse(file.read_bytes())
        for node in ast.walk(tree):
            for kind, name in ((ast.Raise, "cause"), (ast.ExceptHandler, "name")):
                if isinstance(node, kind):
                    setattr(node, name, None)
        return ast.dump(tree)

    return one.read_bytes() == other.read_bytes() or bare(one) == bare(other)


def measure(job, model, folder):
    original = unpack(job.package, folder)
    right = shutil.copytree(original, folder / "right")
    has_fix = len(ruff(job, original)) > len(ruff(job, right, "--fix", "--unsafe-fixes"))
    plans = [*job.plans, {"strategy": "hybrid", "script_is_right": True}]
    with ModelServer(planning(plans, answering_as(original, right))) as server:
        project, tokens, estimate = run(job, original, folder / "ours", model or MODEL, {} if model else server.env)
    with Ledger(Runs(project.root / "runs").find(None)) as ledger:
        paths, by_agent = [each.item.path for each in ledger.items.statuses()], ledger.batches.count_by("agent")
    if has_fix:
        wrong = [path for path in paths if (project.root / path).read_bytes() != (right / path).read_bytes()]
    else:
        left = {Path(found["filename"]) for found in ruff(job, project.root)}
        wrong = [
            p for p in paths if project.root / p in left or not same_but_for_causes(project.root / p, original / p)
        ]
    with ModelServer(answering_as(original, right if has_fix else project.root)) as server:
        one_by_one = {"instructions": job.task, "batch": {"size": 1}, "budget": {"context_tokens": 200_000}}
        _, rival, rival_estimate = run(job, original, folder / "rival", MODEL, server.env, excerpts=False, **one_by_one)
    ours, theirs = sum(tokens.values()), sum(rival.values())
    fresh = theirs - rival["cache_read"]
    figures = [len(paths), len(paths) - len(wrong), f"{by_agent / len(paths):.0%}", f"{ours:,}", f"{fresh:,}"]
    return [
        *figures,
        f"{fresh / ours:.1f}",
        f"{estimate / ours - 1:+.0%}",
        f"{rival_estimate / theirs - 1:+.0%}",
        *wrong[:5],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(MIGRATIONS))
    parser.add_argument("--model")
    arguments = parser.parse_args()
    commands.PATIENCE = 3600
    print("job | items | right | by sub-agent | tokens | one call per item | ratio | estimate | its estimate | wrong")
    for name in arguments.names or [name for name, job in MIGRATIONS.items() if job.plans or arguments.model]:
        with tempfile.TemporaryDirectory() as folder:
            print(name, *measure(MIGRATIONS[name], arguments.model, Path(folder).resolve()), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
