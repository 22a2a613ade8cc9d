import os
import subprocess

import pytest

from tests.support.project import REPLACE


class Repository:
    def __init__(self, project, top):
        self.project, self.top = project, top
        self("init", "--quiet", "--template=", "--initial-branch=main")
        self("config", "user.name", "Ada")
        self("config", "user.email", "ada@example.com")

    def __call__(self, *arguments, check=True):
        return os.fsdecode(subprocess.run(["git", *arguments], cwd=self.top, capture_output=True, check=check).stdout)

    def save(self):
        self("add", "--all")
        self("commit", "--quiet", "--message=mine")

    def run(self, *flags, script=REPLACE, size=1, **keys):
        self.project.recipe(script=script, batch={"size": size, "concurrency": 1}, **keys)
        self.project.run(*flags)

    def start(self, count=2, text="old {n}\n", **keys):
        self.project.fill(count, text)
        self.save()
        self.run(**keys)

    def subjects(self, ref="HEAD"):
        return self("log", "--reverse", "--format=%s", ref).splitlines()

    def start_with(self, paths, *flags, **keys):
        for path in paths:
            self.project[path] = f"old {len(path)}\n"
        self.save()
        self.run(*flags, **{"size": 50, **keys})

    def files_of(self, commit):
        return sorted(self("show", "--name-only", "--no-renames", "-z", "--format=", commit).split("\0")[:-1])

    def branches(self):
        return self("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/job").splitlines()

    def merge(self, branch, how="merge"):
        """As on a server: the files stay as they are. A squash quotes the messages, and a rewrite loses them."""
        tree = self("-c", "merge.directoryRenames=false", "merge-tree", "--write-tree", "HEAD", branch).strip()
        message = self("log", "--format=%B", f"HEAD..{branch}") if how == "squash" else ""
        parents = ["-p", "HEAD", "-p", branch] if how == "merge" else ["-p", "HEAD"]
        self("reset", "--quiet", self("commit-tree", *parents, "-m", f"Merge\n\n{message}", tree).strip())

    def changes(self):
        return self("status", "--porcelain").splitlines()


@pytest.fixture
def git(project):
    return Repository(project, project.root)


@pytest.fixture
def git_above(project):
    return Repository(project, project.outside)
