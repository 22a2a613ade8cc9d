"""When `verify` changes files, the ledger holds what is on disk, and nothing changes in silence."""

from tests.safety.helpers import ledger_of
from tests.support.project import REPLACE, gate, wait_for


def formatter(names, filter_):
    return f'for f in {names}; do t=$({filter_} < "$f"); echo "$t" > "$f"; done'


def assert_recorded_and_undone(project, before):
    with ledger_of(project) as ledger:
        changes = [change for _, outcomes in ledger.batches.kept() for each in outcomes for change in each.changes]
    on_disk = {path: entry[0] for path, entry in project.tree().items() if entry != before[path]}
    assert {change.path: change.after.data for change in changes} == on_disk
    project.cli("rewind", "--to", 0)
    assert project.tree() == before


def test_a_formatter_whose_settings_lie_above_the_workspace(project, run):
    project.fill(2, "mine, old {n}\n")
    (project.outside / "style").write_text("s/m/M/")
    before = project.tree()
    project.recipe(script=REPLACE, verify=formatter("{paths}", 'sed "$(cat ../style)"'))
    assert "verify`" not in run().err
    assert project.texts() == ["Mine, new 1\n", "Mine, new 2\n"]
    assert_recorded_and_undone(project, before)


def test_a_formatter_that_never_writes_the_same_twice(project, run):
    project.fill(3)
    before = project.tree()
    project.recipe(script=REPLACE, verify="for f in {paths}; do echo stamp $$ >> $f; done; ! grep 'new 2' *.txt")
    assert "does not rewrite f001.txt the same way twice" in run(code=1).err
    assert [text.count("stamp") for text in project.texts()] == [1, 0, 1]
    assert_recorded_and_undone(project, before)


def test_the_jobs_files_outside_the_batch_join_it_or_are_put_back(project, run):
    project.fill(3, "mine, old {n}\n")
    before = project.tree()
    verify = formatter("*.txt", "tr m M") + "; ! grep 'new 1' *.txt"
    project.recipe(script=REPLACE, verify=verify, batch={"size": 1, "concurrency": 1})
    run("--limit", 1, code=1)
    assert project.tree() == before
    project.cli("resume", "--limit", 1, code=1, **run.keywords)
    assert project.texts() == ["Mine, old 1\n", "Mine, new 2\n", "Mine, old 3\n"]
    assert_recorded_and_undone(project, before)


def test_other_files_that_it_changes_are_named_once(project):
    project.fill(2)
    project["other.md"], project[".gitignore"] = "mine\n", "*.log\n"
    project.recipe(script=REPLACE, verify="echo x | tee -a other.md report.xml test.log", batch={"size": 1})
    said = project.run().err
    assert said.count("Changed while `verify` ran") == 1 and ": other.md, report.xml. " in said


def test_a_save_beside_a_formatter_is_no_part_of_the_batch(project, private):
    command, reached, opened = gate(project, passes=1)
    project.fill(1, "top\n\nold m\n")
    only_new = "sed '/new/s/m/M/'"
    project.recipe(script=REPLACE, verify=f"{formatter('{paths}', only_new)}; {command}")
    started = project.start_run(**private.keywords)
    wait_for(reached.exists)
    project["f001.txt"] = project["f001.txt"].replace("top", "user")
    opened.touch()
    assert (started.wait().code, project.texts()) == (0, ["user\n\nnew M\n"])
    project.cli("undo", "--batch", 1)
    assert project.texts() == ["user\n\nold m\n"]
