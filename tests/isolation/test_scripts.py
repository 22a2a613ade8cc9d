import asyncio

import pytest

from orchestrator.process import script_process, scripts
from orchestrator.process.scripts import ScriptInput, ScriptOutcome
from tests.isolation.helpers import items, script, statements, with_pool

TEN = [str(number) for number in range(1, 11)]


def failing_on_the_fourth(action):
    return f"import os, sys\ndef transform(item):\n    if item.id == '4':\n        {action}\n    return item.text"


def fourth(outcomes):
    assert [outcome.text for outcome in outcomes] == [*TEN[:3], None, *TEN[4:]]
    assert outcomes[3].kind == "error"
    return outcomes[3].reason


def test_the_script_sees_the_item(tmp_path):
    item = ScriptInput(
        "7", "a/é.py", "x\r\u2028\udce9\n", {"n": "007"}, {"lang": "de"}, "de/é.py", [{"line": 3}], [{"n": 1}]
    )
    source = "def transform(item): return {**vars(item), 'lang': item.lang}"
    assert with_pool(lambda pool: pool.run([item]), source, tmp_path)[0].result == {**vars(item), "lang": "de"}


def test_what_a_script_may_return(tmp_path):
    expected = {
        "answer = None": ScriptOutcome("none"),
        "answer = ''": ScriptOutcome("text", text=""),
        "answer = {'a': (1, None)}": ScriptOutcome("result", result={"a": [1, None]}),
        "answer = Change(delete=True)": ScriptOutcome("change", delete=True),
        "import pathlib; answer = Change(text='t', rename_to=pathlib.Path('b'), files={'c': 'x', 'd': None})": (
            ScriptOutcome("change", text="t", rename_to="b", files={"c": "x", "d": None})
        ),
        "answer = Change(files=[{'path': 'c', 'text': 'x'}])": ScriptOutcome("change", files={"c": "x"}),
        "raise Defer('too odd')": ScriptOutcome("defer", reason="too odd"),
        "answer = Defer()": ScriptOutcome("defer", reason="no reason given"),
        "import os, sys; print('{}' * 99999); print(1, file=sys.stderr); os.write(1, b'x\\n')": ScriptOutcome("none"),
    }
    assert statements(expected, tmp_path) == expected


def test_junk_is_named(tmp_path):
    causes = {
        "answer = 3": "returned int",
        "answer = b'x'": "returned bytes",
        "answer = {'a': {1}}": "not JSON",
        "answer = {'a': float('nan')}": "not JSON",
        "answer = {}; answer['a'] = answer": "not JSON",
        "answer = 'x' * (17 << 20)": "too large",
        "answer = Change(text=1)": "Change(text=) must be a str",
        "answer = Change(rename_to='')": "must be a file's path",
        "answer = Change(delete='a.py')": "True or False",
        "answer = Change(text='x', delete=True)": "cannot also",
        "answer = Change(files=['a'])": "dict of path to text",
        "input()": "EOFError",
        "raise KeyboardInterrupt": "KeyboardInterrupt",
        "def f(): f()\nf()": "RecursionError",
        "raise ValueError('\\udce9' * 99999)": "left out",
    }
    for code, outcome in statements(causes, tmp_path).items():
        assert outcome.kind == "error" and causes[code] in outcome.reason, code


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("item.txet", "item has no attribute 'txet'"),
        ("sys.exit(3)", "called exit(3)"),
        ("import ctypes; ctypes.string_at(0)", "killed by SIGSEGV"),
        ("os.abort()", "killed by SIGABRT"),
        ("bytearray(1 << 30)", "memory limit of 200 MB"),
    ],
)
def test_an_error_costs_one_item_and_names_its_line(action, cause, sandbox, tmp_path):
    reason = fourth(script(failing_on_the_fourth(action), tmp_path, TEN, memory_mb=200))
    first, line = reason.splitlines()
    assert cause in first
    assert line.startswith("  line 4") and line.endswith(action)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("os._exit(0)", "exited with 0"),
        ("os.kill(os.getpid(), 9)", "killed by SIGKILL"),
        ("os.write(2, b'last words'); os._exit(1)", "last words"),
        ("os.write(4, b'junk\\n')", "wrote to the pipe"),
        ("os.closerange(0, 9)", "crashed"),
    ],
)
def test_a_sudden_death_costs_one_item(action, cause, tmp_path):
    assert cause in fourth(script(failing_on_the_fourth(action), tmp_path, TEN))


def test_a_hang_costs_one_item_and_names_its_line(sandbox, tmp_path):
    action = "import re; re.match('(a+)+b', 'a' * 99)"
    reason = fourth(script(failing_on_the_fourth(action), tmp_path, TEN, seconds=0.5))
    assert "limit of 0.5 s" in reason and reason.endswith(f"line 4: {action}")


def test_the_time_limit_is_for_each_item(tmp_path):
    source = "import time\ndef transform(item): time.sleep(0.02)"
    assert script(source, tmp_path, [""] * 40, seconds=0.5) == [ScriptOutcome("none")] * 40


def test_an_item_is_not_blamed_for_memory_that_earlier_ones_kept(tmp_path):
    source = "kept = []\ndef transform(item): kept.append(bytes(60 << 20))"
    assert script(source, tmp_path, TEN, memory_mb=200) == [ScriptOutcome("none")] * 10


def test_memory_is_watched_where_the_kernel_does_not_limit_it(tmp_path, monkeypatch):
    for module in (scripts, script_process):
        monkeypatch.setattr(module, "kernel_limits_memory", lambda: False)
    action = "import time; kept = b'x' * (80 << 20); time.sleep(60)"
    assert "memory limit" in fourth(script(failing_on_the_fourth(action), tmp_path, TEN, memory_mb=64, sandboxed=False))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1\ndef transform(item:", "line 2: def transform(item:"),
        ("import missing_package", "line 1, in <module>: import missing_package"),
        ("def change(item): ...", "no transform function"),
        ("import os; os._exit(4)", "exited with 4"),
        ("x = 1\nwhile True: pass", "line 2: while True: pass"),
    ],
)
def test_a_script_that_does_not_load_fails_every_item(source, cause, tmp_path):
    outcomes = script(source, tmp_path, [""] * 1000, seconds=0.5 if "while" in source else 30)
    assert len(outcomes) == 1000
    assert all(outcome.kind == "error" and cause in outcome.reason for outcome in outcomes)


def test_libraries_work(sandbox, tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit('A workspace file shadowed the standard library.')")
    expected = {
        "import ast, json; answer = json.dumps(ast.unparse(ast.parse('a  =1')))": '"a = 1"',
        "import io, tokenize; answer = next(tokenize.generate_tokens(io.StringIO('a').readline)).string": "a",
        "import dataclasses\n@dataclasses.dataclass\nclass A: x: 'int'\nanswer = repr(A(1))": "A(x=1)",
        "import datetime, zoneinfo\nzone = zoneinfo.ZoneInfo('Asia/Tokyo')\n"
        "answer = str(datetime.datetime.strptime('2024', '%Y').replace(tzinfo=zone).utcoffset())": "9:00:00",
        "import decimal; answer = str(decimal.Decimal('1.10') * 2)": "2.20",
        "import hashlib, uuid; uuid.uuid4(); answer = hashlib.sha256(b'').hexdigest()[:4]": "e3b0",
        "import sqlite3; answer = sqlite3.connect(':memory:').execute('select \"a\"').fetchone()[0]": "a",
        "import concurrent.futures as f; answer = f.ThreadPoolExecutor().submit(str, 1).result()": "1",
        "import mimetypes; answer = mimetypes.guess_type('a.html')[0]": "text/html",
        "import csv, difflib, gzip, logging, tomllib, xml.dom.minidom; answer = '€'.encode('cp1252').hex()": "80",
        "import yaml; answer = yaml.safe_load('a: b')['a']": "b",
        "import libcst; answer = libcst.parse_module('a = 1').code": "a = 1",
        "from ast_grep_py import SgRoot\n"
        "answer = SgRoot('f(x)', 'python').root().find(pattern='f($A)')['A'].text()": "x",
    }
    outcomes = statements(expected, tmp_path)
    assert {code: outcome.text or outcome.reason for code, outcome in outcomes.items()} == expected


def test_many_items_share_a_few_processes_and_keep_their_order(tmp_path):
    source = "import os\ndef transform(item): return {'text': item.text, 'pid': os.getpid()}"
    texts = [str(number) for number in range(10_000)]

    async def use(pool):
        assert await pool.run([]) == []
        first, second = await asyncio.gather(pool.run(items(texts[:7000])), pool.run(items(texts[7000:])))
        return [outcome.result for outcome in first + second]

    results = with_pool(use, source, tmp_path)
    assert [result["text"] for result in results] == texts
    assert len({result["pid"] for result in results}) <= 8


def test_a_cancelled_call_leaves_no_answer_for_the_next(tmp_path):
    async def use(pool):
        await pool.run(items(["warm"]))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pool.run(items(["loop", "stale"])), 0.05)
        return await pool.run(items(["fresh"]))

    source = "def transform(item):\n    while item.text == 'loop': pass\n    return item.text"
    assert with_pool(use, source, tmp_path) == [ScriptOutcome("text", text="fresh")]
