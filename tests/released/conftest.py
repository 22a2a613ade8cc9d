import shutil
import tarfile

import pytest

from tests.released.stored import ARCHIVE, HERE, unpack


@pytest.fixture(scope="session", params=sorted(file.parent.name for file in HERE.glob(f"*/{ARCHIVE}")) or ["none"])
def release(request, tmp_path_factory):
    """A folder with all that one release stored. Without any archive the tests fail, and are not skipped."""
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(HERE / request.param / ARCHIVE) as archive:
        # Python has this filter from 3.11.4 on.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


@pytest.fixture
def stored(release, project, fenced_off):
    """Makes one scenario the project, and its procedures the user's. Gives what was recorded of it."""

    def start(name, in_place=False):
        if (data := release / name / "data").exists():
            shutil.copytree(data, fenced_off / "data")
        return unpack(release, name, project, in_place)

    return start


@pytest.fixture(params=[False, True], ids=["moved", "in place"])
def in_place(request):
    return request.param
