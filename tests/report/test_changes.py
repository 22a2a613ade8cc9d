"""Changes to files in a browser: from a pattern or a word to the lines, and back."""

import pytest

from tests.support.project import each, replace_old

FILLER = "".join(f"filler {n}\n" for n in range(8))
SCRIPT = """
def transform(item):
    text = item.text.replace("warn(", "warning(").replace("xrange", "range")
    return text.replace("total == 0", "total != 0") if item.path == "f111.txt" else text
"""


@pytest.fixture
def migration(project, report):
    project.fill(120, f"log.warn(a)\n{FILLER}for n in xrange({{n}})\n{FILLER}")
    project["f111.txt"] = f"log.warn(a)\n{FILLER}" * 180 + f"if total == 0:\n{FILLER}log.warn(b)\n"
    project.recipe(script=SCRIPT, batch={"size": 40})
    project.run()
    project.cli("undo", "--item", "f001.txt")
    return report()


def test_the_odd_edit_is_on_the_first_screen_and_one_click_shows_it_in_its_file(migration, page):
    for width in (360, 1200):
        page.open(migration, width=width, height=740)
        assert page.is_on_screen("#unusual .added", "if total != 0:")
        page.click("#unusual .pattern a")
        assert page.texts("#view .marked") == ["if total == 0:", "if total != 0:"]
        assert page.is_on_screen("#view .marked.added") and page.is_on_screen("#view summary", "f111.txt")
    assert page.value("scrollY") > 10_000 and len(page.texts("#view .added")) == 182
    page.click("#view .marked.added .gutter")
    assert page.address == "#items?batch=3&file=f111.txt&line=1621"
    page.reload()
    assert page.texts("#view .marked") == ["if total != 0:"] and page.is_on_screen("#view .marked")
    page.click("#view summary .plus")
    assert page.texts("#view .line") == [] and page.is_on_screen("#view summary")


def test_a_pattern_has_its_occurrences_with_next_and_previous_by_keyboard(migration, page):
    page.open(migration)
    page.tab_to("xrange")
    page.press("Enter")
    assert "1 of 118" in page.text(".stepper") and page.texts("#view .current") == [
        "for n in xrange(2)",
        "for n in range(2)",
    ]
    assert "warning" not in page.text("#view .lines")
    page.press("n", "n", "n", "p")
    assert page.texts("#view .current")[1] == "for n in range(4)"
    page.press("p", "p", "p")
    page.reload()
    assert page.texts("#view .current")[1] == "for n in range(120)" and page.is_on_screen("#view .current")
    page.tab_to("more lines of this diff")
    page.press("Enter")
    assert "log.warning(a)" in page.text("#view .lines")
    page.press("/", *"range(77", "Enter")
    assert page.texts("#view a.name") == ["f077.txt"] and len(page.texts(".chip")) == 2
    page.back(2)
    assert page.address == "" and page.value("search.value") == ""


def test_the_address_is_the_view_and_no_filter_is_hidden(migration, page):
    page.open(migration, "#batch-2")
    assert len(page.texts("#view a.name")) == 40
    page.search("f111")
    assert "Nothing matches" in page.text() and page.texts(".chip span") == ["batch 2", "“f111”"]
    page.click("#view a", "1 more without the other filters")
    assert page.texts("#view a.name") == ["f111.txt"]
    page.back(2)
    assert len(page.texts("#view a.name")) == 40 and page.value("search.value") == ""
    page.forward()
    page.reload()
    assert page.value("search.value") == "f111"
    page.call("Emulation.setEmulatedMedia", media="print")
    assert len(page.texts(".chip")) == 2
    page.call("Emulation.setEmulatedMedia", media="screen")
    page.click(".chip", "batch 2")
    assert page.texts("#view a.name") == ["f111.txt"]

    page.click("nav a", "Changes")
    page.click("#view button", "Fold all")
    page.click("#view a.name", "f060")
    page.back()
    assert page.is_on_screen("#view a.name", "f060") and page.texts("#view .line") == []
    assert page.texts(":focus") == ["f060.txt"]
    page.click(".pager a", "Next page")
    assert page.texts("#view a.name")[0] == "f101.txt"
    page.click("nav a", "Overview")
    page.search("TOTAL !=")
    assert page.texts("#view mark") == ["total !="]
    for address in (
        "#items?pattern=gone",
        "#items?batch=99&at=x&page=-1&sort=nope",
        "#items?constructor=1",
        "#items?item=0",
    ):
        page.open(migration, address)
        assert "Nothing matches" in page.text() and len(page.texts(".chip")) == 1


def test_an_example_has_each_lines_own_number_and_findings_stand_above_their_diff(project, serve, report, page):
    project["f.txt"] = f"old top\n{FILLER}old call\n"

    def answer(item):
        first = replace_old(item)["edits"][0]
        return {
            "edits": [{"old": "old top", "new": "one\ntwo\nthree"}, *replace_old(item)["edits"][1:]]
            if "top" in first["old"]
            else [first]
        }

    serve(each(answer))
    project.agent_recipe(items={"findings": "grep -Hn old *.txt"})
    project.run()
    page.open(report())
    numbers = "[...document.querySelectorAll('#unusual .line')].map(e => [e.firstChild.dataset.number, e.textContent])"
    assert ["10", "old call"] in page.value(numbers) and ["12", "new call"] in page.value(numbers)
    page.click("#summary a", "2 → 0")
    assert "2 findings line 1: old top line 10: old call" in page.text("#view .detail")


def test_the_counts_hold_over_rounds_of_findings_and_a_refresh(project, report, page):
    project["a.txt"], project["b.txt"], project["gone.txt"] = "old old\n", "old\n", "stuck old\n"
    project["stuck1.txt"], project["stuck2.txt"] = "stuck old\n", "stuck old\nold\n"
    script = "def transform(item):\n    return None if 'stuck' in item.text else item.text.replace('old', 'new', 1)\n"
    project.recipe(items={"findings": "grep -Hn old *.txt"}, script=script)
    project.run(code=1)
    (project.root / "gone.txt").unlink()
    project.cli("resume", "--refresh", "--yes", code=1)
    page.open(report())
    assert (
        page.texts("#failures summary") == ["2 items findings remain"]
        and "earlier rounds" in page.texts("#failures")[0]
    )
    page.click("#summary a", "1 retired")
    assert page.texts("#view a.name") == ["gone.txt"]
    page.click("nav a", "Changes")
    assert page.text("#view h1 small") == "4 items, 1 replaced item, changes to 2 files"
    assert page.texts("#view a.name") == ["a.txt", "a.txt", "b.txt", "stuck1.txt", "stuck2.txt"]
    page.click("nav a", "Patterns")
    assert "no change" not in page.text() and "3 times in 2 files" in page.text()
    page.click(".pattern b a", "old")
    assert page.texts("#view a.name") == ["a.txt", "a.txt", "b.txt"]
