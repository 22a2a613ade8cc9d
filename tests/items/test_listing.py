import os
import sys

import pytest

from orchestrator.core.errors import InputError
from orchestrator.core.text import LARGEST_FILE
from orchestrator.recipe.load import parse_steps
from orchestrator.sources.listing import list_items
from orchestrator.sources.source import NoItems

OUTPUT = "output: {path: out.csv, schema: {type: object}}"


@pytest.fixture
def notices():
    return []


@pytest.fixture
def listed(tmp_path, notices):
    def list_them(items, more="writable: x", printed=None, root=tmp_path):
        recipe = parse_steps(f"task: t\nitems: {{{items}}}\n{more}", "job.yaml", {})[0]
        return list(list_items(recipe, root, command_output=printed, notice=notices.append))

    return list_them


def paths(items):
    return [item.path for item in items]


def test_globs_exclude_and_matching(write, listed):
    write(dict.fromkeys(["b.py", "a.py", "s/señal año.py", "s/vendor/v.py", "s/d/e.py", "n.txt"], "x\r\nold\r\n"))
    write({"s/new.py": "new", "s/wide.py": "old".encode("utf-16")})
    items = listed("files: ['s/**/*.py', '*.py', a.py], exclude: '**/vendor', matching: '^old$'")
    assert paths(items) == ["a.py", "b.py", "s/d/e.py", "s/señal año.py", "s/wide.py"]
    assert [(item.number, item.id) for item in items[:2]] == [(1, "1"), (2, "2")]
    assert paths(listed("files: '*/*/e.py'")) == paths(listed("files: ./s/d")) == ["s/d/e.py"]
    assert paths(listed("files: '{s/d,t}/*.py'")) == paths(listed("files: 's/d*/'")) == ["s/d/e.py"]


def test_links_count_once_and_stay_inside(tmp_path, write, listed):
    write({"w/real.txt": "", "w/d/in.md": "", "outside.txt": "", "w/.git/config": ""})
    links = {"link.txt": "real.txt", "out.txt": "../outside.txt", "bad.txt": "gone", "git.txt": ".git/config", "e": "d"}
    for name, target in links.items():
        (tmp_path / "w" / name).symlink_to(target)
    problems = {item.path: item.problem for item in listed("files: ['*.txt', 'e/*.md']", root=tmp_path / "w")}
    assert problems.keys() == {"real.txt", "out.txt", "gone", "git.txt", "d/in.md"}
    assert problems["real.txt"] is None
    assert "outside" in problems["out.txt"] and "not exist" in problems["gone"] and "git" in problems["git.txt"]


def test_files_that_cannot_be_worked_on_are_items(write, listed):
    write({"a.bin": b"\0old", "b.bin": b"\0", "big": b"x" * LARGEST_FILE + b"old", "ok": "old"})
    problems = {item.path: item.problem for item in listed("files: ['*', typo]")}
    assert "binary" in problems["b.bin"] and "8 MiB" in problems["big"] and "not exist" in problems["typo"]
    assert paths(listed("files: '*', matching: old")) == ["a.bin", "big", "ok"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read everything")
def test_what_cannot_be_read_is_named(tmp_path, write, listed, notices):
    write({"a": "", "d/b": ""})
    (tmp_path / "a").chmod(0)
    (tmp_path / "d").chmod(0)
    (item,) = listed("files: '**'")
    (tmp_path / "d").chmod(0o700)
    assert "cannot be read" in item.problem and "folder d" in notices[0]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS refuses such names")
def test_a_name_that_is_not_utf8(write, listed):
    write({os.fsdecode(b"caf\xe9"): ""})
    (item,) = listed("files: '*'")
    assert item.path == "caf\\xe9" and "rename" in item.problem


def test_secrets_and_ignored_files_get_a_notice(tmp_path, write, listed, notices):
    write({".env": "", "a": "", "gen/b": "", ".gitignore": "gen\n"})
    (tmp_path / "link").symlink_to(".env")
    assert paths(listed("files: ['**', gen/b]")) == [".gitignore", "a"]
    assert "gen/b is hidden by .gitignore" in notices[0] and "secrets" in notices[1]
    assert paths(listed("files: .env")) == [".env"]


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        ("files: '*.py'", r"write \*\*/\*\.py"),
        ("files: typo.py", "no file in .* matches typo.py"),
        ("files: 'gen/*'", "gen is hidden by .gitignore"),
        ("files: '**/*.py', matching: zebra", "1 without a match"),
        ("files: '**/*.py', exclude: src", "1 by items.exclude"),
        ("command: ls", "printed no paths"),
        ("rows: empty.csv", "no rows"),
    ],
)
def test_no_items_says_why(write, listed, items, reason):
    write({"src/a.py": "", "gen/b": "", ".gitignore": "gen", "empty.csv": "a,b\n"})
    with pytest.raises(NoItems, match=reason):
        listed(items)


def test_paths_from_a_command(tmp_path, write, listed):
    write({"b": "", "año": "", "d/c": "", "x\ny": "", ".git/HEAD": "", ".gitignore": "b"})
    printed = b'./b\r\n\n"a\\303\\261o"\nb\n.git/HEAD\n%s/d/c\ngone\nd\n../up\n' % bytes(tmp_path)
    items = listed("command: ls", printed=printed)
    assert paths(items) == ["b", "año", "d/c", "gone", "d", "../up"]
    assert [bool(item.problem) for item in items] == [False] * 3 + [True] * 3
    assert paths(listed("command: ls", printed=b"x\ny\0b\0")) == ["x\ny", "b"]


def test_for_each_and_target_on_a_second_run(write, listed):
    write({"a.md": "", "i18n/de/a.md": "", "i18n/README.md": ""})
    items = listed("files: '**/*.md', for_each: {lang: [de, no]}, target: 'i18n/{lang}/{path}'")
    assert [(item.id, item.values, item.target) for item in items] == [
        ("1", {"lang": "de"}, "i18n/de/a.md"),
        ("2", {"lang": "no"}, "i18n/no/a.md"),
        ("3", {"lang": "de"}, "i18n/de/i18n/README.md"),
        ("4", {"lang": "no"}, "i18n/no/i18n/README.md"),
    ]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("{dir}/{stem}.de.{ext}", ["Makefile.de", "s/a.de.md"]),
        ("{dir}/{stem}_de{ext}", ["Makefile_de", "s/a_de.md"]),
        ("out/{id}-{name}", ["out/1-Makefile", "out/2-a.md"]),
    ],
)
def test_target_placeholders(write, listed, target, expected):
    write({"Makefile": "", "s/a.md": ""})
    assert [item.target for item in listed(f"files: '**', target: '{target}'")] == expected
    write(dict.fromkeys(expected, ""))
    assert paths(listed(f"files: '**', target: '{target}'")) == ["Makefile", "s/a.md"]


def test_the_output_is_not_a_source(write, listed):
    write({"a.csv": "", "out.csv": ""})
    assert paths(listed("files: '*.csv'", OUTPUT)) == ["a.csv"]


def test_list_entries(listed):
    assert [(item.id, item.text) for item in listed("list: [a, a]")] == [("1", "a"), ("2", "a")]
    assert listed("list: ['{id}'], target: 'o/{item}.txt'")[0].target == "o/{id}.txt"


def test_rows_with_ids_and_targets(write, listed):
    write({"a.csv": "Key,Slug,Text\n007,x,hi\n8,y,ho\n"})
    items = listed("rows: a.csv, id: key, columns: text, for_each: {l: [de, fr]}, target: '{l}/{id}-{slug}.md'")
    assert [item.id for item in items] == ["007:de", "007:fr", "8:de", "8:fr"]
    assert (items[1].row, items[1].target) == ({"Key": "007", "Slug": "x", "Text": "hi"}, "fr/007-x.md")


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ("1,a\n1,b", "id: key", "a.csv:3: the id '1' is also on line 2"),
        (",a", "id: key", "a.csv:2: .* is empty"),
        ("1,a", "id: keys", "Did you mean 'key'"),
        ("1,a", "columns: nme", "Did you mean 'name'"),
        ("1,a", "for_each: {name: x}", "also a column"),
        ("1,a", "target: '{nam}'", "Did you mean 'name'"),
        ("1,a\n2,a", "target: '{name}'", "also the target of row 1"),
        ("1,", "target: '{name}.md'", "no value"),
        ("1,../x", "target: '{name}'", "outside the workspace"),
        ("1,up/x", "target: '{name}'", "outside the workspace"),
        ("1,../x", "target: 'out/{name}'", "climbs out"),
        ("1,.git/x", "target: '{name}'", "belongs to git"),
        ("1,a.csv", "target: '{name}'", "own source"),
        ("1," + "x" * 300, "target: '{name}'", "cannot be a file's name"),
    ],
    ids=lambda value: value[:20],
)
def test_refused_rows(tmp_path, write, listed, rows, keys, message):
    write({"a.csv": f"key,name\n{rows}\n"})
    (tmp_path / "up").symlink_to("..")
    with pytest.raises(InputError, match=message):
        listed(f"rows: a.csv, {keys}")


def test_an_output_that_links_to_the_input(tmp_path, write, listed):
    write({"a.csv": "a\n1\n"})
    (tmp_path / "out.csv").symlink_to("a.csv")
    with pytest.raises(InputError, match="same file"):
        listed("rows: a.csv", OUTPUT)
