"""Which of the workspace's files a Python, JavaScript or TypeScript file imports.

Patterns do the reading, since the files of a migration are often in a version that no parser at hand accepts.
"""

import posixpath
import re
from collections.abc import Collection, Iterator

PYTHON = (".py", ".pyi")
SCRIPTS = (".ts", ".tsx", ".d.ts", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs")

# What is never closed runs to the end of its line or file, so that no search has to start over.
_ONE_LINE_STRING = r""""(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?"""
_PYTHON_NOISE = re.compile(rf"""#.*|(\"\"\"|\'\'\')(?s:\\.?+|[^\\])*?(?:\1|\Z)|{_ONE_LINE_STRING}|\\\n""")
_PYTHON_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:from[ \t]*([\w.]+)[ \t]*)?\bimport\b[ \t]*(\([^()]*\)|[^\n;]+)", re.MULTILINE
)
_SCRIPT_NOISE = re.compile(rf"({_ONE_LINE_STRING})|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_SCRIPT_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["'](\.\.?(?:/[^"'\n?#]*)?)["'?#]""")


class Imports:
    def __init__(self, paths: Collection[str]) -> None:
        self._paths = set(paths)
        self._modules = dict[tuple[str, str], str]()
        """By a module's name and a folder: the first file under that folder that an import of the name may mean."""
        for path in sorted(path for path in paths if path.endswith(PYTHON)):
            parts = posixpath.splitext(path)[0].removesuffix("/__init__").split("/")
            # Any folder that is no package may be on Python's path.
            for start in range(len(parts)):
                if "/".join([*parts[:start], "__init__.py"]) not in self._paths:
                    for folder in _folders_above(path):
                        self._modules.setdefault((".".join(parts[start:]), folder), path)

    def of(self, path: str, text: str) -> set[str]:
        found = self._of_python(path, text) if path.endswith(PYTHON) else self._of_script(path, text)
        return {each for each in found if each and each != path}

    def _of_python(self, path: str, text: str) -> Iterator[str | None]:
        for module, listed in _PYTHON_IMPORT.findall(_PYTHON_NOISE.sub(" ", text)):
            for name in (words[0] for each in listed.strip("()").split(",") if (words := each.split())):
                # `from a import b` means the module a.b if there is one.
                whole = f"{module}{'' if not module or module.endswith('.') else '.'}{name}"
                yield self._module(whole, path) or (self._module(module, path) if module else None)

    def _module(self, name: str, importer: str) -> str | None:
        if not name.startswith("."):
            return next(filter(None, (self._modules.get((name, folder)) for folder in _folders_above(importer))), None)
        up = len(name) - len(name.lstrip("."))
        base = posixpath.normpath(posixpath.join(importer, *[".."] * up, *name[up:].split(".")))
        return self._first(f"{base}{middle}{ending}" for middle in ("/__init__", "") for ending in PYTHON)

    def _of_script(self, path: str, text: str) -> Iterator[str | None]:
        for name in _SCRIPT_IMPORT.findall(_SCRIPT_NOISE.sub(lambda found: found[1] or " ", text)):
            base = posixpath.join(posixpath.dirname(path), name)
            # TypeScript imports a.ts as a.js.
            stems = [base, re.sub(r"\.[mc]?jsx?$", "", base), f"{base}/index"]
            yield self._first(iter([base, *(stem + ending for stem in stems for ending in SCRIPTS)]))

    def _first(self, candidates: Iterator[str]) -> str | None:
        return next((path for path in map(posixpath.normpath, candidates) if path in self._paths), None)


def _folders_above(path: str) -> Iterator[str]:
    """The nearest first."""
    while path:
        yield (path := path.rpartition("/")[0])
