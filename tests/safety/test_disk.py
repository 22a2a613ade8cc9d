"""A full disk, read-only files, and power cuts. A power cut is a kill, and then damage to what was not flushed."""

import errno
import os
import resource
import shutil
from functools import partial

import pytest

from tests.safety.helpers import MIXED, contents, counts, die_before_batch, die_before_flush, every_kill
from tests.support.project import APPEND, LABELS

LONG_AGO = (1e9, 1e9)


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def no_room_after(count):
    """For `prepare`: the workspace's disk takes so many more files, while the ledger's has room."""
    real, left = os.open, iter(range(count))

    def open_(path, *arguments, **options):
        if str(path).endswith(".tmp") and next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(path, *arguments, **options)

    os.open = open_


def copy_on_fsync(file, copy):
    """For `prepare`: keeps what the disk is sure to hold of a file, and dies in the second batch."""
    real = os.fsync

    def fsync(descriptor):
        if os.path.samestat(os.fstat(descriptor), file.stat()):
            shutil.copy2(file, copy)
        real(descriptor)

    os.fsync = fsync
    die_before_batch(2)


@pytest.mark.parametrize(
    "full", [partial(limit_files, 20_000), partial(limit_files, 330_000), partial(no_room_after, 3)], ids=range(3)
)
def test_a_full_disk_pauses_the_run(project, full):
    text = "old {n}\n" + "filler\n" * 3000
    project.fill(6, text)
    project.recipe(script=APPEND, batch={"size": 2})
    assert "Free some disk space" in project.run(prepare=full, code=3).err
    assert [name for name in project.tree() if "tmp" in name] == []
    project.run()
    assert contents(project) == {f"f00{n}.txt": f"{text}mark\n".format(n=n).encode() for n in range(1, 7)}


def test_a_read_only_file_is_named_and_waits(project):
    project.fill(2)
    project.recipe(script=APPEND)
    (project.root / "f001.txt").chmod(0o444)
    assert "Read-only: f001.txt" in project.run(code=3).err
    assert (project.texts(), counts(project)) == (["old 1\n", "old 2\nmark\n"], {"done": 1, "pending": 1})
    (project.root / "f001.txt").chmod(0o644)
    project.cli("resume", "--yes")
    (project.root / "f001.txt").chmod(0o444)
    assert "Read-only: f001.txt" in project.cli("rewind", "--to", 0, code=1).err
    assert project.texts() == ["old 1\nmark\n", "old 2\nmark\n"]


def test_a_read_only_output_file_is_named_and_waits(project):
    project.fill_rows(1)
    script = 'def transform(item):\n    return {"label": "odd"}\n'
    project.recipe(items={"rows": "rows.csv"}, output={"path": "out.jsonl", "schema": LABELS}, script=script)
    project["out.jsonl"] = "kept\n"
    (project.root / "out.jsonl").chmod(0o440)
    assert "read-only" in project.run(code=3).err
    assert project["out.jsonl"] == "kept\n"
    (project.root / "out.jsonl").chmod(0o640)
    project.cli("resume", "--yes")
    assert project.tree()["out.jsonl"] == (b'{"n": "1", "label": "odd"}\n', 0o640)


def killed_unflushed(project, files, prepare=die_before_flush):
    project.fill(files)
    project.recipe(script=MIXED, writable=["moved/**", "new/**"])
    assert project.run(prepare=prepare, code=None).killed
    return contents(project)


def revert(project, name, text):
    project[name] = text
    os.utime(project.root / name, LONG_AGO)


@pytest.mark.parametrize("moment", [die_before_flush, partial(die_before_batch, 1)], ids=["landed", "landing"])
def test_files_that_never_reached_the_disk_are_restored(project, moment):
    done = killed_unflushed(project, 6, moment)
    project["f001.txt"] = ""
    project["f004.txt"] = "old 4\nma"
    project["f005.txt"] = b"\0" * len(done["f005.txt"])
    for n in (2, 3, 6):
        revert(project, f"f00{n}.txt", f"old {n}\n")
    shutil.rmtree(project.root / "new")
    (project.root / "moved/f002.md").unlink()
    project.cli("resume", "--yes")
    assert (contents(project), counts(project)) == (done, {"done": 6})


def test_a_kill_while_restoring_loses_nothing(project, fenced_off):
    done = killed_unflushed(project, 3)
    for folder in ("new", "moved"):
        shutil.rmtree(project.root / folder)
    os.utime(project.root, LONG_AGO)
    for point in every_kill(project, fenced_off, "rewind", "--to", 1):
        project.cli("rewind", "--to", 1)
        assert contents(project) == done, point
    assert point > 8


def test_what_the_user_did_after_a_kill_is_not_taken_for_a_power_cut(project):
    killed_unflushed(project, 4)
    project["f001.txt"] = "old 1\n"
    project["f004.txt"] = "mine\n"
    (project.root / "new/deep/made.md").unlink()
    edited = project.tree()
    said = project.cli("resume", "--yes", code=1).err
    assert project.tree() == edited
    assert all(name in said for name in ("left alone", "f001.txt", "f004.txt", "made.md"))


def test_a_power_cut_loses_no_earlier_write_to_a_shared_file(project):
    project.fill(2)
    revert(project, "index.md", "# Index\n")
    script = 'def transform(item):\n    return Change(files={"index.md": open("index.md").read() + item.text})\n'
    project.recipe(script=script, writable=["index.md"], batch={"size": 1, "concurrency": 1})
    file, on_disk = project.root / "index.md", project.outside / "on-disk"
    shutil.copy2(file, on_disk)
    assert project.run(prepare=partial(copy_on_fsync, file, on_disk), code=None).killed
    shutil.copy2(on_disk, file)
    project.cli("resume", "--yes")
    assert project["index.md"] == "# Index\nold 1\nold 2\n"
