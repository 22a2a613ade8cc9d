"""Which files a typed path, folder or glob stands for."""

import pytest

from orchestrator.core.errors import InputError
from orchestrator.workspace.naming import paths_named

PATHS = ["a.py", "i.py", "[id].py", "src/a.py", "src/b.js", "src/deep/c.py", "src2/a.py"]
SRC = {"src/a.py", "src/b.js", "src/deep/c.py"}


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "[work]" / "src").mkdir(parents=True)
    (tmp_path / "link").symlink_to(folder.parent)
    return folder.parent


def test_a_name_is_a_path_a_folder_or_a_glob(root, monkeypatch):
    monkeypatch.chdir(root)
    meanings = {
        "./a.py": {"a.py"},
        "[id].py": {"[id].py"},
        "[ai].py": {"a.py", "i.py"},
        "src": SRC,
        "./src/": SRC,
        ".": set(PATHS),
        "src/*": {"src/a.py", "src/b.js"},
        "src/*/": {"src/deep/c.py"},
        "**/{b,c}.*": {"src/b.js", "src/deep/c.py"},
        f"{root}": set(PATHS),
        f"{root}/src/*.js": {"src/b.js"},
        f"{root.parent}/link/src": SRC,
        **{name: set() for name in ("", "/", "..", "sr", "a.py/*", "/*.py")},
    }
    assert {name: paths_named(name, PATHS, root) for name in meanings} == meanings


def test_a_name_is_also_read_from_the_current_folder_unless_that_is_ambiguous(root, monkeypatch):
    monkeypatch.chdir(root.parent)
    assert paths_named("link/src/*.py", PATHS, root) == {"src/a.py"}
    monkeypatch.chdir(root / "src")
    assert paths_named("a.py", PATHS, root) == {"a.py"}
    assert paths_named("deep", PATHS, root) == {"src/deep/c.py"}
    assert paths_named("../src2", PATHS, root) == {"src2/a.py"}
    for name in (".", "*.py"):
        with pytest.raises(InputError, match="other files from the workspace than from the current folder"):
            paths_named(name, PATHS, root)
