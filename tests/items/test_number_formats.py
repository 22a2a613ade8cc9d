import openpyxl

from tests.support.project import LABELS

CASES = [
    (5, r"0\%", "5%"),
    (5, '0.0" %"', "5.0%"),
    (-5, r"0\%;[Red]\-0\%", "-5%"),
    (0.05, "0%", "5%"),
    (0.05, r"0.0\ %", "5.0%"),
    (0.05, "%0", "5%"),
    (0.055, "[Blue]#,##0.00%_)", "5.50%"),
    (0.05, '0% "a; b"', "5%"),
    (5, "0;0%", "5"),
    (-0.05, "0;(0%)", "-5%"),
    (0, '0%;-0%;"-"', "0"),
    (5, "0_%", "5"),
    (5, "0*%", "5"),
    (5, '0" at 20%"', "5"),
    (5, "[>1]0;0%", "5"),
    (5, "0%%", "5"),
    (5, r"0%\%", "5"),
    (5000, "0,%", "5000"),
    (5000, r"0,\%", "5000"),
    (1234567, '0.0,,"M"', "1234567"),
    (1234.5, "#,##0.00", "1234.50"),
    (1234.5, "#,##0.00 [$€-407]", "1234.5"),
    (12, r"0\.0\%", "12"),
    (0.5, "# ?/?", "0.5"),
    (5, "0.00E+00", "5"),
    (1234.5, "0.0 km", "1234.5"),
    (9876543, "#,##0 USD", "9876543"),
    (0.5, "hh:mm:ss.000", "12:00:00"),
    (7, "000", "007"),
    (7, "General", "7"),
    (7, ";;;", "7"),
    (1.239, "0.0", "1.239"),
]


def test_a_format_never_changes_the_amount(project):
    book = openpyxl.Workbook()
    book.active.append(["format", "amount"])
    for line, (value, number_format, _) in enumerate(CASES, 2):
        book.active.append([number_format, value])
        book.active.cell(line, 2).number_format = number_format
    book.save(project.root / "rows.xlsx")
    script = 'def transform(item):\n    return {"label": "odd"}\n'
    project.recipe(items={"rows": "rows.xlsx"}, output={"path": "out.jsonl", "schema": LABELS}, script=script)
    project.run()
    assert [(row["format"], row["amount"]) for row in project.results()] == [case[1:] for case in CASES]
