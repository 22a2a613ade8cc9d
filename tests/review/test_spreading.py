"""After a redo, the offer to redo the other items that have the pattern which it corrected."""

import re

import pytest

from tests.review.helpers import Seat, piped, review
from tests.support.project import LABELS, MODEL, asked_ids, each, items_in

PRICES = {MODEL: {"input": 1000, "output": 1000}}
SCRIPT = 'def transform(item):\n    return item.text.replace("import six", "import sys").replace("old(", "new(")\n'
REDO = ("r f001.txt", "Call better.", "n")


def corrects(item):
    return {"edits": [{"old": "new(", "new": "better("}] if "new(" in item.text else []}


def prepare(project, **keys):
    """All six files have the routine change, and the first four the one that gets corrected."""
    project.fill(6, "import six\n\n\nend\n")
    project.fill(4, "import six\n\n\nx = old(y)\n")
    project.recipe(**{"script": SCRIPT, "batch": {"size": 2}, "models": {"worker": MODEL}, "prices": PRICES, **keys})


def calls(project):
    return [re.search(r"(\w+)\(", text)[1] for text in project.texts()[:4]]


def test_piped_keys_mean_what_they_did_and_the_offer_names_only_what_was_corrected(project, serve):
    server = serve(each(corrects))
    prepare(project)
    project.run()
    shown = review(project, "y", "r 3", "Call better.", "n", "y", "y", "y").out
    offer = shown[shown.index("Others still have") : shown.index("Type o")]
    assert "3 other files: about" in offer and "kept 2 of them: f001.txt, f002.txt" in offer and "sys" not in offer
    assert asked_ids(server) == ["3"] and "6 items kept." in shown


def test_the_others_go_on_from_their_drafts_for_about_the_estimate_and_come_up_next(project, serve):
    server = serve(each(corrects))
    prepare(project)
    project.run()
    shown = review(project, *REDO, "o", "y", "q").out
    assert calls(project) == ["better"] * 4 and asked_ids(server) == ["1", "2", "3", "4"]
    request = server.requests[1]
    assert all(item.attributes["draft"] for item in items_in(request))
    assert "As in f001.txt: Call better." in request.last_user and "+ x = better(y)" in request.last_user
    assert "redone for: As in f001.txt: Call better." in shown and "The user said" not in shown
    tokens, usd = re.search(r"about ([\d,]+) tokens, \$([\d.]+)", shown).groups()
    billed = sum(each.usage.total for each in server.requests[1:])
    assert int(tokens.replace(",", "")) == pytest.approx(billed, rel=0.15)
    assert float(usd) == pytest.approx(billed / 1000, rel=0.15)


def test_a_person_is_asked_and_may_take_the_offer_later(project, serve):
    server = serve(each(corrects))
    prepare(project, prices={})
    project.run()
    seat = Seat(project, "review")
    seat.answers("Keep batch 1?", "\n".join(REDO))
    assert "price unknown" in seat.answers("Redo them too, with your comment? [y/N]", "")
    seat.sees("Keep batch 1? [y,n,r,a,j,k,p,q,o,?]")
    assert asked_ids(server) == ["1"]
    seat.answers("", "n 2\no\nq")
    assert seat.leaves("to review") == 0 and calls(project) == ["better", "old", "better", "better"]


def test_a_redo_that_adds_a_line_spreads_by_pattern_and_a_kill_loses_nothing(project, serve):
    def answer(seen):
        if len(server.requests) == 2:
            command.signal(9)
        return each(lambda _: {"edits": [{"old": "new(y)\n", "new": "new(y)\nlog(x)\n"}]})(seen)

    server = serve(answer)
    prepare(project)
    project.run()
    command = project.start("review", prepare=piped(project, "r 1", "Log it.", "n", "o"))
    assert command.wait().killed
    project.cli("resume", "--yes")
    assert project.texts()[:5] == ["import sys\n\n\nx = new(y)\nlog(x)\n"] * 4 + ["import sys\n\n\nend\n"]


def test_the_budget_holds_and_the_offer_says_that_it_is_short(project, serve):
    server = serve(each(corrects))
    prepare(project, batch={"size": 1})
    project.fill(12, "import six\n\n\nx = old(y)\n")
    project.run()
    shown = review(project, *REDO, "o", "q", flags=["--budget-tokens", "6000"], code=1).out
    assert "The budget has only" in shown and "Your comment is kept" in shown
    assert sum(each.usage.total for each in server.requests) <= 6000 and project.counts()["pending"]


def test_rows_spread_by_their_old_label_without_corrections_or_hidden_columns(project, serve):
    def answer(seen):
        def label(item):
            n = int(item.row["n"])
            return "odd" if n % 2 or (n < 5 and "<review" not in seen.last_user) else "even"

        return each(lambda item: {"result": {"label": label(item)}})(seen)

    server = serve(answer)
    project["rows.csv"] = "n,gold\n" + "".join(f"{n},secret\n" for n in range(1, 8))
    project.rows_recipe(items={"rows": "rows.csv", "columns": ["n"]}, output={"path": "out.jsonl", "schema": LABELS})
    project.run()
    review(project, "s 6", "odd", "r 2", "Two is even.", "n", "o", "q")
    assert asked_ids(server)[7:] == ["2", "1", "3", "4", "5", "7"]
    assert "secret" not in server.requests[-1].text and '"label": "even"' in server.requests[-1].last_user
    assert [row["label"] for row in project.results()] == ["odd", "even", "odd", "even", "odd", "odd", "odd"]


def test_a_review_before_landing_makes_the_offer_when_the_run_has_ended(project, serve):
    serve(each(corrects))
    prepare(project, batch={"size": 6})
    seat = Seat(project, "run", project.recipe_file, "--yes", "--review")
    seat.answers("Land as batch 1?", "\n".join([*REDO, "y"]))
    seat.answers("Land as batch 2?", "y")
    shown = seat.sees("finished")
    assert "3 other files" in shown and "review --spread" in shown and seat.leaves("") == 0
    assert "3 other files" in review(project, "", flags=["--spread"]).out and calls(project)[1:] == ["new"] * 3
    assert "Keep batch 3?" in review(project, "y", "y", flags=["--spread"]).out and calls(project) == ["better"] * 4
    assert "No offer is open" in review(project, flags=["--spread"]).out


def test_an_offer_has_both_comments_and_a_number_for_each_pattern_and_can_be_dropped(project, serve):
    def answer(seen):
        edit = {"old": "import sys", "new": "import os"}
        return each(lambda item: {"edits": [edit]} if "Use os" in seen.last_user else corrects(item))(seen)

    server = serve(answer)
    prepare(project, batch={"size": 1})
    project.run()
    shown = review(project, "r", "Call better.", "n", "r", "Use os.", "n", "o 7", "o 1", "q").out
    assert "In all, 5 files" in shown and "no pattern 7" in shown and sorted(asked_ids(server)[2:]) == ["2", "3", "4"]
    assert "Call better. Use os." in server.requests[-1].last_user
    assert "2 other files" in review(project, "n", "q", flags=["--spread"]).out
    assert "No offer is open" in review(project, "q", flags=["--spread"]).out


def test_a_correction_to_a_target_is_offered_for_the_targets_that_have_a_word_which_it_took_out(project, serve):
    def write(item):
        return {
            "files": [{"path": item.attributes["target"], "text": "Hallo Duo\n" if item.id == "3" else "Hallo Du\n"}]
        }

    edit = {"edits": [{"old": "Du", "new": "Sie"}]}
    serve(lambda seen: each((lambda _: edit) if "<review" in seen.last_user else write)(seen))
    project.fill(3)
    project.agent_recipe(items={"files": "*.txt", "target": "de/{name}"})
    project.run()
    shown = review(project, "r de/f001.txt", "Be formal.", "n", "o", "q").out
    assert "created a .txt file with `Du`\n  1 other file" in shown and project["de/f002.txt"] == "Hallo Sie\n"


def test_later_steps_follow_a_spread_and_their_outdated_results_do_not_wait_for_review(project, serve):
    def answer(seen):
        label = "even" if "<review" in seen.last_user else "odd"
        return each(lambda item: {"result": {"n": 1} if "rows" in item.attributes else {"label": label}})(seen)

    serve(answer)
    project.fill_rows(22)
    counts = {"path": "sums.jsonl", "schema": {"type": "object", "properties": {"n": {"type": "integer"}}}}
    steps = [
        {"name": "label", "items": {"rows": "rows.csv"}, "output": {"path": "out.jsonl", "schema": LABELS}},
        {"name": "sum", "items": {"from": "label", "group_by": "label"}, "output": counts},
    ]
    project.agent_recipe(steps=steps, batch={"size": 30})
    project.run()
    shown = review(project, "r label:1", "It is even.", "n", "o", "y", "y", "y").out
    assert "later steps then follow" in shown and "23 items kept." in shown and "label = odd" not in shown
    assert ' {"n": "20", "label": "even"}\n and 2 more, of 22' in shown
    assert project["sums.jsonl"] == '{"label": "even", "n": 1}\n'


def test_an_edit_by_hand_goes_into_the_draft_and_one_that_is_in_the_way_holds_up_no_other_file(project, serve):
    serve(each(corrects))
    prepare(project)
    project.run()
    project.fill(2, "import sys\n\nmine\n\nx = new(y)\n")
    project["f003.txt"] = project["f003.txt"].replace("new(", "mine(")
    shown = review(project, *REDO, "o", "q").out
    assert "2 other files" in shown and "in the way of a redo: f003.txt" in shown and "+ mine" not in shown
    assert project["f002.txt"] == "import sys\n\nmine\n\nx = better(y)\n"
    assert calls(project) == ["better", "better", "mine", "better"]


def test_an_offer_outlives_a_quit_but_not_its_example(project, serve):
    serve(each(corrects))
    prepare(project)
    project.run()
    review(project, *REDO, "q")
    shown = review(project, "q", "n", flags=["--spread"]).out
    assert "3 other files" in shown and "Keep batch" not in shown
    project.cli("undo", "--item", "f001.txt")
    project.cli("resume", "--retry", "--yes")
    assert "No offer is open" in review(project, "n", flags=["--spread"]).out and project.counts() == {"done": 6}


def test_each_row_is_shown_the_example_of_its_own_label(project, serve):
    def answer(seen):
        turn = "<review" in seen.last_user
        return each(lambda item: {"result": {"label": ["odd", "even"][(int(item.row["n"]) + turn) % 2]}})(seen)

    server = serve(answer)
    project.fill_rows(4)
    project.rows_recipe()
    project.run()
    review(project, "r 1 2", "Swapped.", "n", "o", "q")
    said = re.findall(r'<review of="(\d)">\n.*\nAs in (.*?):', "".join(each.last_user for each in server.requests))
    assert sorted(said) == [("3", "row 1"), ("4", "row 2")]


def test_a_change_that_was_missed_is_offered_for_the_other_unchanged_files(project, serve):
    serve(each(corrects))
    prepare(project)
    project.fill(4, "x = new(y)\n")
    project.run()
    review(project, *REDO, "q")
    assert "no change\n  3 other files" in review(project, "o", flags=["--spread"]).out
    assert calls(project) == ["better"] * 4


def test_the_piped_answers_to_a_redo_of_an_unknown_item_are_not_read_as_keys(project):
    prepare(project)
    project.run()
    assert "stops at 'r f003.txt'" in review(project, "r f003.txt", "Call better.", "n", code=1).err
    assert project.counts() == {"done": 6}
