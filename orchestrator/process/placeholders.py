"""Fills `{path}`, `{paths}` and `${name}` into a shell command as data.

The values travel in environment variables. The command gets only references to them, quoted to suit where they stand,
so even a command that is misread here cannot run a value.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.process.shell_scanner import Scanner


class CannotFill(Exception):
    """The command cannot be given these values safely."""


@dataclass(frozen=True)
class Filled:
    script: str
    variables: dict[str, str]


def has_path_placeholder(command: str) -> bool:
    scanner = Scanner(command, {"{path}": [], "{paths}": []})
    scanner.rewrite()
    return bool(scanner.uses)


def fill(command: str, params: Mapping[str, str], paths: Sequence[str]) -> Filled:
    # Programs take `-x` for an option, and many take `@x` for a file of options.
    path_values = {f"_P{n}": f"./{path}" if path.startswith(("-", "@")) else path for n, path in enumerate(paths)}
    values = path_values | {f"_V{n}": value for n, value in enumerate(params.values())}
    variables = {"{path}": list(path_values)[:1], "{paths}": list(path_values)}
    variables |= {f"${{{name}}}": [f"_V{n}"] for n, name in enumerate(params)}
    scanner = Scanner(command, variables)
    script = scanner.rewrite()
    used = {}
    for use in scanner.uses:
        if use.placeholder == "{path}" and not paths:
            raise CannotFill("it uses {path}, but there is no file here. Use {paths}, which may be empty.")
        for name in variables[use.placeholder]:
            used[name] = values[name]
            if use.parser and (found := re.search(use.parser.special, values[name])):
                raise CannotFill(
                    f"{use.placeholder} stands in text that is read again as code, and {values[name]!r} contains "
                    f"{found[0]!r}. Pass it as an argument instead, as in: {use.parser.example} {use.placeholder}"
                )
    if any("\0" in text for text in (script, *used.values())):
        raise CannotFill("it contains a NUL character, which no command can be given. Remove it.")
    return Filled(script, used)
