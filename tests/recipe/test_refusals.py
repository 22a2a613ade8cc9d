"""Recipes that are refused: at which line, and with what advice."""

import contextlib
import random

import pytest

from orchestrator.core.errors import InputError
from orchestrator.recipe.load import parse_steps

BASE = "task: t\nitems: {files: a.py}\n"
ITEMS = "task: t\nitems:\n"
OUTPUT = "output: {path: out.csv, schema: {type: object, properties: {label: {enum: [a, b]}}}}\n"
SCHEMA = BASE + "output:\n  path: out.csv\n  schema:\n    type: object\n    "
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))

SYNTAX = [
    ("", 1, "is empty"),
    ("# only a comment\n", 1, "is empty"),
    ("- a\n", 1, "not a set of"),
    (BASE + "---\ntask: u\n", 3, "second document"),
    (BASE + "task: u\n", 3, "already on line 1"),
    (f"```yaml\n{BASE}```\n", 1, "code fence"),
    (BASE + "```\n", 3, "code fence"),
    (ITEMS + "\tfiles: a\n", 3, "indented with a tab"),
    (ITEMS + "  files: *.py\n", 3, "single quotes"),
    (ITEMS + "  files: **/*.py\n", 3, "single quotes"),
    (ITEMS + "  files: *py\n", 3, "single quotes"),
    (ITEMS + "  files: a\n  target: {stem}.md\n", 4, "single quotes"),
    (ITEMS + "  files: a\n  target: {{stem}}\n", 4, "single quotes"),
    (ITEMS + "  files: a\n  matching: [a-z]\n", 4, "single quotes"),
    (ITEMS + '  files: a\n  matching: "a\\.b"\n', 4, "Use single quotes"),
    (ITEMS + '  files: a\n  matching: "\\bfoo"\n', 4, "backspace"),
    (BASE + "check: {path}\n", 3, "single quotes"),
    (BASE + "check: ! grep -q x {path}\n", 3, "leading '!'"),
    (BASE + "facts: !!python/name:os.getcwd x\n", 3, "tag"),
    (BASE + "facts: Fix bug #12 first\n", 3, "'#12'"),
    (BASE + "facts: Note: this\n", 3, "a colon and a space"),
    (BASE + "facts:\n  - Note: this\n", 4, "single quotes"),
    (BASE + "facts: 'open\n\ncheck: x\n", 3, "never closed"),
    (BASE + "facts: [a, b\ncheck: x\n", 3, "brackets"),
    (BASE + 'facts: "\\ud83d"\n', 3, "half of a character"),
    (BASE + 'facts: "\\UFFFFFFFF"\n', 3, "escape"),
    (BASE + "facts: a\x00\n", 3, "U+0000"),
    ("task:\xa0t\nitems: {files: a}\n", 1, "no-break space"),
    (BASE + "facts: &a [*a]\n", 3, "no anchor"),
    (BASE + "facts: " + "[" * 2000, 3, "40 deep"),
    (BOMB, 6, "100,000 values"),
]
KEYS = [
    ("version: 2\nsteps: []\n", 1, "Upgrade"),
    (BASE + "chek: x\n", 3, "Did you mean 'check'?"),
    ("Task: t\nitems: {files: a}\n", 1, "Did you mean 'task'?"),
    (BASE + "exclude: x\n", 3, "under 'items'"),
    (ITEMS + "  files: a\n  verify: x\n", 4, "top level"),
    ("items: {files: a}\n", 1, "task: is missing"),
    ("task: t\nitems: a.py\n", 2, "files, rows, list"),
    (BASE + "batch:\n  size: 0\n", 4, "greater than or equal to 1"),
    (BASE + "batch:\n  size: true\n", 4, "not a number"),
    (BASE + "budget:\n  usd: 1,5\n", 4, "not a number"),
    (BASE + "strategy: fast\n", 3, "'hybrid'"),
    (BASE + "check: {timeout: 3}\n", 3, "check.run: is missing"),
]
RULES = [
    (ITEMS + "  files: a\n  command: ls\n", 2, "exactly one"),
    (ITEMS + "  exclude: a\n", 2, "exactly one"),
    (ITEMS + "  files: []\n", 3, "is empty"),
    (ITEMS + "  files: a\n  columns: x\n", 4, "goes with rows"),
    (ITEMS + "  files: a\n  matching: 'f('\n", 4, "regular expression"),
    (ITEMS + "  files: ../a\n", 3, "leaves the workspace"),
    (ITEMS + "  files: src\\*.py\n", 3, "backslash"),
    (ITEMS + "  files: [a, '!b']\n", 3, "items.exclude"),
    (ITEMS + "  files: ${pkg}/a\n", 3, "not a declared parameter"),
    (ITEMS + "  files: a\n  target: o/{stme}\n", 4, "Did you mean 'stem'?"),
    (ITEMS + "  files: a\n  for_each: {lang: [de, fr]}\n  target: o/{path}\n", 5, "Put {lang} in it"),
    (ITEMS + "  files: a\n  for_each: {lang: [de, de]}\n", 4, "twice"),
    (ITEMS + "  rows: a.csv\n", 3, "nowhere to go"),
    (ITEMS + "  list: [a]\n", 3, "nowhere to go"),
    (ITEMS + "  rows: a.xls\n" + OUTPUT, 3, "Save it as"),
    (ITEMS + "  rows: a.csv\n  sheet: x\n" + OUTPUT, 4, "no meaning"),
    (ITEMS + "  rows: a.csv\n  delimiter: ab\n" + OUTPUT, 4, "one character"),
    (ITEMS + "  rows: a.csv\n  encoding: klingon\n" + OUTPUT, 4, "known encoding"),
    (ITEMS + "  rows: ./out.csv\n" + OUTPUT, 4, "overwrite"),
    (BASE + "writable: .git/hooks/*\n", 3, "inside .git"),
    (BASE + "context: /srv/notes.md\n", 3, "leaves the workspace"),
    (BASE + "verify: pytest {path}\n", 3, "{paths}"),
    (BASE + "check: ''\n", 3, "always pass"),
    (BASE + "verify: make\n" + OUTPUT, 3, "verify_at_end"),
    (BASE + "writable: x\n" + OUTPUT, 3, "changes none"),
    (BASE + "strategy: script\ninstructions: x\n", 3, "'hybrid'"),
    (BASE + "strategy: agent\nscript: transform = str\n", 3, "'hybrid'"),
    (BASE + "script: |\n  def transform(item):\n      return (\n", 5, "line 2 of the script"),
    (BASE + "script: |\n  def change(item): ...\n", 3, "does not define transform"),
    (BASE + OUTPUT.replace("out.csv", "out.txt"), 3, ".csv, .jsonl, .xlsx or .parquet"),
    (BASE + "output: {path: o.csv, schema: {type: string}}\n", 3, "describe an object"),
    (SCHEMA + "properties:\n      a: {type: str}\n", 8, "Choose from: string"),
    (SCHEMA + "properties: {a: string}\n", 7, "{type: string}"),
    (SCHEMA + "propertes: {}\n", 7, "Did you mean 'properties'?"),
    (SCHEMA + "properties: {label: {}}\n    required: [lable]\n", 8, "Did you mean 'label'?"),
    (SCHEMA + "properties: {a: {$ref: other.json}}\n", 7, "not in this schema"),
    (SCHEMA + "properties: {a: {pattern: '('}}\n", 7, "regex"),
    (BASE + OUTPUT + "examples:\n- input: x\n  result: {label: c}\n", 6, "does not fit"),
    (BASE + OUTPUT + "examples:\n- input: [x]\n  result: {label: a}\n", 5, "not a list"),
    (BASE + "examples:\n- before: x\n", 4, "before and after"),
]


def refusal(text):
    with pytest.raises(InputError) as caught:
        parse_steps(text, "job.yaml", {})
    return str(caught.value).splitlines()


@pytest.mark.parametrize(("text", "line", "advice"), SYNTAX + KEYS + RULES, ids=lambda value: str(value)[-30:])
def test_one_slip_gives_one_message(text, line, advice):
    (message,) = refusal(text)
    assert message.startswith(f"job.yaml:{line}: ")
    assert advice in message


def test_all_problems_come_at_once_in_line_order():
    lines = refusal("task: t\nitems: {files: a, matching: '('}\nchek: x\nbatch: {size: 0}\nscript: x = 1\ntask: u\n")
    assert [line.split(":")[1] for line in lines] == ["2", "3", "4", "5", "6"]


def test_verify_at_end_goes_with_output():
    assert parse_steps(BASE + OUTPUT + "verify_at_end: make", "job.yaml", {})[0].verify_at_end.run == "make"


@pytest.mark.parametrize("reference", ["#/$defs/a%20b", "#/$defs/a%20b/anyOf/0"])
def test_a_reference_may_be_escaped_or_lead_into_a_list(reference):
    lines = f"$defs: {{a b: {{anyOf: [{{type: string}}]}}}}\n    properties: {{zip: {{$ref: '{reference}'}}}}\n"
    recipe = parse_steps(SCHEMA + lines + "examples: {input: x, result: {zip: 12345}}", "job.yaml", {})[0]
    assert recipe.examples[0].result == {"zip": "12345"}


def test_a_value_of_the_wrong_shape_never_crashes():
    template = (
        "version: %s\ntask: %s\nparams: %s\nitems: {rows: %s, for_each: %s}\ncheck: %s\nprices: %s\n"
        "examples: %s\noutput: {path: o.csv, schema: {type: %s, properties: {a: %s}}}\n"
    )
    sound = ["1", "t", "{}", "a.csv", "{}", "x", "{}", "[{input: x, result: {a: 1}}]", "object", "{}"]
    odd = ["", "~", "x", "1e999", "[]", "[[x]]", "[~]", "{a}", "{a: [{}]}", "{$ref: 1}", "{enum: {}}", "{result: x}"]
    assert parse_steps(template % tuple(sound), "job.yaml", {})[0].task == "t"
    chance = random.Random(1)
    for _ in range(150):
        values = [chance.choice(odd) if chance.random() < 0.2 else value for value in sound]
        with contextlib.suppress(InputError):
            parse_steps(template % tuple(values), "job.yaml", {})
