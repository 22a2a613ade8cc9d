"""Loads and calls a script, and words its mistakes for whoever has to repair it."""

import errno
import sys
from collections.abc import Callable
from types import ModuleType

from .api import BadReturn, Change, Defer, Item, Reply, deferral_reply, reply_for

FILE = "<script>"
_SHOWN_FRAMES = 8
_SANDBOX_HINT = (
    "A script can read the workspace, except .git, runs and files of secrets. It cannot write, start programs or use "
    "the network: return the new text or a Change instead."
)


def error(reason: str) -> Reply:
    return {"kind": "error", "reason": reason}


class Script:
    _transform: Callable[[Item], object]

    def __init__(self, source: str, sandboxed: bool) -> None:
        self._source = source
        self._sandboxed = sandboxed

    def load(self) -> Reply:
        module = sys.modules["script"] = ModuleType("script")  # dataclasses and pickle look it up
        vars(module).update(Change=Change, Defer=Defer, exit=sys.exit, quit=sys.exit)
        try:
            exec(compile(self._source, FILE, "exec"), vars(module))
        except MemoryError:
            raise
        except BaseException as raised:
            return error(f"The script failed while loading: {self._describe(raised)}")
        if not callable(vars(module).get("transform")):
            return error("The script has no transform function. Define one at the top level: def transform(item): ...")
        self._transform = module.transform
        return {"kind": "none"}

    def call(self, item: Item) -> Reply:
        try:
            try:
                return reply_for(self._transform(item))
            except Defer as deferral:
                return deferral_reply(deferral)
        except BadReturn as problem:
            return error(str(problem))
        except MemoryError:
            raise
        except BaseException as raised:
            return error(self._describe(raised))

    def _describe(self, raised: BaseException) -> str:
        """Puts the exception first, since lists of failures show one line. The script's own lines follow."""
        lines = [f"{type(raised).__name__}: {raised}".removesuffix(": ")]
        if isinstance(raised, SystemExit):
            lines = [f"The script called exit({raised.code!r}). It must return a value, or raise Defer."]
        source = self._source.split("\n")
        for number, place in places(raised)[-_SHOWN_FRAMES:]:
            lines.append(f"  line {number}{place}: {''.join(source[number - 1 : number]).strip()}")
        if self._sandboxed and isinstance(raised, OSError) and raised.errno in (errno.EPERM, errno.EACCES, errno.EROFS):
            lines.append(_SANDBOX_HINT)
        return "\n".join(lines)


def places(raised: BaseException) -> list[tuple[int, str]]:
    places = []
    entry = raised.__traceback__
    while entry:
        if entry.tb_frame.f_code.co_filename == FILE:
            places.append((entry.tb_lineno, f", in {entry.tb_frame.f_code.co_name}"))
        entry = entry.tb_next
    if isinstance(raised, SyntaxError) and raised.filename == FILE and raised.lineno:
        places.append((raised.lineno, ""))
    return list(dict.fromkeys(places))
