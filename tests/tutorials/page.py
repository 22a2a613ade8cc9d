"""Follows a tutorial's code blocks, and holds the output on the page against the real output."""

import re
from difflib import SequenceMatcher, get_close_matches

from tests.tutorials.shell import QUESTION

BLOCK = re.compile(r"^```(?P<kind>[^\n]*)\n(?P<body>.*?)^```$", re.DOTALL | re.MULTILINE)
CUT = "..."
# What differs from one run to the next: its name, the hashes of commits, and the estimate of its time.
VARYING = {
    r"\d{8}-\d{6}-\d{3}": "RUN",
    r"\b(?:[0-9a-f]{7}|[0-9a-f]{10})(?=\.md$| \(HEAD| [A-Z])": "COMMIT",
    r"(?<=, about )\d+ (?:s|min)$": "TIME",
}


def follow(page, shell):
    """Does what the page says. Returns the page as it should be, which is `page` itself if it is true."""
    return BLOCK.sub(lambda block: f"```{block['kind']}\n{_follow(block['kind'], block['body'], shell)}```", page)


def _follow(kind, body, shell):
    match re.split("[ =]", kind):
        case ["console"]:
            return "".join(_run(each.splitlines(), shell) for each in re.split(r"(?m)^\$ ", body)[1:])
        case [_, "save", name]:
            (shell.folder / name).write_text(body)
        case [_, "append", name]:
            (shell.folder / name).write_text((shell.folder / name).read_text() + body)
        case [_, "from", name]:
            lines = (shell.folder / name).read_text().splitlines()
            assert fits([CUT, *body.splitlines(), CUT], lines), f"{name} does not have these lines:\n{body}"
        case _:
            raise AssertionError(f"A block of the kind {kind!r} would not be tested:\n{body}")
    return body


def _run(lines, shell):
    command, *shown = lines
    replies = [found[1].strip() for line in shown if (found := re.fullmatch(f"{QUESTION}(.*)", line))]
    real = shell.run(command, replies)
    return "".join(f"{line}\n" for line in [f"$ {command}", *refreshed(shown, real)])


def masked(line):
    for pattern, name in VARYING.items():
        line = re.sub(pattern, name, line)
    return line


def fits(shown, real):
    pattern = "".join(r"(?:.*\n)*?" if line.strip() == CUT else re.escape(f"{masked(line)}\n") for line in shown)
    return bool(re.fullmatch(pattern, "".join(f"{masked(line)}\n" for line in real)))


def refreshed(shown, real):
    """The real lines, cut where the page cuts them if that can be done."""
    if fits(shown, real):
        return shown
    lines = []
    matcher = SequenceMatcher(None, [*map(masked, shown)], [*map(masked, real)], autojunk=False)
    for change, start, end, real_start, real_end in matcher.get_opcodes():
        old, new = shown[start:end], real[real_start:real_end]
        if change == "equal":
            lines += old
        elif any(line.strip() == CUT for line in old):
            for line in old:
                lines += [line] if line.strip() == CUT else get_close_matches(line, new, n=1)
        else:
            lines += new
    return lines if fits(lines, real) else real
