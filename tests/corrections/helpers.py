"""A small job whose output the user corrects."""

import csv
import io

from tests.support.project import LABELS, items_in

PARITY = "def transform(item):\n    return {'label': 'odd' if int(item.row['n']) % 2 else 'even'}\n"


def job(project, path="out.csv", schema=LABELS, **keys):
    output = {"path": path, "schema": schema, "provenance": True}
    project.rows_recipe(**{"output": output, **keys})


def script_job(project, **keys):
    job(project, **{"script": PARITY, "instructions": None, **keys})


def edit(project, old, new, path="out.csv"):
    text = (project.root / path).read_bytes().decode()
    assert old in text
    project[path] = text.replace(old, new, 1)


def lines(project):
    return project["out.csv"].removeprefix("\ufeff").splitlines()[1:]


def by_user(project):
    """Each such row of the output, without `_by`."""
    rows = csv.DictReader(io.StringIO(project["out.csv"].removeprefix("\ufeff")))
    return [",".join(value for name, value in row.items() if name[0] != "_") for row in rows if row["_by"] == "user"]


def asked(server):
    """Since the last time."""
    rows = sorted(item.row["n"] for seen in server.requests for item in items_in(seen))
    server.requests.clear()
    return rows


def words(finished):
    return " ".join(finished.text.split())
