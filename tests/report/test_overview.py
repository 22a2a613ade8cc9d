"""The overview in a browser: each summary, and where it leads."""

from orchestrator.ledger.runs import writing
from tests.support.project import MODEL, REPLACE, each, is_planner, replace_old

MARKUP = "</script><!--<script><img src=x onerror=alert(1)> {{ 7*7 }} &amp; [red]"
PRICES = {MODEL: {"input": 1000, "output": 1000}}
NAMES = "#view a.name"


def test_each_summary_of_a_troubled_run_leads_to_its_items(project, serve, report, page):
    project.fill(6, "keep the old {n}\n")
    project["f005.txt"] = "old and dear\n" + "padding " * 400 + "\n"
    project["give-up.txt"], project["red1.txt"], project["red2.txt"] = "old\n", "old red\n", "old red too\n"
    project["long/" * 30 + "name.txt"] = "old " + "x" * 5000 + "\n"
    asked = set()

    def answer(item):
        if item.path == "give-up.txt":
            return {"problem": "no way"}
        if item.path == "f006.txt" and item.path not in asked:
            asked.add(item.path)
            return {"edits": [{"old": "absent", "new": "x"}]}
        return {"edits": []} if "draft" in item.attributes else replace_old(item)

    serve(each(answer))
    batch = {"size": 2, "concurrency": 1, "attempts": 2}
    project.agent_recipe(batch=batch, prices=PRICES, distil=False, check="! grep -H red {path}")
    project.run(code=1)
    project.cli("undo", "--batch", "2")
    project.cli("notes", "--add", "Rechnung")
    page.open(file := report())
    assert "finished with failures" in page.text("#summary") and "Do it." in page.text("#plan")
    assert "Rechnung" in page.text("#notes")

    for words, names in {
        "3 failed": ["give-up.txt", "red1.txt", "red2.txt"],
        "2 undone": ["f003.txt", "f004.txt"],
    }.items():
        page.click("#summary a", words)
        assert page.texts(NAMES) == names
        page.back()
    assert page.texts("#failures summary b") == ["2 items", "1 item"]
    page.click("#failures summary", "check exited")
    page.click("#failures a", "All 2")
    assert page.texts(NAMES) == ["red1.txt", "red2.txt"] and "red2.txt:new red too" in page.text()
    page.back()
    page.click("#unusual a", "retry")
    assert page.texts(NAMES) == ["f006.txt"] and "retried" in page.texts("#view .tag")

    page.click("nav a", "Overview")
    page.click("#usage a", "the dearest first")
    costs = [float(text[1:]) for text in page.texts("#view [data-column=Cost]")]
    assert costs == sorted(costs, reverse=True) and len(set(costs)) > 1
    dearest = page.texts("#view tbody th")[0]
    page.choose("tag", "undone")
    assert page.texts("#view tbody th") == ["Batch 2"]
    page.click("#view tbody a")
    assert page.texts("#view .past ins") == ["new", "new"]
    page.click("nav a", "Overview")
    assert f"The dearest is {dearest.lower()}, at ${costs[0]:.2f}" in page.text("#usage")

    for words, names in {"F003": ["f003.txt"], "and dear": ["f005.txt"], "no way": ["give-up.txt"]}.items():
        page.search(words)
        assert page.texts(NAMES) == names
    page.search("the new 3")
    page.click("#view a", "taken back or outdated (1)")
    assert page.texts(NAMES) == ["f003.txt"]

    light = page.value("getComputedStyle(document.body).backgroundColor")
    for address in ("", "#items", "#patterns", "#batches", "#batch-2"):
        page.open(file, address, width=360, theme="dark")
        assert page.value("getComputedStyle(document.body).backgroundColor") != light
        assert page.value("document.documentElement.scrollWidth") <= 360
        assert page.value("[...document.querySelectorAll('.list')].every(e => e.scrollWidth <= e.clientWidth)")
    assert page.texts(NAMES) == ["f003.txt", "f004.txt"]


def test_a_run_in_which_every_item_failed_says_what_to_mend(project, report, page):
    project.fill(3)
    project.recipe(script=REPLACE, check="echo no module named {path}; false")
    project.run(code=1)
    page.open(report())
    assert page.texts("#summary .tag") == ["failed"]
    assert "Every item failed. No file was changed." in page.text("#summary")
    assert page.is_on_screen("#failures pre", "no module named f001.txt") and "mend check" in page.text("#failures")


def test_a_dry_run_and_a_paused_one(project, report, page):
    project.fill(5)
    project.recipe(script=REPLACE, batch={"size": 2})
    project.run("--dry-run")
    page.open(report(project.ledger_file().parent.name))
    assert page.texts("#summary .tag") == ["dry run"] and "Files to change 5" in page.text("#summary")
    page.click("#unusual a", "old")
    assert len(page.texts("#view .marked.added")) == 5

    project.run("--limit", "2")
    page.open(report())
    assert page.texts("#summary .tag") == ["paused"]
    page.click("#summary a", "3 pending")
    page.reload()
    assert page.texts(NAMES) == ["f003.txt", "f004.txt", "f005.txt"]
    page.choose("state", "done")
    assert page.texts(NAMES) == ["f001.txt", "f002.txt"]


def test_a_flag_shows_both_answers_and_the_script_and_leads_to_its_item(project, serve, report, page):
    script = "def transform(item):\n    return item.text.replace('old', 'new' if int(item.id) < 250 else 'bad')\n"
    serve(lambda seen: {"strategy": "hybrid", "script": script} if is_planner(seen) else each(replace_old)(seen))
    project.fill(330)
    project.agent_recipe(strategy="auto", batch={"size": 30}, facts=["padding " * 2000], prices=PRICES)
    project.run()
    page.open(report())
    page.click("#flagged summary", "Both answers")
    ours, theirs = page.texts("#flagged .pair .plus")[1::2]
    assert ours.startswith("+bad") and theirs == ours.replace("bad", "new")
    assert "else 'bad'" in page.text("#plan")
    page.click("#flagged a", ".txt")
    assert page.texts("#view .added") == [theirs[1:]]
    # A ledger of the first format has only the flag.
    with writing(project.ledger_file().parent) as ledger:
        ledger.steps[0].step_state.contradictions = ()
    page.open(report())
    assert "has not kept the script's answer" in page.text("#flagged")


def test_markup_escapes_and_broken_unicode_show_as_text(project, serve, report, page):
    project["<b onclick=x>&a=#.txt"] = f"old {MARKUP} \x1b[31m \u202e\n"
    project["latin.txt"], project["bad.txt"] = b"old caf\xe9\n", "bad\n"
    serve(each(lambda item: {"problem": MARKUP} if item.path == "bad.txt" else replace_old(item)))
    project.agent_recipe(task=f"</title>{MARKUP}", instructions=MARKUP, batch={"attempts": 1})
    project.run(code=1)
    with writing(project.ledger_file().parent) as ledger:
        ledger.notes.add(f"{MARKUP}\x07\ud800", MARKUP, "user")
        ledger.steps[0].models = ["local//home/my models/small.gguf"]
    page.open(report())
    for section in ("summary", "failures", "plan", "notes", "unusual"):
        assert MARKUP in page.texts(f"#{section}")[0]
    assert "\\x07\\ud800" in page.text("#notes") and "local/…/small.gguf" in page.text("#plan")
    page.click("nav a", "Changes")
    assert page.texts("#view .added") == [f"new {MARKUP} \\x1b[31m \\u202e", "new café"]
    page.search("alert(1)> {{ 7*7 }} &amp; [")
    assert page.texts(NAMES) == ["<b onclick=x>&a=#.txt", "bad.txt"]
    page.click(NAMES)
    page.reload()
    assert page.texts(NAMES) == ["<b onclick=x>&a=#.txt"]
    assert page.value("document.querySelectorAll('img, [onclick]').length") == 0
