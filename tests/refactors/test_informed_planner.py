from orchestrator.process.output import CapturedOutput
from tests.support.project import MODEL, REPLACE, deferring, each, is_planner, items_in, planning, replace_old

SORTS = "def transform(item):\n    if 'old' in item.text:\n        raise Defer('it has old')"
STANDS = {"strategy": "hybrid", "script_is_right": True}


def test_samples_need_work_and_a_script_that_only_sorts_is_a_plan(project, serve):
    project.fill(30, "fine {n}\n")
    project["f001.txt"], project["f017.txt"], project["f023.txt"] = "", "old 17\n", "old 23\n"
    project.recipe(models={"worker": MODEL}, check="! grep -n old {path}")
    server = serve(
        planning([{"strategy": "hybrid", "script": SORTS, "instructions": "Do."}, STANDS], each(replace_old))
    )
    project.run()
    opening = server.requests[0].last_user
    assert "exited with 1:\n1:old 17" in opening and "1:old 23" in opening and "f001.txt" not in opening
    assert project.status()["workers"] == {"script": 28, "agent": 2}
    asked = [item for seen in server.requests if not is_planner(seen) for item in items_in(seen)]
    assert len(asked) == 5 and all(item.text for item in asked)


def test_the_report_has_context_lines_the_deferred_file_and_matches_outside(project, serve):
    project.fill(6, "above\nold {n}\nbelow\n")
    project["f007.txt"], project["f008.txt"], project["setup.cfg"] = (
        "old, a hard one\n",
        "x.old\n",
        "old\n",
    )
    project.recipe(models={"worker": MODEL}, items={"files": "*.txt", "matching": "old"})
    script = deferring("hard")
    server = serve(planning([{"strategy": "hybrid", "script": script}, STANDS], each(replace_old)))
    assert "no items: setup.cfg" in project.run().err
    opening, report = (seen.last_user for seen in server.requests if is_planner(seen))
    assert '["setup.cfg"]' in opening
    assert " above\n-old 1\n+new 1\n below\n" in report and 'path="f007.txt">\nold, a hard one' in report


def test_the_telling_lines_of_a_long_output_are_kept(tmp_path):
    for noise in (300, 30_000):
        output = CapturedOutput()
        for piece in [
            "start\n",
            *["passed quietly\n" * 100] * (noise // 100),
            "E   assert 1 == 2\n" + "x\n" * noise,
            "end\n",
        ]:
            output.add(piece.encode())
        output.add(b"x\n" * noise + b"end\n")
        text = output.text(tmp_path)
        assert text.startswith("start") and text.endswith("end") and "E   assert 1 == 2" in text and len(text) <= 3000


def test_a_script_is_not_blamed_for_a_file_that_needs_its_imports_changed(project, serve):
    project["b.py"] = "old = 1\n"
    for n in range(4):
        project[f"a{n}.py"] = "from b import old\n"
    check = "! grep -h old b.py {path}"
    project.recipe(items={"files": "*.py", "order": "imports"}, check=check, models={"worker": MODEL})
    serve(planning([{"strategy": "script", "script": REPLACE}, STANDS], each(replace_old)))
    project.run()
    assert project.status()["workers"] == {"script": 5, "agent": 0}
