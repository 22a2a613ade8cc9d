"""Runs with a student. Unless its draws are seeded, the figures leave wide room for chance."""

import json
import random
from collections import Counter

from tests.student.tickets import TOPICS
from tests.support.project import asked_ids

LOGIN = """
def transform(item):
    if "login" not in item.row["text"]:
        raise Defer("another topic")
    return {"label": "login"}
"""


def seed_the_draws():
    random.SystemRandom = lambda: random.Random(0)


def by(project):
    return Counter(row["_by"] for row in project.results())


def certificates(project):
    return [each for each in project.status()["agreement"]["samples"] if each["state"] == "passed"]


def assert_asked_once(server):
    assert max(Counter(asked_ids(server)).values()) == 1


def test_it_takes_most_rows_and_a_second_run_pays_for_none(project, tickets, server):
    tickets.add(1_500)
    tickets.recipe()
    said = project.run().text
    first, status, [certificate] = project.results(), project.status(), certificates(project)
    assert len(asked_ids(server)) == by(project)["agent"] == status["workers"]["agent"] < 750
    assert by(project)["student"] == certificate["taken"] == sum(each["taken"] for each in certificate["labels"])
    assert {row["_by"] for row in tickets.differing()} <= {"student"}
    assert len(tickets.differing()) < 0.07 * 1_500
    assert 0.95 <= status["agreement"]["bound"] < 1
    assert [each["label"] for each in certificate["labels"]] == TOPICS
    assert sum(each["sampled"] for each in certificate["labels"]) == certificate["size"]
    assert "Nothing is promised for any one label" in said
    project.cli("report", "--output", project.outside / "report.html")
    assert "missed in the sample" in (project.outside / "report.html").read_text()

    server.requests.clear()
    project.run()
    assert not server.requests
    assert project.results() == first
    assert project.status()["agreement"]["bound"] == status["agreement"]["bound"]


def test_new_rows_get_a_new_certificate_and_a_stricter_promise_ends_both(project, tickets, server):
    tickets.add(1_000, mixed=0)
    tickets.recipe()
    project.run()
    before = project.results()
    tickets.add(1_000, mixed=0)
    project.cli("resume", "--refresh", "--yes")
    assert project.results()[:1_000] == before
    assert sum(row["_by"] == "student" for row in project.results()[1_000:]) > 700
    assert len(certificates(project)) == 2
    assert project.status()["agreement"]["bound"] >= 0.95

    tickets.recipe(agreement=1)
    said = project.cli("resume", "--recipe", project.recipe_file, "--yes").text
    assert "Items that the student did are done again" in said
    assert by(project) == {"agent": 2_000}
    assert (certificates(project), project.status()["agreement"]["bound"]) == ([], 1)
    assert_asked_once(server)


def test_after_a_kill_only_the_request_that_was_out_is_asked_again(project, tickets, serve):
    def respond(seen):
        if len(server.requests) in deadly:
            lost.extend(asked_ids(server)[-seen.text.count("<item id=") :])
            command.signal(9)
        return tickets.respond(seen)

    tickets.add(1_000, mixed=0)
    tickets.recipe(batch={"size": 25, "concurrency": 1})
    # The first round has four requests, and the sample at least three.
    server, deadly, lost = serve(respond), (3, 7), []
    for _ in deadly:
        command = project.start_run()
        assert command.wait().killed
    project.cli("resume", "--yes")
    assert {name for name, times in Counter(asked_ids(server)).items() if times > 1} <= set(lost)
    assert by(project)["student"] > 600
    assert not tickets.differing()


def test_the_batch_engine_sends_lessons_and_the_sample_in_rounds(project, tickets, server):
    tickets.add(1_000, mixed=0)
    tickets.recipe(models={"worker": "anthropic/claude-haiku-5-5"})
    project.run("--engine", "batch", "--detach", code=None)
    assert project.counts() == {"pending": 1_000}
    project.cli("resume", "--yes")
    assert len(server.batches.submissions) >= 2
    assert all(seen.batched for seen in server.requests)
    assert by(project)["student"] > 600
    assert_asked_once(server)


def test_a_label_that_is_rarer_than_the_allowance_is_kept(project, tickets, server):
    tickets.add(3_000, weights=(50, 30, 19, 1), mixed=0)
    tickets.recipe(agreement=0.9)
    project.run()
    rare = [text for text, label in tickets.labels.items() if label == "fraud"]
    assert len(rare) > 20
    assert sum(row["text"] in rare for row in tickets.differing()) <= len(rare) // 10
    assert by(project)["student"] > 2_000


def test_it_comes_after_the_script_and_counts_no_row_beyond_the_limit(project, tickets, server):
    tickets.add(3_000, mixed=0)
    tickets.recipe(script=LOGIN, strategy="hybrid")
    project.run("--limit", 1_200, code=None)
    done = project.results()[:1_200]
    assert project.counts() == {"done": 1_200, "pending": 1_800}
    assert all((row["_by"] == "script") == (row["label"] == "login") for row in done)
    assert sum(row["_by"] == "student" for row in done) > 400
    assert 1 > project.status()["agreement"]["bound"] >= 1 - 0.05 * 1_200 / 3_000


def test_it_stands_down_where_the_text_says_nothing(project, tickets, server):
    tickets.add(1_000)
    tickets.labels.update({text: random.Random(text).choice(TOPICS) for text in tickets.labels})
    tickets.recipe(agreement=0.8)
    assert "cannot tell the labels apart" in project.run().text
    assert by(project) == {"agent": 1_000}
    assert_asked_once(server)


def test_it_stands_down_rather_than_lose_a_label_that_it_cannot_learn(project, tickets, server):
    tickets.add(3_000, weights=(1, 1, 1, 0), mixed=0)
    tickets.labels.update(dict.fromkeys(list(tickets.labels)[::17], "fraud"))
    tickets.recipe(agreement=0.9)
    assert "The student stands down" in project.run(prepare=seed_the_draws).text
    assert not tickets.differing()


def test_what_the_user_takes_back_does_not_return(project, tickets, server):
    tickets.add(800, mixed=0)
    tickets.recipe()
    project.run()
    number = next(n for n, row in enumerate(project.results(), 1) if row["_by"] == "student")
    project.cli("undo", "--item", number)
    project.cli("resume", "--retry", "--yes")
    assert project.results()[number - 1]["_by"] == "agent"

    project.cli("rewind", "--to", 0)
    tickets.labels.update({text: "billing" for text, label in tickets.labels.items() if label == "fraud"})
    project.cli("resume", "--yes")
    assert [each["state"] for each in project.status()["agreement"]["samples"]][:1] != ["passed"]
    assert by(project)["student"] > 200
    assert len(tickets.differing()) < 40


def test_rows_that_a_refresh_has_replaced_teach_nothing_and_use_no_allowance(project, tickets, server):
    tickets.add(600, mixed=0)
    tickets.recipe()
    project.run()
    tickets.labels.clear()
    tickets.add(800, mixed=0)
    project.cli("resume", "--refresh", "--yes")
    assert by(project)["student"] > 400
    assert project.status()["agreement"]["bound"] >= 0.95


def test_corrections_last_and_teach_the_next_runs_student(project, tickets, server):
    tickets.add(800, weights=(1, 1, 1, 0), mixed=0)
    tickets.recipe()
    project.run()
    rows = project.results()
    corrected = [row for row in rows if row["_by"] == "student" and row["label"] == "login"][:3]
    for row in corrected:
        row["label"] = "fraud"
    project["out.jsonl"] = "".join(json.dumps(row) + "\n" for row in rows)
    project.run()
    assert tickets.differing() == [row | {"_by": "user"} for row in corrected]
    [certificate] = certificates(project)
    assert [each["taught"] for each in certificate["labels"] if each["label"] == "fraud"] == [3]
