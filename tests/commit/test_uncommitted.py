"""The checks passed on the work tree. `commit` says where its commits differ from that."""

import pytest

WARNING = "passed with uncommitted edits in place: "


def named(finished):
    return finished.err.partition(WARNING)[2].partition(". The commits")[0]


@pytest.mark.parametrize(("key", "flags"), [("verify", ()), ("check", ("--branch", "job"))])
def test_the_edits_that_the_checks_saw_are_named(project, git, key, flags):
    project.fill(2)
    for name in ("allow", "dropped", "committed", "later"):
        project[name] = "no\n"
    git.save()
    for name in ("allow", "dropped", "committed", "untracked"):
        project[name] = "yes\n"
    project["f001.txt"] = "mine\nold 1\n"
    project.recipe_file = project.root / "job.yaml"
    git.run(**{key: "grep -q yes allow"})
    git("checkout", "dropped")
    git("commit", "--quiet", "--message=mine", "committed")
    project["later"] = "after the run\n"
    assert named(project.cli("commit", *flags)) == "allow, dropped, f001.txt, untracked"


def test_there_is_no_warning_without_edits_or_without_checks(project, git):
    git.start(verify="true", script="def transform(item):\n    return Change(rename_to=item.path + '.txt')\n")
    assert project.cli("commit", "--branch", "job").err == project.cli("commit").err == ""
    project["notes"] = "mine\n"
    git.run()
    assert project.cli("commit").err == ""
