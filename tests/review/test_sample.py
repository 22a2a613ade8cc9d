"""`review --sample`: verdicts on random items become an accuracy."""

import re

from orchestrator.core.intervals import exact_interval
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.verdicts import VerdictStore
from tests.corrections.helpers import by_user, edit, script_job, words
from tests.review.helpers import Seat, review
from tests.support.project import REPLACE


def sample(project, size, *keys, **options):
    """What was said, and the rows that were shown."""
    said = words(review(project, *keys, flags=("--sample", size), **options))
    return said, re.findall(r"\] row (\d+)", said)


def figures(project, *names):
    accuracy = project.status()["accuracy"]
    return [accuracy[name] for name in names]


def test_a_sample_goes_on_and_a_skip_widens_the_interval(project):
    project.fill_rows(40)
    script_job(project, schema={"type": "object", "properties": {"label": {"type": "string"}}})
    project.run()
    said, first = sample(project, 5, "y", "j", "s", "mine", "q")
    assert "by the script" in said and by_user(project) == [f"{first[2]},mine"]
    interval = [exact_interval(1, 3)[0], exact_interval(2, 3)[1]]
    assert figures(project, "accuracy", "interval", "skipped", "population") == [0.5, interval, 1, 40]

    _, second = sample(project, 5, "n", "k", "y", "y", "y")
    assert second[:4] == [first[1], first[3]] * 2 and len({*first, *second}) == 5
    assert figures(project, "accuracy", "interval") == [0.8, list(exact_interval(4, 5))]
    assert "80% (28.3% to 99.5% with 95% confidence)" in words(project.cli("status"))
    project.cli("report", "--output", "report.html")
    assert "28.3% to 99.5%" in project["report.html"] and "1 by the user" in project["report.html"]


def test_mending_what_was_seen_does_not_raise_the_figure_and_new_items_are_taken_in(project):
    project.fill_rows(4)
    script_job(project)
    project.run("--limit", 3)
    edit(project, "1,odd", "1,even")
    said, (wrong, _) = sample(project, 9, "n", "y")
    assert "You corrected it" in said and figures(project, "right", "wrong", "interval") == [1, 2, [1 / 3, 1 / 3]]
    project.cli("undo", "--item", wrong)
    assert "failed or is undone: 1 item" in words(project.cli("status"))
    assert "Not covered: 2 items" in words(project.cli("resume", "--retry"))
    assert figures(project, "right", "wrong", "outdated") == [1, 2, 1]
    assert sample(project, 4, "y")[1] == ["4"]
    assert figures(project, "right", "wrong", "population", "uncovered") == [2, 2, 4, 0]
    review(project, "y", "y", "y", flags=("--sample", 4, "--fresh"))
    assert figures(project, "right", "wrong", "outdated") == [3, 1, 0]


def test_every_item_is_as_likely_to_come_first(project):
    project.fill_rows(4)
    script_job(project, batch={"size": 3})
    project.run()
    firsts = []
    with Ledger(project.ledger_file().parent, write=True) as ledger, ledger.transaction():
        for _ in range(800):
            VerdictStore(ledger).draw(1, fresh=True)
            firsts.append(VerdictStore(ledger).drawn()[0].item)
    # Over six standard deviations.
    assert all(120 < firsts.count(item) < 280 for item in (1, 2, 3, 4))


def test_files_on_a_terminal(project):
    project["a.txt"], project["b.txt"] = "old [red]\n", "fine as it is\n"
    project.recipe(script=REPLACE)
    project.run()
    seat = Seat(project, "review", "--sample", 2)
    shown = seat.answers("Is it right? [y,n,j,k,p,q,?]", "y") + seat.answers("Is it right?", "n")
    assert "new [red]" in shown and "fine as it is" in shown
    assert seat.leaves("Accuracy: 50%") == 0 and project["a.txt"] == "new [red]\n"


def test_a_bad_size_and_a_run_with_nothing_finished_are_refused(project):
    project.fill_rows(1)
    script_job(project)
    project.run()
    project.cli("rewind", "--to", 0)
    assert "at least 1" in sample(project, 0, code=2)[0]
    assert "finished no item" in sample(project, 5, code=2)[0]
