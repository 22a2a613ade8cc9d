from tests.review.helpers import Seat
from tests.support.project import each, parity

SCRIPT = """
def transform(item):
    text = item.text.replace("log.warn(", "log.warning(").replace("xrange", "range").replace("(object)", "")
    text = text.replace("iteritems", "items").replace("unicode", "str")
    if item.path == "m137.py":
        text = text.replace("size > 0", "size < 0")
    if item.path == "m090.py":
        text = text.partition("# tail")[0]
    return text
"""
MODULE = """class Thing{n}(object):
    size = {n}

    def go(self, table):
        log.warn("step {n}")
        assert self.size > 0
        for i in xrange({n}):
            pass
        for key, value in table.iteritems():
            pass
        return unicode(key)

# tail
"""


def test_a_large_change_reads_as_a_few_patterns_with_the_odd_edit_on_the_first_screen(project):
    for n in range(1, 211):
        project[f"m{n:03}.py"] = MODULE.format(n=n) + "".join(f"x{k} = {k}\n" for k in range(15))
    project.recipe(items={"files": "*.py"}, script=SCRIPT)
    project.run()
    listed = project.cli("review", "--by-pattern").out
    assert "8 patterns in 210 files" in listed and listed.count("210 times in 210 files") == 5
    seat = Seat(project, "review", "--by-pattern")
    screen = seat.answers("Which?", "n 2")
    assert screen.count("\n") < 24 and "1. 1 file: big deletion" in screen
    assert "2. rare: 1 time in 1 file: replaces `>` with `<`" in screen and "+ assert self.size < 0" in screen
    seat.answers("Go ahead?", "y")
    seat.answers("Which?", "1")
    seat.answers("Keep this pattern?", "n m090.py")
    seat.answers("Which?", "y 4-7")
    seat.answers("1 pattern to go", "q")
    assert seat.leaves("0 items kept, 2 undone, 208 to review") == 0
    assert "xrange" in project["m137.py"] and "xrange" in project["m090.py"]
    seat = Seat(project, "review", "--by-pattern")
    assert seat.answers("Which?", "y 5").count("kept: ") == 4
    assert seat.leaves("208 items kept") == 0


def test_results_are_grouped_by_value_and_retries_come_first(project, serve):
    server = serve(lambda seen: each(parity)(seen) if len(server.requests) > 1 else {"items": []})
    project.fill_rows(5)
    project.rows_recipe(batch={"size": 2, "concurrency": 1})
    project.run()
    titles = [line for line in project.cli("review", "--by-pattern").out.splitlines() if line[2] == "."]
    assert titles == [
        " 1. 2 items: passed only on a retry",
        " 2. 2 items: label: even",
        " 3. 3 items: label: odd",
    ]
