"""Copies and renames a project's folder, as its user would."""

import copy
import shutil

from tests.safety.helpers import sql
from tests.support.project import APPEND

ONE_BY_ONE = {"size": 1, "concurrency": 1}


def at(project, folder):
    """The same project, with commands given in another folder."""
    other = copy.copy(project)
    other.root = folder
    if project.recipe_file.is_relative_to(project.root):
        other.recipe_file = folder / project.recipe_file.relative_to(project.root)
    return other


def copied(project, name="copy"):
    return at(project, shutil.copytree(project.root, project.outside / name, symlinks=True))


def renamed(project, name="renamed"):
    return at(project, project.root.rename(project.outside / name))


def half_done(project, *flags):
    """Two of four files have their mark."""
    project.fill(4)
    project.recipe(script=APPEND, batch=ONE_BY_ONE)
    project.run("--limit", 2, *flags)


def marks(project):
    return [text.count("mark") for text in project.texts()]


def forget_location(project):
    """Leaves what a ledger of format 1 knows: the workspace's absolute path."""
    sql(project, "DELETE FROM meta WHERE key IN ('location', 'rows_digest', 'stopped', 'uncommitted')")
