"""What edits are called, and which of them come first."""

import pytest

from orchestrator.core.changes import Content, FileChange
from orchestrator.diff.answers import Answers
from orchestrator.diff.labels import pieces_of
from orchestrator.diff.occurrences import occurrences_in
from orchestrator.diff.patterns import Patterns
from orchestrator.views.disputed import in_words

NAMES = [a + b for a in "abcdef" for b in "uvwxyz"]


def patterns_of(pairs, path="m.py"):
    patterns = Patterns(with_locations=True)
    for number, sides in enumerate(pairs):
        change = FileChange(path, *(Content(text.encode(), 0o644) for text in sides))
        patterns.add(number, path, list(occurrences_in([change])))
    return patterns.unusual_first()


@pytest.mark.parametrize(
    ("path", "before", "after", "labels"),
    [
        ("m.py", "t.assertEquals(a)\n", "t.assertEqual(a)\n", ["replaces `assertEquals` with `assertEqual`"]),
        ("m.py", "class A(object):\n", "class A:\n", ["removes `(object)`"]),
        ("m.py", "class A(object):\n", "class A():\n", ["removes `object`"]),
        ("m.py", "if a == 0:\n", "if a != 0:\n", ["replaces `==` with `!=`"]),
        ("m.py", "a\n", "import os\na\n", ["adds a line `import os`"]),
        ("m.py", "a = u'x'\n", "a = 'x'\n", ["removes the `u` before a string"]),
        ("m.py", "a = 'x'\n", 'a = "x"\n', ["replaces `'…'` with `\"…\"`"]),
        ("m.py", "a  # it's old\n", "a  # it's new\n", ["replaces `old` with `new` in a comment"]),
        ("m.py", "'''\nold\n'''\n", "'''\nnew\n'''\n", ["replaces `old` with `new` in a string"]),
        ("m.py", 'q = \'"""\'\nold\n', 'q = \'"""\'\nnew\n', ["replaces `old` with `new`"]),
        ("m.py", "a = b // 1.5\n", "a = b // 1.25\n", ["replaces `1.5` with `1.25`"]),
        ("m.py", "f(a, b)\n", "f(b, a)\n", ["replaces `a, b` with `b, a`"]),
        ("m.py", "s = set([a, b])\n", "s = {a, b}\n", ["replaces `set([…])` with `{…}`"]),
        ("m.py", "s = '%s!' % (\n    a.b,\n)\n", "s = f'{a.b}!'\n", ["replaces `%` with an f-string"]),
        ("m.py", "if not a in b:\n", "if a not in b:\n", ["moves `not`"]),
        ("m.py", "if not a == b:\n", "if a != b:\n", ["replaces `not … ==` with `… !=`"]),
        ("m.py", "a(u'x')\nb()\n", "a('x')\n", ["removes a line `b()`", "removes the `u` before a string"]),
        ("m.py", "if a:\n\tb\n", "if a:\n    b\n", ["indents with 4 spaces for each tab"]),
        ("m.py", "    b(u'x')\n", "b('x')\n", ["indents a line less", "removes the `u` before a string"]),
        ("m.py", "a  \n", "a\n", ["removes white space at the end of a line"]),
        ("m.py", "a\n  \nb\n", "a\n\nb\n", ["removes white space at the end of a line"]),
        ("m.py", "a=1\n", "a = 1\n", ["changes the spaces within a line"]),
        ("m.py", "a = 'x y'\n", "a = 'x  y'\n", ["changes the spaces within a line in a string"]),
        ("m.py", "a\n\n\nb\n", "a\nb\n", ["removes blank lines"]),
        ("m.py", "a\n", "a", ["removes the newline at the end of the file"]),
        ("m.js", "f(/[/*]/);\nvar a;\n", "f(/[/*]/);\nlet a;\n", ["replaces `var` with `let`"]),
        ("m.js", "a = 'x ' + b;\n", "a = `x ${b}`;\n", ["replaces `+` with a template string"]),
        ("m.md", "Use it's colour\n", "Use it's color\n", ["replaces `colour` with `color`"]),
        ("m.md", "यह किताब है\n", "यह कहानी है\n", ["replaces `किताब` with `कहानी`"]),
        ("m.py", "open(f, 'r')\n", "open(f)\n", ["removes `'r'` from a call or list"]),
        ("m.py", "def f(a):\n", "def f(a: int):\n", ["adds the type hint `int`"]),
        ("m.ts", "function f(a) {\n", "function f(a: string) {\n", ["adds the type hint `string`"]),
        ("m.py", "self.assertIn(a, b)\n", "assert a in b\n", ["replaces `self.assertIn(…)` with `assert … in …`"]),
        ("m.py", "a = 1\n", '"""Old\n\nnews."""\na = 2\n', ["adds a docstring", "replaces `1` with `2`"]),
        ("m.py", "check(a)\n", "# check(a)\n", ["comments out `check(a)`"]),
        ("m.py", "a * (b + c)\n", "a * b + c\n", ["removes a pair of brackets"]),
        ("m.py", "a\nb\n", "", ["empties a file"]),
        ("m.py", "a = 'x y'\n", "a = 'xy'\n", ["replaces `x y` with `xy` in a string"]),
        ("m.java", "f();\n", "/**\n * Does.\n */\nf();\n", ["adds the comment `/** * Does. */`"]),
        ("m.sh", "echo ${#a} 1\n", "echo ${#a} 2\n", ["replaces `1` with `2`"]),
        ("m.md", "我们在十天内发货\n", "我们在五天内发货\n", ["replaces `十` with `五`"]),
        (".env", "KEY=old\n", "KEY=new\n", ["changes a file that holds secrets"]),
    ],
)
def test_an_edit_is_named_in_whole_words(path, before, after, labels):
    assert sorted(pattern.label for pattern in patterns_of([(before, after)], path)) == labels


def test_backticks_in_code_survive():
    (pattern,) = patterns_of([("a\n", "a\n`b` and ``c``\n")], "m.md")
    assert pieces_of(pattern.label) == ["adds a line ", "`b` and ``c``", ""]


def test_no_piece_of_a_key_gets_into_a_name(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-Abc123-Def456")
    found = patterns_of([("key = 'sk-Abc123-Def456'\n", "key = 'sk-other'\n")])
    assert found and "Def456" not in repr(found)


def test_a_mixed_line_counts_under_each_edit_and_only_its_odd_one_is_rare():
    pairs = [(f"{name} = xrange(3)\n", f"{name} = range(3)\n") for name in NAMES]
    pairs += [(f"{name} = u'a'\n", f"{name} = 'a'\n") for name in NAMES]
    pairs += [("f(u'a', xrange(3))\n", "f('a', range(3))\n"), ("x = xrange(3)\n", "x = range(4)\n")]
    assert [(each.label, each.times, each.is_rare) for each in patterns_of(pairs)] == [
        ("replaces `3` with `4`", 1, True),
        ("removes the `u` before a string", 37, False),
        ("replaces `xrange` with `range`", 38, False),
    ]


def test_a_dropped_not_does_not_hide_among_turned_comparisons_or_behind_rewrites():
    pairs = [(f"if not {name} == 1:\n", f"if {name} != 1:\n") for name in NAMES]
    pairs += [("a = dict([b])\n", "a = {b}\n"), ("if not ready:\n", "if ready:\n")]
    first = patterns_of(pairs)[0]
    assert (first.label, first.times) == ("removes `not`", 1)


def test_an_added_line_has_its_own_number():
    found = patterns_of([("a\nb\nc\nx == 1\n", "import os\n\na\nb\nc\nx != 1\n")])
    (example,) = [each.example for each in found if "==" in each.label]
    assert (example.line, example.new_line) == (4, 6)


def answers_of(results, label_fields=(), each=None):
    answers = Answers(label_fields, each)
    for number, result in enumerate(results):
        answers.add(number, str(number), {}, result)
    return {pattern.label: pattern.times for pattern in answers.unusual_first()}


def test_each_label_in_a_list_or_an_element_is_a_pattern():
    results = [{"tags": ["a", "b"], "parts": [{"kind": "x", "text": "one"}, {"kind": "x", "text": "two"}]}]
    results += [{"tags": [], "parts": [{"kind": "y", "text": "three"}]}]
    expected = {"tags: a": 1, "tags: b": 1, "tags: []": 1, "kind: x": 2, "kind: y": 1}
    assert answers_of(results, {"tags", "kind"}, "parts") == expected


def test_an_open_field_has_patterns_only_if_its_values_clearly_repeat():
    found = answers_of([{"city": f"c{n % 200}", "note": f"n{n % 1900}"} for n in range(2000)])
    assert found == {f"city: c{n}": 10 for n in range(200)}
    assert answers_of([{"note": f"n{n % 24}"} for n in range(25)]) == {"a result in free text": 25}


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("`(object)` → ``, `a` → `b` in a string", "removes `(object)`, replaces `a` with `b` in a string"),
        ("no lines → a few lines", "adds a few lines"),
        ('{"label": "odd", "urgent": true}', "label: odd, urgent: true"),
        ("replaces `a` with `b`", "replaces `a` with `b`"),
    ],
)
def test_what_a_plan_disputes_is_shown_in_words(stored, shown):
    assert in_words(stored) == shown


@pytest.mark.parametrize("path", ["m.py", "m.md"])
@pytest.mark.parametrize("usual", ["warn(a)\n", "log.warn(a)\n"])
def test_the_same_word_after_another_name_is_a_pattern_of_its_own(path, usual):
    texts = [usual] * 30 + ["warnings.warn(a)\n"]
    odd, _ = patterns_of([(text, text.replace("warn(", "warning(")) for text in texts], path)
    assert (odd.label, odd.is_rare) == ("replaces `warn` with `warning` after `warnings.`", True)


def test_a_word_in_comments_after_many_names_is_one_pattern():
    texts = [f"a  # {name}.warn(b)\n" for name in NAMES] + ["a  # warn(b)\n"]
    [only] = patterns_of([(text, text.replace("warn", "warning")) for text in texts])
    assert only.label == "replaces `warn` with `warning` in a comment"
