"""With `items.columns`, no request holds the other columns."""

import pytest

from tests.support.project import LABELS, MODEL, each, is_planner, parity
from tests.support.server import Calls

ITEMS = {"rows": "rows.csv", "columns": ["n"]}
NAMES = ["rows.csv", "./rows.csv", "soft.csv", "hard.csv", "here/rows.csv", "out.jsonl"]
LOOKS = Calls(*[("read_file", {"path": name}) for name in NAMES], ("search", {"text": "PRIV"}))


@pytest.fixture(autouse=True)
def rows(project):
    project["rows.csv"] = "n,private\n" + "".join(f'{n},"PRIVATE ""é"" {n}"\n' for n in range(1, 13))
    project["out.jsonl"], project["open.md"] = '{"private": "PRIVATE"}\n', "PRIVY\n"
    (project.root / "soft.csv").symlink_to("rows.csv")
    (project.root / "hard.csv").hardlink_to(project.root / "rows.csv")
    (project.root / "here").symlink_to(".")


def leaks(server):
    return [seen.text for seen in server.requests if b"PRIVATE" in seen.raw]


def test_a_worker_finds_them_neither_with_tools_nor_in_context_nor_in_a_checks_output(project, serve):
    server = serve(lambda seen: each(parity)(seen) if seen.tool_results else LOOKS)
    check = """row=$(cat); case "$row" in *'"n": "1"'*) echo "bad row: $row"; sed -n 2p rows.csv; exit 1;; esac"""
    project.rows_recipe(items=ITEMS, context=["*.csv", "*.jsonl"], check=check, batch={"attempts": 2})
    said = project.run(code=1).text
    assert leaks(server) == []
    last = server.requests[-1]
    assert last.tool_results[-1] == "open.md:1: PRIVY\n" and '{"n": "12"}' in last.text
    assert 'bad row: {"n": "1", "private": "[hidden]", "label": "odd"}' in last.text
    assert "PRIVATE" in said and project.results()[1]["private"] == 'PRIVATE "é" 2'


def test_nor_does_the_planner_with_tools_picks_or_a_script(project, serve):
    prying = f"""def transform(item):
    found = []
    for name in {NAMES}:
        try:
            found.append(open(name).read())
        except OSError:
            pass
    raise ValueError(open("open.md").read() + "".join(found))
"""
    wrong = 'def transform(item):\n    return {"label": "even"}\n'
    plans = [{"strategy": "script", "script": script} for script in (prying, wrong)]
    replies = [LOOKS, *plans, {"strategy": "agent", "instructions": "Do it.", "context": [*NAMES, "open.md"]}]
    server = serve(lambda seen: replies.pop(0) if is_planner(seen) else each(parity)(seen))
    check = """row=$(cat); case "$row" in *'"n": "1"'*even*) echo "$row"; exit 1;; esac"""
    output = {"path": "out.jsonl", "schema": LABELS}
    project.recipe(items=ITEMS, output=output, models={"worker": MODEL}, check=check)
    project.run()
    assert leaks(server) == []
    told = [seen.text for seen in server.requests if is_planner(seen)][-1]
    assert "ValueError: PRIVY" in told and '"private": "[hidden]"' in told
    assert "PRIVY" in server.requests[-1].text


def test_a_hidden_label_is_not_given_away_by_a_gap_in_the_list_of_labels(project, serve):
    server = serve(each(lambda _: {"result": {"label": "neither"}}))
    project["rows.csv"] = "n,gold\n1,odd\n"
    project.rows_recipe(items=ITEMS, batch={"attempts": 2})
    project.run(code=1)
    assert "['even', 'odd']" in server.requests[-1].last_user


def test_without_columns_the_rows_file_can_be_read(project, serve):
    server = serve(lambda seen: each(parity)(seen) if seen.tool_results else LOOKS)
    project.rows_recipe()
    project.run()
    assert [seen.tool_results[0] for seen in server.requests if seen.tool_results] == [project["rows.csv"]]
