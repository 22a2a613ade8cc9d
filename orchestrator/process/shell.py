"""Runs the user's own commands, with the user's rights but without the model keys.

The values of `{path}`, `{paths}` and `${name}` travel in environment variables. The command gets only references to
them, quoted to suit where they stand, so even a command that is misread here cannot run a value.
"""

import errno
import re
import signal
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import child_environment
from orchestrator.process.children import Children, describe_exit
from orchestrator.process.output import CapturedOutput, tidy
from orchestrator.process.shell_scanner import Scanner
from orchestrator.recipe.schema import Command

# Neither Python nor `git status` should leave anything behind in the workspace.
_LEAVE_NO_TRACE = {"PYTHONDONTWRITEBYTECODE": "1", "GIT_OPTIONAL_LOCKS": "0"}
_CANNOT_EXECUTE = 126
_CAPTURE_MB = 64
_NOT_FOUND = re.compile(r"sh: (?:line )?(?:\d+: )?(\S+): (?:command )?not found")


class CannotFill(Exception):
    """The command cannot be given these values safely."""


@frozen
class Filled:
    """A command whose placeholders have become references to these variables."""

    script: str
    variables: dict[str, str]


@frozen
class WorkerSetting:
    """What the recipe's `command` gets that no other command does."""

    prompt: Path
    environment: Mapping[str, str]


def fill(command: str, params: Mapping[str, str], paths: Sequence[str], prompt: Path | None = None) -> Filled:
    # Programs take `-x` for an option, and many take `@x` for a file of options.
    path_values = {f"_P{n}": f"./{path}" if path.startswith(("-", "@")) else path for n, path in enumerate(paths)}
    values = path_values | {f"_V{n}": value for n, value in enumerate(params.values())}
    variables = {"{path}": list(path_values)[:1], "{paths}": list(path_values)}
    variables |= {f"${{{name}}}": [f"_V{n}"] for n, name in enumerate(params)}
    if prompt:
        values["_PROMPT"], variables["{prompt}"] = str(prompt), ["_PROMPT"]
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


@frozen
class CommandResult:
    ok: bool
    code: int | None  # None after a timeout; negative for a signal
    output: str
    stdout: bytes = b""
    timeout: float = 0
    started: bool = True
    stderr: bytes = b""

    @property
    def was_cut_off(self) -> bool:
        """A shell reports a program that was killed, or could not run, with a status from 126 up."""
        return self.code is None or not 0 <= self.code < _CANNOT_EXECUTE

    @property
    def failure(self) -> str:
        """Says what went wrong, in words that follow the command's name. It is empty if nothing did."""
        if self.ok:
            return ""
        if not self.started:
            return f"was not run: {self.output}"
        if self.code is None:
            summary = f"ran past its {self.timeout:g} s limit; raise it with timeout:"
            return f"{summary}\nIts output until then:\n{self.output}" if self.output else summary
        return f"{describe_exit(self.code)}:\n{self.output}" if self.output else describe_exit(self.code)


def uses_paths(command: Command) -> bool:
    """Says whether `{path}` or `{paths}` stands in the command."""
    return uses(command, "{path}", "{paths}")


def uses(command: Command, *placeholders: str) -> bool:
    scanner = Scanner(command.run, dict.fromkeys(placeholders, ()))
    scanner.rewrite()
    return bool(scanner.uses)


def require_found(key: str, command: Command, result: CommandResult) -> None:
    """Stops the run if the command's program is not installed, since that is no item's fault."""
    missing = _NOT_FOUND.search(result.output)
    if missing and result.code == 127 and missing[1] in command.run.split():
        raise InputError(f"`{key}` cannot run, because {missing[1]} was not found. Install it, or mend the command.")


async def run_command(
    children: Children,
    command: Command,
    *,
    cwd: Path,
    params: Mapping[str, str],
    paths: Sequence[str] = (),
    stdin: bytes = b"",
    capture: bool = False,
    env: Mapping[str, str] = MappingProxyType({}),
    launcher: Sequence[str] = (),
    worker: WorkerSetting | None = None,
) -> CommandResult:
    """`{paths}` is all of `paths`, and `{path}` the first. With `capture`, the result holds all the output.

    A `launcher` is a program that starts the shell in a namespace. A daemon that the command starts there is killed
    with it, or it would answer the next command from this one's files.
    """
    output, stdout, stderr = CapturedOutput(), bytearray(), bytearray()
    environment = worker.environment if worker else child_environment(children.secret_variables)

    def keep_whole(stream: bytearray, data: bytes) -> None:
        stream.extend(data)
        output.add(data)
        if len(stream) > _CAPTURE_MB << 20:
            child.kill()

    try:
        filled = fill(command.run, params, paths, worker.prompt if worker else None)
        # Given a pipe, ripgrep would search that in place of the folder, and find nothing.
        script = filled.script if stdin else f"exec </dev/null; {filled.script}"
        child = children.spawn(
            [*launcher, "/bin/sh", "-c", "--", script],
            cwd=cwd,
            env={**environment, **_LEAVE_NO_TRACE, **env, **filled.variables},
            on_stdout=partial(keep_whole, stdout) if capture else output.add,
            on_stderr=partial(keep_whole, stderr) if capture else None,
        )
    except (CannotFill, OSError) as error:
        return CommandResult(False, _CANNOT_EXECUTE, tidy(_why_not_run(error, len(paths)), cwd), started=False)
    try:
        child.send(stdin, last=True)
        code = await child.wait(command.timeout)
    finally:
        await child.stop()
    if launcher:
        await child.stop_survivors()
    if max(len(stdout), len(stderr)) > _CAPTURE_MB << 20:
        return CommandResult(False, -signal.SIGKILL, f"It printed more than {_CAPTURE_MB} MB. Make it print less.")
    return CommandResult(code == 0, code, output.text(cwd), bytes(stdout), command.timeout, stderr=bytes(stderr))


def _why_not_run(error: Exception, path_count: int) -> str:
    if isinstance(error, OSError) and error.errno == errno.E2BIG:
        return f"with {path_count:,} paths it is too long for one command. Lower batch.size, or name a folder instead."
    return str(error)
