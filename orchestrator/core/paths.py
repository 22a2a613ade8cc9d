"""Paths in a workspace, which are relative and use `/`. They are plain strings, since pathlib is slow for many."""


def folders_of(path: str) -> list[str]:
    """For `a/b/c.py`, these are `a` and `a/b`."""
    folders = []
    while path := path.rpartition("/")[0]:
        folders.append(path)
    return folders[::-1]
