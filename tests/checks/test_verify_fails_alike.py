"""A `verify` that turns every change down for one reason pauses the run. True culprits are still found."""

import pytest

from tests.support.project import REPLACE, asked_ids, each, replace_old


def allow_list(project):
    """Passes with no change, and refuses any that is not listed."""
    calls, allowed = project.outside / "calls", project.outside / "allowed"
    allowed.touch()
    refuse = f'echo "$f is not on the allow-list (request $$)"; grep -qx $f {allowed} || exit 1'
    return f"echo >> {calls}; for f in $(grep -l new *.txt); do {refuse}; done", calls, allowed


@pytest.mark.parametrize("size", [1, 4, 64])
def test_it_pauses_with_every_item_pending_and_no_retry_paid_for(project, serve, size):
    server = serve(each(replace_old))
    project.fill(64)
    verify, calls, allowed = allow_list(project)
    project.agent_recipe(verify=verify, batch={"size": size})
    assert project.run(code=3).err.count(".txt is not on the allow-list") == 1
    assert project.counts() == {"pending": 64} and not any("new" in text for text in project.texts())
    assert len(calls.read_text()) <= 16
    allowed.write_text("".join(f"f{n:03}.txt\n" for n in range(1, 65)))
    project.cli("resume", "--limit", 8)
    assert project.counts()["done"] == 8
    assert len(asked_ids(server)) == len(set(asked_ids(server)))


def test_the_way_on_when_the_items_do_all_fail(project):
    project.fill(8)
    project.recipe(script=REPLACE, verify=allow_list(project)[0])
    assert "resume --retry" in project.run(code=3).err
    project.cli("resume", code=3)
    project.cli("resume", "--retry", code=1)
    assert project.counts() == {"failed": 8}


@pytest.mark.parametrize(("culprits", "size"), [("[1-7]", 50), ("[1-3]", 1)])
def test_neighbouring_culprits_that_fail_alike_are_still_found(project, culprits, size):
    project.fill(12)
    project.recipe(script=REPLACE, verify=f"! grep -qx 'new {culprits}' *.txt", batch={"size": size})
    project.run(code=1)
    failed = int(culprits[-2])
    assert project.texts() == [f"{'old' if n <= failed else 'new'} {n}\n" for n in range(1, 13)]
    assert project.counts() == {"done": 12 - failed, "failed": failed}


def test_a_few_items_that_all_fail_get_their_retries(project, serve):
    server = serve(each(replace_old))
    project.fill(2)
    project.agent_recipe(verify="! grep new *.txt", batch={"attempts": 2})
    project.run(code=1)
    assert (project.counts(), len(asked_ids(server))) == ({"failed": 2}, 4)


def test_failures_are_alike_although_each_quotes_its_own_folder_and_text(project):
    for word in ("ash", "beech", "birch", "cedar", "elm", "fir", "larch", "oak", "pine", "yew"):
        project[f"{word}/a.txt"] = f"old {word}s\n"
    project.recipe(script=REPLACE, verify="! grep new */a.txt || { mktemp -u; false; }")
    project.run(code=3)
    assert project.counts() == {"pending": 10}
