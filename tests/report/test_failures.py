"""Advice is chosen by a reason's words, so these reasons come from real failures."""

from orchestrator.ledger.ledger import Ledger
from orchestrator.views.failures import ADVICE, OTHERWISE, by_reason
from tests.support.project import each, items_in
from tests.support.server_records import Refusal

SCRIPT = """
def transform(item):
    kind = item.path[:-4]
    if kind == "raises":
        raise KeyError(item.text)
    if kind == "defers":
        raise Defer(f"line {item.id} is too hard")
    return {"syntax": item.text + "(", "empties": "", "returns": 5}.get(kind, item.text + "new = 1\\n")
"""


def test_each_kind_of_failure_is_one_group_with_its_own_advice(project, serve):
    used = set()

    def expect(words_by_reason):
        """Two items have each reason, and its advice has these words."""
        project.run(code=1)
        with Ledger(project.ledger_file().parent) as ledger:
            groups = by_reason(ledger.items.failures())
        assert {group.reason: len(group.failures) for group in groups} == dict.fromkeys(words_by_reason, 2)
        assert [group.reason for group in groups if words_by_reason[group.reason] not in group.advice] == []
        used.update(group.advice for group in groups)
        return groups

    for n in (1, 2):
        for kind in ("raises", "defers", "syntax", "empties", "returns", "check", "verify"):
            project[f"{kind}{n}.py"] = "old = 1\n" * n
        project[f"binary{n}.py"] = b"\0"
        project[f"dir{n}/a.txt"], project[f"dir{n}/b.txt"] = "old\n", "fine\n"
    commands = {"check": "case {path} in check*) exit 1;; esac", "verify": "! grep new verify*"}
    project.recipe(items={"files": "*.py"}, script=SCRIPT, **commands)
    groups = expect(
        {
            "KeyError: …": "Mend the script",
            "the script deferred it: line … is too hard": "no worker after",
            "… parsed before the change, and is now not valid …": "broken the file",
            'the script emptied the file; if that is meant, it must return Change(text="")': "Mend the script",
            "transform returned int. It must return the new text (str), a result (dict), a Change, or None for no "
            "change.": "Mend the script",
            "check exited with 1": "`check`",
            "verify exited with 1": "`verify`",
            "it is a binary file; leave it out with items.exclude": OTHERWISE,
        }
    )
    assert any("syntax1.py parsed before" in group.example for group in groups)

    command = "case {path} in */b.txt) echo {path} $$; exit 3;; esac; echo x > {path}"
    project.recipe(items={"files": "*/*.txt", "together": "folder"}, command=command)
    groups = expect({"command exited with 3: … …": "`command`", "it goes together with …, which has failed": "names"})
    assert groups[0].reason.startswith("command")

    project.recipe(items={"findings": "grep -Hn old check*"}, script="def transform(item):\n    return None\n")
    expect({"findings remain": "earlier rounds"})

    def respond(seen):
        [item] = items_in(seen)
        if item.path is None:
            return each(lambda item: {"result": {"label": f"x{item.id}"}})(seen)
        answer = {"problem": item.path} if "defers" in item.path else {"edits": [{"old": item.path, "new": ""}]}
        return Refusal(item.path) if "raises" in item.path else each(lambda _: answer)(seen)

    serve(respond)
    batch = {"size": 1, "attempts": 1}
    project.agent_recipe(items={"files": ["defers*", "raises*", "syntax*"]}, batch=batch)
    expect(
        {
            "the model could not do it: …": "gave up",
            "the model refused it. …": "Reword",
            '"old" must match exactly once, but … is not in the item': "did not fit",
        }
    )
    project.fill_rows(2)
    project.rows_recipe(batch=batch)
    expect({"the result does not fit the schema at $.label: … is not one of ['even', 'odd']": "widen"})
    assert used == {*ADVICE.values(), OTHERWISE}
