"""Answers whose meaning is plain are taken, and not paid for again."""

import random
import sqlite3
from contextlib import closing

import pytest

from orchestrator.models.schemas.answer_format import converted
from orchestrator.models.schemas.subset import OPENAI
from orchestrator.recipe.results import respelled, result_validator
from orchestrator.workers.agent.edits import Edit, NoMatch, apply_edits
from tests.support.project import asked_ids, each

NBSP, LEFT, RIGHT, APOSTROPHE, ACUTE = "\u00a0", "\u201c", "\u201d", "\u2019", "\u0301"
KIND = {"enum": ["bug", "feature"]}


def edited(text, old, new):
    return apply_edits(text, [Edit(old, new)], None, True)


def record(**properties):
    return {"type": "object", "properties": properties}


def test_an_edit_that_differs_in_looks_alone_lands_and_keeps_the_files_own_bytes(project, serve):
    files = {
        "space.txt": (f"10{NBSP}km of old road\n", "10 km of old"),
        "quote.txt": (f"it{APOSTROPHE}s {LEFT}old{RIGHT}\n", 'it\'s "old"'),
        "accent.txt": (f"cafe{ACUTE}_old\n", "café_old"),
        "trailing.txt": ("one  \r\nold\t\r\ntwo\r\n", "one\nold\ntwo"),
    }
    for name, (text, _) in files.items():
        project[name] = text
    edits = {name: [{"old": old, "new": old.replace("old", "new")}] for name, (_, old) in files.items()}
    server = serve(each(lambda item: {"edits": edits[item.path]}))
    project.agent_recipe()
    project.run()
    assert len(server.requests) == 1
    for name, (text, _) in files.items():
        assert (project.root / name).read_bytes() == text.replace("old", "new").encode()


def test_a_retry_names_the_difference_but_quotes_no_secret(project, serve):
    project["dash.txt"], project["twice.txt"] = "pages 1\u20132 old\n", f"a{NBSP}old\na{NBSP}old\n"
    project["pry.txt"], project[".env"] = "old\n", "WORD=\u00e9\n"
    olds = {
        "dash.txt": {"old": "pages 1-2"},
        "twice.txt": {"old": "a old"},
        "pry.txt": {"old": "WORD=?", "path": ".env"},
    }
    server = serve(each(lambda item: {"edits": [{**olds[item.path], "new": "new"}]}))
    project.agent_recipe(batch={"attempts": 2})
    project.run(code=1)
    told = "".join(seen.text for seen in server.requests)
    assert "after 'pages 1' the file has U+2013 EN DASH where \"old\" has '-'" in told
    assert "U+00A0 NO-BREAK SPACE" in told and "is not in .env\n" in told
    assert project["twice.txt"] == f"a{NBSP}old\na{NBSP}old\n"


@pytest.mark.parametrize(
    ("text", "old", "new", "result"),
    [
        (f"a{NBSP}b, a b", "a b", "x", f"a{NBSP}b, x"),
        ("a  \nb c d", "a\nb c d", "a\nx\nb c d", "a  \nx\nb c d"),
        ("a \nb  \nc", "a\nb\nc", "a\nc", "a \nc"),
        ("a  \nb", "a \nb", "a\nb", "a\nb"),
        ("old\nb", "old  ", "new  ", "new\nb"),
        ("a  \nold  \n", "\nold\n", "\nnew\n", "a  \nnew  \n"),
        ("a b", f"a{NBSP}b", f"a{NBSP}c", "a c"),
        ("é old", f"e{ACUTE} old", f"e{ACUTE} new", "é new"),
        ("\u1112\u1161\u11ab old", "한 old", "한 new", "\u1112\u1161\u11ab new"),
        (f'x = "it{APOSTROPHE}s"', 'x = "it\'s"', "x = 'it is'", "x = 'it is'"),
        (f"x {LEFT}a{RIGHT} y", 'x "a" y', 'z "a" and "b" w', f'z {LEFT}a{RIGHT} and "b" w'),
        (f"{LEFT}a{RIGHT}", '"a"', "«a»", "«a»"),
    ],
)
def test_only_what_the_edit_means_is_changed(text, old, new, result):
    assert edited(text, old, new) == result


@pytest.mark.parametrize(
    ("text", "old", "new", "said"),
    [
        (f"{LEFT}a{RIGHT}", '"a"', '"a"', "U.201C"),
        ("\treturn old", "    return old", "x", r"before 'return old' the file has '\\t'"),
        (f"a{NBSP}cafe{ACUTE}", "a cafe", "x", "is not in"),
        (f"a{NBSP}a{NBSP}a", "a a", "x", "U.00A0"),
        ("abc", " ", "x", "is not in the item$"),
    ],
)
def test_an_edit_whose_place_or_meaning_is_in_doubt_is_refused(text, old, new, said):
    with pytest.raises(NoMatch, match=said):
        edited(text, old, new)


def test_a_near_edit_gives_what_the_exact_edit_would():
    chance = random.Random(1)
    gaps = {" ": " ", NBSP: " ", APOSTROPHE: "'", LEFT: '"', "  \n": "\n", "\n": "\n", f"e{ACUTE}": "é"}
    for _ in range(300):
        pieces = [piece for n in range(8) for piece in (f"w{n}", chance.choice(list(gaps)))]
        text, old, word = "".join(pieces), "".join(gaps.get(each, each) for each in pieces), f"w{chance.randrange(8)}"
        assert edited(text, old, old.replace(word, "new")) == text.replace(word, "new")


def test_the_schemas_spelling_is_stored_cached_and_written(project, serve, fenced_off):
    server = serve(each(lambda _: {"result": {"kind": "Bug", "more": [{"kind": " FEATURE"}], "free": "Text"}}))
    kind = {"anyOf": [{"$ref": "#/$defs/kind"}, {"type": "null"}]}
    schema = record(kind=kind, more={"type": "array", "items": record(kind=kind)}) | {"$defs": {"kind": KIND}}
    project.fill_rows(2)
    project.rows_recipe(output={"path": "out.jsonl", "schema": schema})
    project.run()
    assert project.results() == [{"n": n, "kind": "bug", "more": [{"kind": "feature"}], "free": "Text"} for n in "12"]
    assert asked_ids(server) == ["1", "2"]
    with closing(sqlite3.connect(project.ledger_file())) as ledger:
        assert ledger.execute("SELECT count(*) FROM outcomes WHERE instr(result, 'bug')").fetchone() == (2,)
    cached = b"".join(file.read_bytes() for file in fenced_off.glob("cache/**/*") if file.is_file())
    assert b'"bug"' in cached and b'"Bug"' not in cached


TAGGED = {"anyOf": [record(tag={"const": "a"}, v={"enum": ["x"]}), record(tag={"const": "b"}, v={"type": "string"})]}


@pytest.mark.parametrize(
    ("schema", "given", "taken"),
    [
        ({"enum": ["bug", "BUG"]}, "Bug", None),
        ({"enum": ["bug", "BUG"]}, "BUG", "BUG"),
        ({"oneOf": [{"const": "bug"}, {"const": "BUG"}]}, "Bug", None),
        ({"anyOf": [KIND, {"type": "string"}]}, "Bug", "Bug"),
        ({"allOf": [{"const": "bug"}, {"const": "BUG"}]}, "Bug", None),
        (KIND, "bugs", None),
        (TAGGED, {"tag": "B", "v": "X"}, {"tag": "b", "v": "X"}),
        (TAGGED, {"tag": "A", "v": "X"}, {"tag": "a", "v": "x"}),
        ({"propertyNames": KIND}, {"Bug": 1}, None),
        ({"multipleOf": 0.01}, 0.07, 0.07),
        ({"multipleOf": 0.01}, 35 * 0.01, 35 * 0.01),
        ({"multipleOf": 0.01}, 19.990001, None),
        ({"multipleOf": 1e-7}, 3e-7, 3e-7),
        ({"multipleOf": 5}, 12, None),
    ],
)
def test_a_value_is_taken_only_if_one_reading_fits(schema, given, taken):
    result, errors = respelled({"value": given}, result_validator(record(value=schema)))
    assert (None if errors else result["value"]) == taken


def test_a_misspelt_tag_still_chooses_its_branch_of_a_converted_schema():
    branches = [record(tag={"const": tag}, note={"type": "string"}) | {"required": ["tag"]} for tag in "ab"]
    answers = converted(record(value={"anyOf": branches}), OPENAI)
    assert answers.read('{"value": {"tag": "B", "note": null}}') == {"value": {"tag": "B"}}


def test_multiples_are_decimal_in_results_and_examples(project, serve):
    serve(each(lambda item: {"result": {"parts": [{"price": 19.99 if item.id == "1" else 19.995}]}}))
    schema = record(price={"multipleOf": 0.01}, parts={"type": "array", "items": {"$ref": "#"}})
    output = {"path": "out.jsonl", "schema": schema | {"$schema": "http://json-schema.org/draft-07/schema#"}}
    project.fill_rows(2)
    project.rows_recipe(output=output, examples=[{"input": "a", "result": {"price": 19.99}}], batch={"attempts": 1})
    project.run(code=1)
    taken, refused = project.results()
    assert taken["parts"] == [{"price": 19.99}] and "19.995 is not a multiple of 0.01" in refused["_error"]
    project.rows_recipe(output=output, examples=[{"input": "a", "result": {"price": 19.995}}])
    assert "not a multiple" in project.run(code=2).text
