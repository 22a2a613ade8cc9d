"""For each shipped recipe: right answers for its sample, and ways to spoil one with what the check then says."""

import re


def whole(path, text, **more):
    return {"files": [{"path": path, "text": text}], **more}


def rename_call(item):
    return whole(item.path, item.text.replace("log.warn(", "log.warning("))


def use_logging(item):
    text = item.text.replace("\nimport sys\n", "")
    text = text.replace("\n\n", "\n\nimport logging\n\nlog = logging.getLogger(__name__)\n\n", 1)
    text = re.sub(r"print\((.*), file=sys.stderr\)", r"log.error(\1)", text)
    text = re.sub(r'print\((.*), sep=","\)', r'log.info("%s,%s", \1)', text)
    return whole(item.path, text.replace("print(", "log.info("))


def add_docstrings(item):
    header = r'(?m)^( *)(?:def|class) [A-Za-z].*:\n(?! *""")'
    return whole(item.path, re.sub(header, lambda found: f'{found[0]}{found[1]}    """Say what."""\n', item.text))


PYTEST = {
    "tests/test_units.py": """import pytest

from pantry import grams


@pytest.mark.parametrize(("unit", "expected"), [("g", 2), ("kg", 2000)])
def test_metric_units(unit, expected):
    assert grams(2, unit) == expected


def test_ounces():
    assert grams(3, "oz") == pytest.approx(85.05, abs=5e-8)


def test_an_unknown_unit_is_named():
    with pytest.raises(ValueError, match="cup"):
        grams(1, "cup")
""",
    "tests/test_shelf.py": """import pytest

from pantry import Shelf


@pytest.fixture
def shelf():
    shelf = Shelf()
    shelf.add("rice", 500)
    return shelf


def test_taking_lowers_the_stock(shelf):
    assert shelf.take("rice", 200)
    assert shelf.stock == {"rice": 300}


def test_what_is_not_there_cannot_be_taken(shelf):
    assert not shelf.take("flour", 1)
    assert "flour" not in shelf.stock
""",
}
SIGNATURES = {
    "format(cents, currency)": "format(cents: number, currency: string): string",
    "total(lines)": "total(lines: Array<{ quantity: number, cents: number }>): number",
    'summary(lines, currency = "EUR")': 'summary(lines: Parameters<typeof total>[0], currency = "EUR"): string',
}


def add_types(item):
    text = re.sub(r"(?<=function ).*(?= \{)", lambda found: SIGNATURES[found[0]], item.text)
    return whole(item.path, text, rename_to=item.path.replace(".js", ".ts"))


SEND = "```sh\nbilling send --id 1042\n```"
PAGES = {
    "i18n/de/docs/invoices.md": f"# Eine Rechnung senden\n\nEine Rechnung beginnt als Entwurf, den nur Sie sehen.\n\n"
    f"{SEND}\n\nZahlt der Kunde nicht, senden Sie eine [Mahnung](reminders.md).\n",
    "i18n/fr/docs/invoices.md": f"# Envoyer une facture\n\nUne facture est d'abord un brouillon privé.\n\n"
    f"{SEND}\n\nSi le client ne paie pas, envoyez une [relance](reminders.md).\n",
    "i18n/de/docs/reminders.md": "# Mahnungen\n\nEine Mahnung folgt sieben Tage nach Fälligkeit einer Rechnung.\n\n"
    "## Die Frist ändern\n\nSetzen Sie `remind_after` auf eine Anzahl von Tagen.\n",
    "i18n/fr/docs/reminders.md": "# Relances\n\nUne relance part sept jours après l'échéance d'une facture.\n\n"
    "## Modifier le délai\n\nRéglez `remind_after` sur un nombre de jours.\n",
}
FIRST_TOPICS = ["billing", "bug", "account", "feature", "question", "bug", "billing", "question", "account", "feature"]
# The other tickets take the five topics in turn.
TOPICS = dict(enumerate(FIRST_TOPICS + ["billing", "bug", "question", "account", "feature"] * 14, 101))


def label(item):
    number = int(item.id)
    return {"result": {"evidence": item.row["body"][:20], "topic": TOPICS[number], "urgent": number in (101, 106)}}


def edits(*pairs, **more):
    return {"edits": [{"old": old, "new": new, **more} for old, new in pairs]}


WITH_UTC = ("import datetime", "import UTC, datetime")
MENDED = {
    "shop/basket.py": "def add(item, basket=None):\n    return [*(basket or []), item]\n",
    "shop/prices.py": "def cents(text):\n    return round(float(text) * 100)\n",
}
SPLIT = "def split(cents, people):\n    return [cents // people + (n < cents % people) for n in range(people)]\n"
AWARE = {
    "src/receipts.py": edits(WITH_UTC, ("fromtimestamp(timestamp)", "fromtimestamp(timestamp, UTC)")),
    "tests/test_loans.py": edits(WITH_UTC, ("2020, 1, 1", "2020, 1, 1, tzinfo=UTC")),
}


def read_release_notes(item):
    if item.path:
        changes = [{"change": text, "page": 1, "breaking": False} for text in re.findall(r"(?m)^- (.*)", item.text)]
        return {"result": {"changes": changes}}
    if "rows" in item.attributes:
        return {"result": {"summary": f"{item.attributes['rows']} changes."}}
    areas = {"function": "api", "command": "cli", "files": "storage", "manual": "other"}
    evidence = next(word for word in areas if word in item.row["change"])
    return {"result": {"evidence": evidence, "area": areas[evidence]}}


RIGHT = {
    "release-notes": read_release_notes,
    "aware-datetimes": lambda item: AWARE[item.path],
    "fix-findings": lambda item: whole(item.path, MENDED[item.path]),
    "fix-tests": lambda item: whole("src/bills.py", SPLIT),
    "api-rename": rename_call,
    "docstrings": add_docstrings,
    "js-to-ts": add_types,
    "label-tickets": label,
    "print-to-logging": use_logging,
    "translate-docs": lambda item: whole(item.attributes["target"], PAGES[item.attributes["target"]]),
    "unittest-to-pytest": lambda item: whole(item.path, PYTEST[item.path]),
}
# By an item's id: a piece of the right answer as JSON, what stands there instead, and a piece of the check's reply.
SPOILT = {
    "aware-datetimes": {},
    "fix-findings": {"1": [("basket=None):", "basket=[]):  # noqa: B006", "adds noqa")]},
    "fix-tests": {"1": [("n < cents", "n > cents", "2 failed")]},
    "api-rename": {"1": [("log.warning(", "log.warn(", "log.warn(")]},
    "docstrings": {
        "1": [("Say what.", " ", "between has no docstring")],
        "2": [("cents // 2", "cents // 3", "more than docstrings differs")],
    },
    "js-to-ts": {
        "1": [(": number }>", ": any }>", "remove ': any'")],
        "2": [("money.ts", "money.js", "rename the file"), ("cents: number", "cents", "cents has no type")],
        "3": [("): string", ")", "summary has no return type")],
    },
    "label-tickets": {"0102": [("The CSV", "My CSV", "the evidence must be")]},
    "print-to-logging": {"1": [("log.error(", "print(", 'print("the charge failed")')]},
    "release-notes": {"9": [('"command"', '"flag"', "the evidence must be")]},
    "translate-docs": {
        "1": [("Entwurf", "Skizze", "renders 'draft' as 'Entwurf'"), ("billing send", "senden", "keep this as it is")],
        "3": [("## Die", "Die", "keep the same headings")],
        "4": [("Une relance part", "A reminder goes out seven days after an invoice is due.", "not translated")],
    },
    "unittest-to-pytest": {
        "1": [("def test_what", "def check_what", "this test is gone"), ("assert not", "not", "assertions are gone")],
        "2": [
            ("assert grams(2", "self.assertTrue(grams(2) == 1); (grams(2", "still used"),
            ("85.05", "85", "1 failed"),
        ],
    },
}
