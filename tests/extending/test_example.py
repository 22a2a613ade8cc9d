import re
from pathlib import Path

from tests.extending import example
from tests.support.project import asked_ids, each

URGENT = {"type": "object", "properties": {"urgent": {"type": "boolean"}}, "required": ["urgent"]}


def test_a_new_source_and_a_new_worker_get_checks_undo_and_refresh_from_the_loop(project, serve):
    server = serve(each(lambda item: {"result": {"urgent": False}}))
    project["a.py"] = "# TODO mend the crash\n# TODO rename\n# TODO log the crash, some day\n"
    output = {"path": "out.jsonl", "schema": URGENT}
    project.agent_recipe(items={"files": "*.py"}, output=output, check="! grep 'some day.*true' {path}")
    project.run(prepare=example.plug_in)
    assert [row["urgent"] for row in project.results()] == [True, False, False]
    assert project.status()["workers"] == {"script": 0, "keywords": 1, "agent": 2}
    assert "It failed: check" in server.requests[-1].text

    project["b.py"] = "# TODO another crash\n"
    project.cli("resume", "--refresh", prepare=example.plug_in)
    assert (project.results()[-1]["urgent"], len(asked_ids(server))) == (True, 2)
    project.cli("undo", "--item", 4)
    assert project.counts() == {"done": 3, "undone": 1}


def test_the_guide_shows_this_example():
    guide = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)
    assert len(blocks) == 2
    assert all(block in Path(example.__file__).read_text() for block in blocks)
