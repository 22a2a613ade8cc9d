"""Every change is in a pattern, and an odd one is not only in the patterns of the routine ones."""

import random

import pytest

from orchestrator.core.changes import Content, FileChange
from orchestrator.diff.occurrences import occurrences_in
from orchestrator.diff.patterns import Patterns
from tests.review.test_pattern_names import patterns_of

LINES = [
    *("", "  ", "a = u'x'", "a = 'x'", "    f(a, b)", "\tf(b, a)", "f(", ")", "import os", "from a import (", "  b,"),
    *('"""', '"""Doc."""', "# note", "/*", "*/", "// f()", "s = '%s {0}' % a", "s = f'{a!r:>3}'", "`a ${b}`", "十天"),
]
HEADER = "".join(f"line({n})\n" for n in range(9))
LONG = "log('" + "word " * 20


@pytest.mark.parametrize("path", ["m.py", "m.js", "m.md"])
def test_the_locations_cover_the_diff(path):
    chance = random.Random(path)
    for _ in range(400):
        old = [f"{line}\n" for line in chance.choices(LINES, k=chance.randint(0, 14))]
        new = list(old)
        for _ in range(chance.randint(1, 4)):
            start, added = chance.randint(0, len(new)), chance.choices(LINES, k=chance.choice([0, 1, 1, 3, 9]))
            new[start : start + chance.choice([0, 1, 1, 4])] = [f"{line}\n" for line in added]
        patterns = patterns_of([("".join(old), "".join(new))], path)
        rebuilt = list(old)
        for hunk in sorted({each.hunk for pattern in patterns for each in pattern.locations}, reverse=True):
            rebuilt[hunk.start : hunk.end] = new[hunk.new_start : hunk.new_end]
        assert rebuilt == new


@pytest.mark.parametrize(
    ("before", "routine", "odd"),
    [
        ("'%s %s' % (a, b)", "f'{a} {b}'", "f'{b} {a}'"),
        ("'{} {}'.format(a, b)", "f'{a} {b}'", "f'{b} {a}'"),
        ("'%.2f' % a", "f'{a:.2f}'", "f'{a:.3f}'"),
        ("'%r' % a", "f'{a!r}'", "f'{a}'"),
        ("'a: %s' % a", "f'a: {a}'", "f'a; {a}'"),
        ("set([a, b])", "{a, b}", "{b, a}"),
        ("self.assertIn(a, b)", "assert a in b", "assert b in a"),
        ("not a in b and c", "a not in b and c", "a in b and not c"),
        ("a", '"""Doc\n\nmore."""\na', '"""Doc\n\nmore."""\nboom()\na'),
        ("a", '"""Doc."""\na', '"""Doc."""; boom()\na'),
        ("a\nb", '"""Doc."""\na\nb', '"""\na\nb\n"""'),
        ("a", f"{HEADER}a", f"{HEADER.replace('7', '0')}a"),
        ("a", f"{LONG}1')\na", f"{LONG}2')\na"),
        ("if a:\n\tb\n\tc", "if a:\n    b\n    c", "if a:\n    b\n        c"),
        ("import b\nimport a\nc()\nd()", "import a\nimport b\nc()\nd()", "import b\nimport a\nd()\nc()"),
        ("u'a'\r\nb\r", "'a'\r\nb\r", "'a'\nb"),
        ("\ufeffu'a'", "\ufeff'a'", "'a'"),
    ],
)
def test_an_odd_edit_has_a_pattern_that_the_routine_ones_lack(before, routine, odd):
    found = patterns_of([(f"{before}\n", f"{after}\n") for after in (*[routine] * 20, odd)])
    assert found[0].items == {20} and found[0].is_rare


def test_many_odd_variants_do_not_join_the_routine_pattern():
    pairs = [("set([a, b])\n", "{a, b}\n")] * 20 + [(f"set([a, b{n}])\n", "{a}\n") for n in range(9)]
    assert [(each.label, each.times) for each in patterns_of(pairs)] == [
        ("replaces `set([…])` with `{…}`, with differences", 9),
        ("replaces `set([…])` with `{…}`", 20),
    ]


def labels_of(*changes):
    patterns = Patterns()
    patterns.add(0, "item", list(occurrences_in(changes)))
    return sorted(pattern.label for pattern in patterns.unusual_first())


def test_what_no_line_shows_is_named():
    text, program = Content(b"a\n", 0o644), Content(b"a\n", 0o755)
    assert labels_of(FileChange("a", text, program)) == ["changes a file's permissions from 644 to 755"]
    assert labels_of(FileChange("a", Content(b"\0a", 0), Content(b"\0b", 0))) == ["changes a binary file"]
    assert labels_of(FileChange("conf.d/Makefile", None, text)) == ["created a file"]
    moved = FileChange("lib/a.js", text, None), FileChange("src/a.ts", None, text, "lib/a.js")
    assert labels_of(*moved) == ["renames a file: replaces `js` with `ts`", "renames a file: replaces `lib` with `src`"]
