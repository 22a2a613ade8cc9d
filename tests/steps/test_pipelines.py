"""Steps that read each other's rows: `each`, `from`, `where` and `group_by`."""

import csv
import io
import json

import pytest
import yaml

from orchestrator.core.errors import InputError
from orchestrator.recipe.load import parse_steps
from tests.support.answers import answer_for
from tests.support.project import MODEL, items_in, planning


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
WORDS = record(words={"type": "array", "items": record(word=TEXT, long={"type": "boolean"})}, title=TEXT)
COUNT = 'def transform(item):\n    return {"count": len(item.rows)}\n'


def steps(**changes):
    all_steps = {
        "extract": {"items": {"files": "*.txt"}, "output": {"path": "words.csv", "each": "words", "schema": WORDS}},
        "label": {
            "items": {"from": "extract"},
            "output": {"path": "letters.jsonl", "schema": record(letter={"enum": ["a", "b", "c"]})},
        },
        "sum": {
            "items": {"from": "label", "group_by": "letter"},
            "output": {"path": "out.jsonl", "schema": record(all=TEXT)},
        },
    }
    return [{"name": name, "task": name, **step, **changes.get(name, {})} for name, step in all_steps.items()]


class Model:
    """Splits a file into words, gives a word's first letter, and joins a group's words."""

    def __init__(self):
        self.refuses, self.asked = set(), []

    def __call__(self, seen):
        results, problems = {}, {}
        for item in items_in(seen):
            what, result = self.result(item)
            self.asked.append(what)
            (problems if what in self.refuses else results)[item.id] = "no" if what in self.refuses else result
        return answer_for(seen, results, problems)

    def result(self, item):
        if item.path:
            words = [{"word": word, "long": len(word) > 3} for word in item.text.split()]
            return item.path, {"words": words, "title": item.path.upper()}
        if "rows" in item.attributes:
            words = " ".join(json.loads(line)["word"] for line in item.text.splitlines())
            return f"[{words}]", {"all": words}
        return item.row["word"], {"letter": item.row["word"][0]}


@pytest.fixture
def model(project, serve):
    project["one.txt"], project["two.txt"], project["void.txt"] = "ant bear ant\n", "bee cow\n", "\n"
    write(project)
    serve(played := Model())
    return played


def write(project, **changes):
    recipe = {"instructions": "Do it.", "models": {"worker": MODEL}, "steps": steps(**changes)}
    project.recipe_file.write_text(yaml.safe_dump(recipe, sort_keys=False))


def lines(project, name):
    return [json.loads(line) for line in project[name].splitlines()]


SUMMARY = [{"letter": "a", "all": "ant ant"}, {"letter": "b", "all": "bear bee"}, {"letter": "c", "all": "cow"}]


def test_records_are_extracted_labelled_and_summed_and_lead_back_to_their_files(project, model):
    assert "no words, and so have no row (1): void.txt" in project.run().text
    assert project["words.csv"].splitlines()[:3] == [
        "path,word,long,title",
        "one.txt,ant,false,ONE.TXT",
        "one.txt,bear,true,ONE.TXT",
    ]
    last = {"path": "two.txt", "word": "cow", "long": False, "title": "TWO.TXT", "letter": "c"}
    assert lines(project, "letters.jsonl")[4:] == [last]
    assert project.results() == SUMMARY
    assert project.cli("log", "--item", "sum:2").out.splitlines()[:4] == [
        "Made from label:2 (row 2 of one.txt)",
        "Made from label:4 (row 4 of two.txt)",
        "Made from extract:1 (one.txt)",
        "Made from extract:2 (two.txt)",
    ]


def test_failed_items_do_not_flow_on_and_are_counted_until_they_are_mended(project, model):
    model.refuses = {"two.txt", "bear"}
    project.run("--keep-going", code=1)
    assert [row["word"] for row in lines(project, "letters.jsonl")] == ["ant", "bear", "ant"]
    assert project.results() == [{"letter": "a", "_missing": 2, "all": "ant ant"}]
    model.refuses, model.asked = set(), []
    project.cli("resume", "--retry")
    assert project.results() == SUMMARY
    assert sorted(model.asked) == ["[bear bee]", "[cow]", "bear", "bee", "cow", "two.txt"]


def test_a_missing_item_counts_only_where_its_rows_could_be(project, model):
    counting = {"script": COUNT, "instructions": None, "output": {"path": "out.jsonl", "schema": record(count=NUMBER)}}
    write(project, sum={"items": {"from": "label", "group_by": "path"}, **counting})
    project["three.txt"], model.refuses = "cat\n", {"two.txt", "bear"}
    project.run("--keep-going", code=1)
    one, three, two = project.results()
    assert (one, three) == ({"path": "one.txt", "_missing": 1, "count": 2}, {"path": "three.txt", "count": 1})
    assert two.keys() == {"path", "_missing", "_error"}


def test_an_aggregate_of_aggregates_counts_each_missing_item_once(project, model):
    total = {"name": "all", "task": "Count.", "items": {"from": "sum", "group_by": []}, "script": COUNT}
    total |= {"instructions": None, "output": {"path": "all.jsonl", "schema": record(count=NUMBER)}}
    project.agent_recipe(steps=[*steps(), total])
    model.refuses = {"bee", "[cow]"}
    project.run("--keep-going", code=1)
    assert lines(project, "all.jsonl") == [{"_missing": 2, "count": 2}]


def test_an_undo_takes_what_was_made_from_the_item_out_at_once(project, model):
    project.run()
    model.asked.clear()
    project.cli("undo", "--item", "two.txt")
    assert [row["word"] for row in lines(project, "letters.jsonl")] == ["ant", "bear", "ant"]
    assert [(row["letter"], row.get("all"), row["_missing"]) for row in project.results()] == [
        ("a", "ant ant", 1),
        ("b", None, 1),
    ]
    assert (project.status()["state"], model.asked) == ("paused", [])
    project.cli("resume", "--retry")
    assert (project.results(), model.asked) == (SUMMARY, ["two.txt"])


def test_a_refresh_pays_only_for_what_has_changed(project, model):
    project.run("--no-cache")
    model.asked.clear()
    project["two.txt"] = "bat bee cow\n"
    project.cli("resume", "--refresh")
    assert model.asked == ["two.txt", "bat", "[bear bat bee]"]
    assert project.results() == [SUMMARY[0], {"letter": "b", "all": "bear bat bee"}, SUMMARY[2]]


def test_a_kill_at_any_point_resumes_to_the_same_output(project, model):
    for point in range(4, 200, 9):
        project.env["XDG_CACHE_HOME"] = str(project.outside / f"cache{point}")
        if not project.run("--fresh", die_at=point, code=None).killed:
            break
        project.run()
        assert project.results() == SUMMARY
        for name in ("words.csv", "letters.jsonl", "out.jsonl"):
            (project.root / name).unlink()
    assert point > 20


def test_a_dry_run_goes_through_the_pipeline_and_writes_nothing(project, model):
    before = project.tree()
    project.run("--dry-run", "--exit-code", code=1)
    assert (project.tree(), "[cow]" in model.asked) == (before, True)
    model.asked.clear()
    project.run()
    project.run("--dry-run", "--exit-code")
    assert (project.results(), model.asked) == (SUMMARY, [])


def test_hidden_columns_stay_hidden_in_later_steps(project, serve):
    project["rows.csv"] = "word,secret\nant,s3cret\n"
    first = {
        "items": {"rows": "rows.csv", "columns": "word"},
        "output": {"path": "first.csv", "schema": record(n=NUMBER)},
    }
    first |= {"script": 'def transform(item):\n    return {"n": 1}', "instructions": None}
    write(project, extract=first)
    server = serve(Model())
    project.run()
    assert lines(project, "letters.jsonl") == [{"word": "ant", "secret": "s3cret", "n": 1, "letter": "a"}]
    assert [seen.text for seen in server.requests if "s3cret" in seen.text] == []


def test_a_planner_can_fold_with_a_script(project, serve):
    project["rows.csv"] = "n,kind\n" + "".join(f"{n},k{n % 3}\n" for n in range(30))
    output = {"path": "out.jsonl", "schema": record(count=NUMBER)}
    project.recipe(
        task="Count.", items={"rows": "rows.csv", "group_by": "kind"}, output=output, models={"worker": MODEL}
    )

    def count(seen):
        return answer_for(seen, {item.id: {"count": int(item.attributes["rows"])} for item in items_in(seen)})

    server = serve(planning([{"strategy": "script", "script": COUNT, "instructions": "Count."}], count))
    project.run()
    assert project.results() == [{"kind": f"k{n}", "count": 10} for n in range(3)]
    assert "item.rows" in server.requests[0].system
    assert 'rows="10">\n{"n": "0", "kind": "k0"}' in server.requests[0].text


def run_on_rows(project, text, script, name="rows.jsonl", code=0, **items):
    project[name] = text if isinstance(text, str) else "".join(f"{json.dumps(row)}\n" for row in text)
    output = {"path": "out.jsonl", "schema": {"type": "object"}}
    project.recipe(items={"rows": name, **items}, script=f"def transform(item):\n    return {script}", output=output)
    return project.run(code=code)


CELLS = [7, 7.0, "7", "007", True, "TRUE", 1, None, "", ["x", 7], "api ", "API", []]


@pytest.mark.parametrize(
    ("wanted", "kept"), [(7, [0, 1, 2, 9]), ("007", [0, 1, 3, 9]), (True, [4, 5]), ([None, "api"], [7, 8, 10, 12])]
)
def test_where_compares_as_people_mean_it(project, wanted, kept):
    run_on_rows(project, [{"n": n, "v": cell} for n, cell in enumerate(CELLS)], '{"ok": 1}', where={"v": wanted})
    assert [row["n"] for row in project.results()] == kept


def test_a_slip_in_where_or_group_by_is_named(project):
    rows = [{"kind": "api"}, {"kind": "cli"}]
    assert "no row has 'clii' in kind" in run_on_rows(project, rows, '{"ok": 1}', where={"kind": ["api", "clii"]}).text
    assert "Did you mean 'kind'?" in run_on_rows(project, rows, "{}", code=2, group_by="kinds").text
    assert "no row of rows.jsonl matches" in run_on_rows(project, rows, "{}", code=2, where={"kind": "web"}).text


def test_another_recipe_does_not_take_failed_rows_for_data(project):
    text = "n,kind,_error\n1,a,\n2,,refused\n3,b,\n"
    run_on_rows(project, text, '{"ok": 1}', "rows.csv", code=1)
    assert ["ok" in row for row in project.results()] == [True, False, True]
    assert "refused" in project.results()[1]["_error"]
    run_on_rows(project, text, '{"count": len(item.rows)}', "rows.csv", group_by=[])
    assert project.results() == [{"_missing": 1, "count": 2}]
    run_on_rows(project, text, '{"ok": 1}', "rows.csv", columns=["n", "_error"])
    assert ["ok" in row for row in project.results()] == [True] * 3


def test_a_changed_rows_file_reopens_only_its_aggregate(project):
    run_on_rows(project, "n,kind\n1,a\n2,b\n", '{"count": len(item.rows)}', "rows.csv", group_by="kind")
    project["rows.csv"] += "3,b\n"
    assert "has changed since" in project.cli("status", code=None).text
    assert "0 new, 1 reopened, 0 retired, 1 as before" in project.cli("resume", "--refresh").text
    assert project.results() == [{"kind": "a", "count": 1}, {"kind": "b", "count": 2}]


def test_elements_that_are_no_objects_get_the_name_of_their_list(project):
    project["rows.csv"] = "id,text\n1,a b\n"
    output = {"path": "out.csv", "each": "tags", "schema": record(tags={"type": "array", "items": TEXT})}
    script = 'def transform(item):\n    return {"tags": item.row["text"].split()}'
    project.recipe(items={"rows": "rows.csv"}, output=output, script=script)
    project.run()
    assert [*csv.reader(io.StringIO(project["out.csv"]))] == [
        ["id", "text", "tags"],
        ["1", "a b", "a"],
        ["1", "a b", "b"],
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": {"items": {"from": "extrakt"}}}, "Did you mean 'extract'"),
        ({"label": {"items": {"from": "sum"}}}, "no step before this one"),
        ({"label": {"items": {"from": "label"}}}, "no step before this one"),
        ({"extract": {"output": None}}, "has no output"),
        ({"sum": {"items": {"from": "label", "group_by": "leter"}}}, "Did you mean 'letter'"),
        ({"sum": {"items": {"from": "label", "where": {"letter": "d"}}}}, "'d' is none of its values"),
        ({"sum": {"items": {"from": "label", "where": {"letter": []}}}}, "no row could match"),
        ({"sum": {"items": {"from": "label", "group_by": [], "id": "word"}}}, "with group_by an item is many"),
        ({"extract": {"items": {"files": "*", "group_by": "path"}}}, "goes with rows or from"),
        ({"extract": {"output": {"path": "a.csv", "each": "title", "schema": WORDS}}}, "is not a list"),
        ({"extract": {"output": {"path": "a.csv", "each": "word", "schema": WORDS}}}, "Did you mean 'words'"),
        ({"extract": {"output": {"path": "a.csv", "each": "words", "schema": WORDS | {"required": []}}}}, "`required`"),
    ],
)
def test_a_slip_in_any_step_is_refused_before_the_run(changes, message):
    with pytest.raises(InputError, match=message):
        parse_steps(yaml.safe_dump({"steps": steps(**changes)}), "job.yaml", {})


def edit_words(project, old, new):
    assert old in project["words.csv"]
    project["words.csv"] = project["words.csv"].replace(old, new)


def test_records_that_are_changed_added_or_deleted_in_the_file_flow_on(project, model):
    project.run()
    model.asked.clear()
    edit_words(project, "one.txt,ant,false,ONE.TXT\none.txt,bear,true,", "one.txt,boar,TRUE,")
    project["words.csv"] += "void.txt,cat,false,\n"
    assert "Took your corrections from words.csv (2)" in project.cli("resume").text
    assert [row["all"] for row in project.results()] == ["boar bee", "ant", "cow cat"]
    assert lines(project, "letters.jsonl")[0]["long"] is True
    assert project["words.csv"].splitlines()[-1] == "void.txt,cat,false,VOID.TXT"
    assert sorted(model.asked) == ["[ant]", "[boar bee]", "[cow cat]", "boar", "cat"]
    project.run()
    assert [row["all"] for row in project.results()] == ["boar bee", "ant", "cow cat"]


def test_an_item_keeps_its_records_unless_one_row_of_it_is_left(project, model):
    project.run()
    edit_words(project, "two.txt,bee,false,TWO.TXT\ntwo.txt,cow,false,TWO.TXT\n", "")
    assert "all their rows are gone" in project.cli("resume").text
    assert project.results() == SUMMARY
    project["words.csv"] += "two.txt,,,\n"
    project.cli("resume")
    assert [row["all"] for row in project.results()] == ["ant ant", "bear"]


def test_a_record_that_the_schema_refuses_is_named_and_changes_nothing(project, model):
    project.run()
    edit_words(project, "cow,false", "cow,perhaps")
    assert "two.txt: words.1.long" in project.cli("resume").text
    assert (project.results(), "perhaps" in project["words.csv"]) == (SUMMARY, True)
    # It also stays while the correction of another item is taken.
    edit_words(project, "bear", "boar")
    assert "need mending" in project.cli("resume", code=1).text
    edit_words(project, "perhaps", "true")
    project.cli("resume")
    assert [row["word"] for row in lines(project, "letters.jsonl") if row["long"]] == ["boar", "cow"]
