"""Seeded properties of merges, patches and text files."""

import random
import subprocess

import pytest

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.hunks import hunks
from orchestrator.core.text import decode, split_lines
from orchestrator.diff.merge import merge
from orchestrator.diff.patch import patch

NAME_PIECES = ["x", " ", "é", '"', "\\", "\t", " b"]
PIECES = [b"a", b"b", b"\n", b"\n", b"\n", b"\r\n", b"\r", b"\xe9", b"-- ", b"++ ", b"@@", b"\\", b" ", b"\xef\xbb\xbf"]


@pytest.fixture
def dice():
    return random.Random(1)


def noise(dice, most=30):
    return b"".join(dice.choices(PIECES, k=dice.randrange(most)))


def edited(dice, lines, tag):
    """Lines dropped, replaced and added, each new one unlike any other."""
    result = []
    for number, line in enumerate(lines):
        new = b"%s %d\n" % (tag, number)
        result += dice.choices([[line], [], [new], [line, new]], [6, 1, 1, 1])[0]
    return result


def test_hunks_rebuild_the_new_sequence(dice):
    for _ in range(500):
        old, new = noise(dice), noise(dice)
        rebuilt = bytearray(old)
        for hunk in reversed(hunks(old, new)):
            rebuilt[hunk.start : hunk.end] = new[hunk.new_start : hunk.new_end]
        assert rebuilt == new


def test_edits_to_different_parts_always_merge(dice):
    for _ in range(500):
        top, bottom = ([b"%s %d\n" % (name, n) for n in range(dice.randrange(8))] for name in (b"top", b"bottom"))
        ours, theirs = edited(dice, top, b"ours"), edited(dice, bottom, b"theirs")
        base, one, two, both = (
            b"".join([*a, b"middle\n", *b]) for a, b in ((top, bottom), (ours, bottom), (top, theirs), (ours, theirs))
        )
        assert merge(base, one, two) == merge(base, two, one) == both


def test_a_merge_loses_no_new_line_and_revives_no_old_one(dice):
    merges = 0
    for _ in range(1000):
        base = [b"line %d\n" % n for n in range(dice.randrange(1, 10))]
        ours, theirs = edited(dice, base, b"ours"), edited(dice, base, b"theirs")
        if (merged := merge(*map(b"".join, (base, ours, theirs)))) is None:
            continue
        merges += 1
        lines = merged.splitlines(keepends=True)
        assert sorted(lines) == sorted({*ours} & {*theirs} | {*ours, *theirs} - {*base})
        for side in (ours, theirs):
            assert [line for line in lines if line in side] == [line for line in side if line in lines]
    assert 300 < merges < 900


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        (b"a\n", b"b\n", b"c\n"),
        (b"a\n", b"", b"c\n"),
        (b"a\n", b"a\nb\n", b"a\nc\n"),
        (b"a\nb\n", b"a\nb", b"a\nb\nc\n"),
    ],
)
def test_conflicts(base, ours, theirs):
    assert merge(base, ours, theirs) is merge(base, theirs, ours) is None


def test_git_applies_and_reverses_any_patch(dice, tmp_path):
    changes = []
    for number in range(300):
        name = f"{number}{''.join(dice.choices(NAME_PIECES, k=2))}"
        pieces = [noise(dice, 12) for _ in range(10)]
        before = Content(b"".join(pieces[: dice.randrange(11)]), dice.choice([0o644, 0o755]))
        after = Content(b"".join(noise(dice, 4) if dice.random() < 0.2 else each for each in pieces), 0o644)
        changes += dice.choice(
            [
                [FileChange(name, before, after)],
                [FileChange(name, None, dice.choice([after, Content(b"", 0o644)]))],
                [FileChange(name, Content(before.data, 0o644), None)],
                [FileChange(name, before, None), FileChange(f"to {name}", None, after, name)],
            ]
        )
    for change in changes:
        if change.before:
            (tmp_path / change.path).write_bytes(change.before.data)
            (tmp_path / change.path).chmod(change.before.mode)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    for flags, side in (([], "after"), (["-R"], "before")):
        subprocess.run(["git", "apply", "--whitespace=nowarn", *flags], input=patch(changes), cwd=tmp_path, check=True)
        files = [file for file in tmp_path.iterdir() if file.is_file()]
        found = {file.name: (file.read_bytes(), file.stat().st_mode & 0o100) for file in files}
        wanted = {change.path: content for change in changes if (content := getattr(change, side))}
        assert found == {name: (content.data, content.mode & 0o100) for name, content in wanted.items()}


def test_any_text_file_reads_and_writes_back_to_its_own_bytes(dice):
    for _ in range(3000):
        file = decode(data := noise(dice, 12))
        assert file.encode(file.text) == data


@pytest.mark.parametrize(("lines", "rounds"), [(6, 500), (400, 20)])
def test_an_edit_leaves_the_other_lines_as_they_were(dice, lines, rounds):
    for _ in range(rounds):
        mark, encoding = dice.choice([("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be"), ("", "cp1252")])
        ends = dice.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
        raw = [dice.choice(["", "}", "é", "old", f"line {n}"]) + dice.choice(ends) for n in range(lines)]
        file = decode((mark + "".join(raw)).encode(encoding))
        new = split_lines(file.text)
        for n in range(lines):
            if "old" in new[n]:
                new[n], raw[n] = new[n].replace("old", "new"), raw[n].replace("old", "new")
        assert file.encode("".join(new)) == (mark + "".join(raw)).encode(encoding)


def test_an_added_line_leaves_the_mixed_ends_of_a_long_file_as_they_were(dice):
    for _ in range(20):
        raw = [dice.choice(["", "}", "end"]) + dice.choice(["\n", "\r\n"]) for _ in range(300)]
        file = decode("".join(raw).encode())
        new = split_lines(file.text)
        new.insert(dice.randrange(300), "added\n")
        written = split_lines(file.encode("".join(new)).decode())
        assert [line for line in written if "added" not in line] == raw
