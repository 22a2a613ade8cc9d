"""Corrections and pinned notes last through a refresh and into the next run."""

from tests.corrections.helpers import PARITY, asked, by_user, edit, job, lines, script_job, words
from tests.review.helpers import review
from tests.support.project import each, parity, planning


def test_a_refresh_sets_aside_a_correction_while_its_row_is_another(project):
    project["rows.csv"] = "name,n\na,1\nb,2\nc,3\n"
    script_job(project, items={"rows": "rows.csv", "id": "name"})
    project.run()
    edit(project, "a,1,odd", "a,1,even")
    edit(project, "c,3,odd", "c,3,even")
    project["rows.csv"] = "name,n\nd,4\nc,5\na,1\n"
    said = words(project.cli("resume", "--refresh"))
    assert "set aside (1)" in said and 'row c: {"label"' in said
    assert lines(project) == ["d,4,even,script", "c,5,odd,script", "a,1,even,user"]
    assert "set aside" not in words(project.run())
    project["rows.csv"] = "name,n\nc,3\na,1\n"
    project.cli("resume", "--refresh")
    assert by_user(project) == ["c,3,even", "a,1,even"]


def test_a_chain_of_runs_keeps_them_until_one_is_dropped(project, serve):
    server = serve(each(parity))
    project["rows.csv"] = "n\n1\n2\n2\n3\n"
    job(project)
    project.run()
    first = project.status()["run"]
    edit(project, "2,even,agent\r\n3,odd", "2,odd,agent\r\n3,even")
    project["rows.csv"] = "n\n3\n2\n4\n2\n1\n"
    job(project, task="Is n even or odd?")
    asked(server)
    assert "Carried your corrections over (2)" in words(project.run())
    assert asked(server) == ["1", "2", "4"]
    assert lines(project) == ["3,even,user", "2,even,agent", "4,even,agent", "2,odd,user", "1,odd,agent"]
    assert project.run("--dry-run", "--exit-code").code == 0
    assert "reads no corrections" in words(project.cli("resume", first, code=None))

    project.run()
    assert asked(server) == [] and by_user(project) == ["3,even", "2,odd"]
    project.cli("undo", "--item", 1)
    project.run()
    assert asked(server) == ["3"] and by_user(project) == ["2,odd"]
    said = words(project.cli("prune", "--keep", 0, "--yes", "--unfinished"))
    assert said.count("Keeping") == 1 and f"Keeping {project.ledger_file().parent.name}: the next run" in said


def test_an_edit_made_while_the_next_run_works_wins_over_its_answer(project, serve):
    def edit_and_answer(seen):
        edit(project, "1,odd", "1,even")
        return each(parity)(seen)

    serve(edit_and_answer)
    project.fill_rows(2)
    script_job(project)
    project.run()
    job(project)
    project.run()
    assert lines(project) == ["1,even,user", "2,even,agent"]


def test_another_schema_takes_those_that_it_allows_and_another_job_none(project):
    project.fill_rows(3)
    script_job(project)
    project.run()
    edit(project, "1,odd", "1,even")
    edit(project, "3,odd", "3,prime")
    schema = {"type": "object", "properties": {"label": {"enum": ["odd", "prime"]}}}
    script_job(project, schema=schema, script="def transform(item):\n    return {'label': 'odd'}\n")
    assert "schema refuses them: row 1: label: 'even' is not one of" in words(project.run())
    assert by_user(project) == ["3,prime"]
    script_job(project, task="Something else.", path="other.csv")
    project.run()
    assert project.status()["workers"] == {"script": 3, "agent": 0}


def test_a_file_keeps_its_correction_only_with_its_text(project):
    project.fill(2)
    script_job(project, items={"files": "*.txt"}, script="def transform(item):\n    return {'label': 'odd'}\n")
    project.run()
    project["out.csv"] = project["out.csv"].replace("odd", "even")
    project["f002.txt"] = "other\n"
    assert "set aside (1)" in words(project.run())
    assert lines(project) == ["f001.txt,even,user", "f002.txt,odd,script"]


def test_a_pinned_comment_is_told_to_the_next_run_and_paid_for_once(project, serve):
    server = serve(planning([{"strategy": "script", "script": PARITY}], each(parity)))
    project["rows.csv"] = "n\n1\n2\n2\n"
    job(project)
    project.run()
    review(project, "r 1", "Mind the zero.", "y", "q")
    asked(server)
    assert "Carried over a pinned note" in words(project.run())
    assert all("Mind the zero." in seen.text for seen in server.requests) and asked(server) == ["1", "2"]
    project.run()
    assert asked(server) == []

    rows = project["rows.csv"]
    project.fill_rows(50)
    job(project, instructions=None, agreement=0.7)
    assert "What has changed: instructions. " in words(project.cli("plan", project.recipe_file)) and asked(server)
    project.cli("plan", project.recipe_file)
    assert asked(server) == [], "the script's sample is paid for once"

    project["rows.csv"] = rows
    job(project)
    project.cli("notes", "--remove", 1)
    assert "pinned note" not in words(project.run())
    assert not any("Mind the zero." in seen.text for seen in server.requests) and asked(server) == ["1"]


def test_neither_making_nor_dropping_a_correction_costs_the_plan_and_its_answers(project, serve):
    plans = [{"strategy": "agent", "instructions": text} for text in ("Do it.", "Do it well.")]
    server = serve(planning(plans, each(lambda item: {"problem": "unclear"} if item.id == "2" else parity(item))))
    project.fill_rows(3)
    job(project, instructions=None)
    project.run(code=1)
    edit(project, "2,,", "2,even,")
    server.requests.clear()
    project.run()
    project.cli("undo", "--item", "2")
    project.run("--fresh", code=1)
    assert set(asked(server)) == {"2"}


def test_an_edit_that_is_taken_back_before_the_next_run_writes_does_not_return(project, serve):
    serve(each(parity))
    project.fill_rows(2)
    script_job(project)
    project.run()
    edit(project, "1,odd", "1,even")
    job(project)
    project.run("--budget-tokens", 1, code=3)
    edit(project, "1,even", "1,odd")
    project.cli("resume", "--budget-tokens", 100_000)
    assert lines(project) == ["1,odd,user", "2,even,agent"]
