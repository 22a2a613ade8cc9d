"""Recognises the common places where a command hands text to something that reads it as code."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from orchestrator.core.frozen import frozen


@frozen
class Parser:
    special: str  # matches the characters that it would not take as data
    example: str  # how to give it a value safely


SHELL = Parser(r"[^\w@%+=:,./\x80-\U0010ffff-]", """sh -c 'cat "$1"' sh""")
# In another language the value stands in a string literal, where spaces and brackets do no harm.
INTERPRETER = Parser(r"""['"`\\${}\r\n]""", "python -c 'import sys; open(sys.argv[1])'")
AWK = Parser(INTERPRETER.special, "awk 'BEGIN { print ARGV[1] }'")

_SHELL = re.compile(r"(.*/)?(ba|da|z|k|a)?sh")
_TAKES_SHELL_CODE = re.compile(rf"{_SHELL.pattern}|su|runuser|flock|script")
_SHELL_FLAG = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*")
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|node|perl|ruby|php)")
# The end of a command whose next word is a program's text. For all but Python, -c only checks the syntax of a file.
_BEFORE_PROGRAM = re.compile(
    r"(?:^|[ /])(?:python[\d.]*(?: -[WX] \S+| -\S+)* -[a-zA-Z]*c"
    r"|(?:perl|ruby)(?: -\S+)* -[a-zA-Z0-9]*[eE]"
    r"|node(?: -\S+)* (?:-p?e|-p|--eval|--print)"
    r"|php(?: -\S+)* -r)\Z"
)
_BEFORE_AWK_PROGRAM = re.compile(r"(\S*/)?[gmn]?awk( -[Fv] ?\S+)*")
_EVALUATORS = ("eval", "trap", "ssh", "watch")
_KEYWORD = re.compile(r"[!{]|if|then|elif|else|while|until|do|\w+=.*", re.DOTALL)
_KEEPS_VARIABLES = rf"{_KEYWORD.pattern}|command|exec|time|timeout|nice|nohup|xargs|-.*|[\d.]+[smh]?"
_PLAIN_WRAPPER = re.compile(_KEEPS_VARIABLES, re.DOTALL)
_WRAPPER = re.compile(rf"{_KEEPS_VARIABLES}|env|sudo", re.DOTALL)


def without_keywords(words: Sequence[str]) -> list[str]:
    return list(dropwhile(_KEYWORD.fullmatch, words))


def parser_of_next_word(words: Sequence[str]) -> Parser | None:
    """`words` are those of a simple command so far, without their quotes."""
    command = list(dropwhile(_WRAPPER.fullmatch, words))
    if command and command[0] in _EVALUATORS:
        return SHELL
    if _BEFORE_AWK_PROGRAM.fullmatch(" ".join(command)):
        return AWK
    if words and words[-1] == "--":
        words = words[:-1]
    if not words:
        return None
    if _SHELL_FLAG.fullmatch(words[-1]) and any(map(_TAKES_SHELL_CODE.fullmatch, words)):
        return SHELL
    return INTERPRETER if _BEFORE_PROGRAM.search(" ".join(words)) else None


def starts_plain_subshell(words: Sequence[str]) -> bool:
    """Says whether the next word is the script of a shell that inherits our variables, as one under sudo would not."""
    command = list(dropwhile(_PLAIN_WRAPPER.fullmatch, words))
    return len(command) > 1 and bool(_SHELL.fullmatch(command[0]) and _SHELL_FLAG.fullmatch(command[-1]))


def parser_of_input(words: Sequence[str]) -> Parser | None:
    """Returns the parser that reads this simple command's standard input as code, if there is one."""
    program, *arguments = list(dropwhile(_WRAPPER.fullmatch, words)) or [""]
    names_no_script = all(word.startswith("-") for word in arguments)
    if program == "ssh" or (_SHELL.fullmatch(program) and (names_no_script or "-s" in arguments)):
        return SHELL
    return INTERPRETER if _INTERPRETER.fullmatch(program) and (names_no_script or arguments[0] == "-") else None
