"""What `status` says of a job's results."""

import json
import re

SCRIPT = "import json\ndef transform(item):\n    return json.loads(item.text)\n"


def record(**properties):
    return {"type": "object", "properties": properties}


def giving(results, schema, path="out.jsonl", **output):
    items = {"list": [json.dumps(result) for result in results]}
    return {"task": "Copy.", "items": items, "script": SCRIPT, "output": {"path": path, "schema": schema, **output}}


def test_labels_are_counted_beside_free_text_and_only_for_finished_items(connect):
    odd = 'é"\n</item>\x1b'
    schema = record(
        why={"type": "string"},
        tags={"type": "array", "items": {"$ref": "#/$defs/tag"}},
        **{'a."é': {"enum": [True, 1, "1", None, odd]}},
    ) | {"$defs": {"tag": {"enum": ["x", "y"]}}}
    labels = [1, True, True, "1", None, odd, "no label"]
    results = [{"why": "free", "tags": ["y", "x"][: n % 3], 'a."é': label} for n, label in enumerate(labels)]
    agent = connect()
    assert "Output" not in agent("plan", recipe=giving(results[:2], schema))
    agent("start", recipe=giving(results, schema))
    status = agent("status")
    assert "1 failed" in status and "why:" not in status
    assert '\nOutput: "out.jsonl"\n  tags: "y" 4, "x" 2\n  a."é: true 2, 1 1, "1" 1, null 1, "é\\" ' in status
    assert '\\u003c/item>\\u001b" 1\n' in status
    assert "tags:" not in agent("undo", after=0)


def test_each_step_has_its_own_counts_and_those_of_its_records(connect):
    label = {"enum": ["a", "b"]}
    schema = record(kind=label, found={"type": "array", "items": record(side=label, text={"type": "string"})})
    schema["required"] = ["found"]
    results = [{"kind": "a", "found": [{"side": "b", "text": "t"}] * times} for times in (0, 2, 3)]
    steps = [
        {"name": "extract", **giving(results, schema, "records.csv", each="found")},
        {"name": "label", **giving([{"kind": "b"}], record(kind=label))},
    ]
    assert (
        'Output (step extract): "records.csv"\n  kind: "a" 3\n  found.side: "b" 5\n'
        'Output (step label): "out.jsonl"\n  kind: "b" 1\n'
    ) in connect()("start", recipe={"steps": steps})


def test_counts_that_do_not_fit_are_summed_up(connect):
    labels, names = [f"label {n} {'x' * 30}" for n in range(60)], [f"f{n}" for n in range(25)]
    schema = record(**{name: {"$ref": "#/$defs/label"} for name in names}) | {"$defs": {"label": {"enum": labels}}}
    status = connect()("start", recipe=giving([dict.fromkeys(names, label) for label in labels], schema))
    assert len(status) < 4_000 and "Not shown: 5 more fields." in status
    line = re.search(r"  f0: (.*)", status)[1]
    assert "other labels" in line and sum(int(part.split()[-1]) for part in line.split(", ")) == 60


def test_a_run_that_writes_to_standard_output_does_not_write_into_the_protocol(project, connect, capfd):
    project.recipe(**giving([{"ok": True}, {"ok": False}], record(ok={"type": "boolean"}), "-"))
    project.run("--limit", "1", code=None)
    capfd.readouterr()
    assert "to standard output\n  ok: true 1, false 1\n" in connect()("resume")
    assert capfd.readouterr().out == "" and len(project.cli("resume").out.splitlines()) == 2
