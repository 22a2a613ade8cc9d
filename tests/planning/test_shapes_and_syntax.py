import pytest

from orchestrator.checks.syntax import broken_syntax
from orchestrator.core.changes import Content, FileChange
from orchestrator.diff.occurrences import occurrences_in
from orchestrator.diff.patterns import Patterns


def change(before, after, path="m.py"):
    return FileChange(path, Content(before.encode(), 0o644), Content(after.encode(), 0o644))


def shapes_of(pairs):
    shapes = Patterns()
    for number, (before, after) in enumerate(pairs):
        shapes.add(number, f"item {number}", list(occurrences_in([change(before, after)])))
    return shapes.unusual_first()


NAMES = [a + b for a in "abcdef" for b in "uvwxyz"]


def test_the_same_rename_on_many_receivers_is_one_shape_and_one_in_a_string_is_another():
    pairs = [(f"x = {name}.iteritems()\n", f"x = {name}.items()\n") for name in NAMES]
    odd, usual = shapes_of([*pairs, ('x = "d.iteritems()"\n', 'x = "d.items()"\n')])
    assert (odd.times, usual.times) == (1, 36)
    assert odd.label.endswith("in a string") and "iteritems" in usual.label


def test_names_that_all_differ_do_not_make_a_shape_each():
    (shape,) = shapes_of([(f"get{name.title()}()\n", f"get_{name}()\n") for name in NAMES])
    assert shape.times == 36


def test_docstrings_with_different_words_are_one_shape():
    pairs = [("def f():\n    pass\n", f'def f():\n    """Return {name} {name}."""\n    pass\n') for name in NAMES]
    assert [shape.times for shape in shapes_of(pairs)] == [36]


@pytest.mark.parametrize(
    ("path", "good", "bad"),
    [
        ("a.py", "x = 1\n", "x = (\n"),
        ("a.json", "[1]", "[1,]"),
        ("a.yml", "a: !Ref b\n", "a: [\n"),
        ("a.toml", "a = 1", "a ="),
    ],
)
def test_syntax_is_judged_only_where_it_parsed_before(path, good, bad):
    assert path in broken_syntax([change(good, bad, path)])
    assert broken_syntax([change(bad, f"{bad} ", path)]) is None
    assert broken_syntax([change(bad, good, path)]) is None
    parsed = set()
    assert broken_syntax([change(f"{bad} ", bad, path)], parsed) is None
    assert path in broken_syntax([change(good, bad, path)], parsed)
