"""The batch engine under kills, lost replies, expiry, cancelling and refusals."""

import signal

import pytest

from tests.engines.helpers import ANTHROPIC, BATCH, OPENAI, assert_labelled_once, sizes
from tests.support.project import asked_ids, each, items_in, parity, wait_for
from tests.support.server import Drop, Error, Garbage


def once(reply):
    replies = [reply]
    return lambda *_: replies.pop() if replies else None


def kill_at(project, server, hook):
    """Kills a run while the server holds its call to create a submission."""

    def kill():
        setattr(server.batches, hook, None)
        running.signal(signal.SIGKILL)
        return Drop()

    setattr(server.batches, hook, kill)
    running = project.start_run(*BATCH)
    assert running.wait().killed
    assert [each["id"] for each in project.status()["submissions"]] == [None]


@pytest.mark.parametrize("hook", ["before_create", "after_create"])
def test_a_kill_between_intent_and_id_pays_nothing_twice(project, labelling, model, hook):
    server = labelling(model)
    kill_at(project, server, hook)
    server.batches.hold = True
    resumed = project.start("resume")
    wait_for(lambda: "Waiting for the provider" in resumed.said)
    server.batches.hold = False
    server.batches.finish()
    assert resumed.wait().code == 0
    assert_labelled_once(project, server)
    assert (sizes(server), project.status()["usage"]["unconfirmed_tokens"]) == ([4, 6], 0)


def test_a_kill_at_any_write_pays_nothing_twice(project, labelling):
    server = labelling(OPENAI, rows=20)
    project.env["ORCHESTRATOR_PATIENCE"] = "0.2"
    project.run(*BATCH, "--no-cache", "--limit", "1")
    for point in range(1, 200):
        project.cli("rewind", "--to", "0")
        server.requests.clear()
        if not project.cli("resume", die_at=point, code=None).killed:
            break
        project.cli("resume")
        assert_labelled_once(project, server, 20)
    assert 10 < point < 199


def test_anothers_submission_of_the_same_size_is_neither_taken_nor_cancelled(project, labelling):
    server = labelling()
    server.batches.hold = True
    kill_at(project, server, "before_create")
    server.batches.add_stranger("messages", 4)
    assert "only the results will tell" in project.cli("resume", "--detach").err
    assert "may be another's" in project.cli("cancel", code=3).err
    assert (sizes(server), server.batches.strangers[0].cancelled) == ([], False)
    server.batches.finish()
    server.batches.hold = False
    project.cli("resume")
    assert_labelled_once(project, server)


def test_where_it_cannot_be_sure_it_asks(project, labelling, model):
    server = labelling(model)
    kill_at(project, server, "after_create")
    server.batches.before_call = lambda method, path: (
        Garbage("Not found", 404) if method == "GET" and path.partition("?")[0].endswith("/batches") else None
    )
    assert "resume --resubmit" in project.cli("resume", "--yes", code=3).err
    assert sizes(server) == [4]
    project.cli("resume", "--resubmit")
    assert project.counts() == {"done": 100}
    assert project.status()["usage"]["unconfirmed_tokens"] > 0


def test_a_submission_that_the_provider_has_lost_is_not_sent_again_unasked(project, labelling, model):
    server = labelling(model)
    project.run(*BATCH, "--detach")
    server.batches.forget(server.batches.submissions[0])
    assert "answered 404" in project.cli("resume", code=3).err
    project.cli("resume", "--resubmit")
    assert_labelled_once(project, server)


@pytest.mark.parametrize(
    ("hook", "reply"),
    [
        ("after_create", Drop()),
        ("after_create", Garbage()),
        ("before_create", Error("server")),
        ("before_create", Error("rate_limit")),
    ],
)
def test_a_passing_fault_makes_no_second_submission_and_no_smaller_one(project, labelling, hook, reply):
    server = labelling(OPENAI)
    setattr(server.batches, hook, once(reply))
    project.run(*BATCH)
    assert_labelled_once(project, server)
    assert sizes(server) == [4, 6]


def test_the_finished_part_of_an_expired_submission_is_kept(project, labelling, model):
    server = labelling(model)
    project.run(*BATCH, "--detach")
    server.batches.finish(first=3)
    assert "expired with 1 request" in project.cli("resume").err
    assert_labelled_once(project, server)


def test_cancelling_stops_a_waiting_run_and_keeps_the_finished_part(project, labelling, model):
    server = labelling(model)
    server.batches.hold = True
    waiting = project.start_run(*BATCH)
    wait_for(lambda: "Waiting for the provider" in waiting.said)
    server.batches.work_on(1)
    assert server.batches.submissions[0].id in project.cli("cancel").out
    assert waiting.wait().code == 3
    assert (project.counts(), sizes(server)) == ({"done": 10, "pending": 90}, [4])
    assert "Nothing is left to cancel" in project.cli("cancel").out
    project.cli("resume", "--engine", "local")
    assert_labelled_once(project, server)


def test_ctrl_c_leaves_the_submission_at_work_and_progress_is_shown(project, labelling):
    server = labelling(OPENAI)
    server.batches.hold = True
    waiting = project.start_run(*BATCH)
    wait_for(lambda: server.batches.submissions)
    server.batches.work_on(3)
    wait_for(lambda: "3 of 4 requests" in waiting.said)
    waiting.signal(signal.SIGINT)
    assert waiting.wait().code == 130
    assert "3 of 4 requests" in project.cli("status").out
    server.batches.hold = False
    project.cli("resume")
    assert_labelled_once(project, server)


def test_an_edited_recipe_cancels_what_was_asked_under_the_old_one(project, labelling, model):
    server = labelling(model, respond=each(lambda _: {"result": {"label": "odd"}}))
    server.batches.hold = True
    project.run(*BATCH, "--detach")
    server.batches.work_on(2)
    old = sum(seen.usage.output for seen in server.requests)
    server.respond = each(parity)
    server.requests.clear()
    project.rows_recipe(models={"worker": model, "planner": model}, instructions="Look at the last digit.")
    project.cli("resume", "--recipe", project.recipe_file, "--engine", "local", "--yes")
    assert_labelled_once(project, server)
    assert server.batches.submissions[0].cancelled
    assert project.status()["usage"]["output_tokens"] == old + sum(seen.usage.output for seen in server.requests)


def test_errors_inside_a_submission_are_sorted_like_any_other(project, labelling, model):
    overloaded = once(Error("overloaded"))

    def respond(seen):
        ids = [item.id for item in items_in(seen)]
        fault = Error("rejected") if "5" in ids else Error("server") if ids == ["15"] else "25" in ids and overloaded()
        return fault or each(lambda item: {} if item.id == "15" else parity(item))(seen)

    labelling(model, rows=30, respond=respond)
    project.run(*BATCH, code=1)
    assert [failure["id"] for failure in project.status()["failures"]] == ["5", "15"]
    assert project.counts() == {"done": 28, "failed": 2}


def test_an_empty_quota_inside_a_submission_pauses_with_the_items_pending(project, labelling, model):
    server = labelling(model, respond=lambda _: Error("quota"))
    assert "Add credit" in project.run(*BATCH, code=3).err
    assert (project.counts(), sizes(server)) == ({"pending": 100}, [4])


def test_a_full_queue_makes_the_submissions_smaller(project, labelling, model):
    server = labelling(model)
    server.batches.queued_request_limit, server.batches.queued_token_limit = 3, 2_500
    assert "Sending less at a time" in project.run(*BATCH).err
    assert_labelled_once(project, server)


def test_a_queue_that_takes_nothing_pauses_the_run(project, labelling, model):
    server = labelling(model)
    server.batches.queued_request_limit, server.batches.queued_token_limit = 0, 1
    assert "was refused" in project.run(*BATCH, code=3).err
    assert (project.status()["usage"]["unconfirmed_tokens"], asked_ids(server)) == (0, [])


def test_results_that_come_damaged_are_fetched_again_and_never_joined_by_position(project, labelling, model):
    server = labelling(model)
    cut = once(True)
    server.batches.mangle = lambda lines: [lines[0][:40], b"[]", *lines[2:]] if cut() else [*lines, b"", *lines]
    project.run(*BATCH)
    assert_labelled_once(project, server)
    assert project.status()["usage"]["output_tokens"] == sum(seen.usage.output for seen in server.requests)


def test_answers_that_stay_missing_are_not_bought_again_unasked(project, labelling):
    server = labelling(ANTHROPIC)
    server.batches.mangle = lambda lines: lines[1:]
    assert "Only 3 of its 4 answers" in project.run(*BATCH, code=3).err
    server.batches.mangle = None
    project.cli("resume")
    assert_labelled_once(project, server)
