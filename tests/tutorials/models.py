"""The simulated model of each tutorial. It makes the mistakes that the page goes on to find."""

import re

from tests.starters.answers import TOPICS, use_logging
from tests.support.answers import as_asked
from tests.support.project import each, is_planner

SCRIPT = r"""import re

LOGGER = "\n\nimport logging\n\nlog = logging.getLogger(__name__)\n"

def transform(item):
    text = re.sub(r'\bprint\((f?"[^"]*")\)', r"log.info(\1)", item.text)
    if "print(" in text:
        raise Defer("print has more than a message")
    return text.replace("\n\n", LOGGER + "\n", 1)
"""


def migration(seen):
    if is_planner(seen):
        instructions = "Put the logger below the imports. Keep the wording of each message."
        return {"strategy": "hybrid", "script": SCRIPT, "instructions": instructions}

    def answer(item):
        if "draft" in item.attributes and "log.exception" in seen.last_user:
            return {"edits": [{"old": "log.error(", "new": "log.exception("}]}
        return use_logging(item)

    return each(answer)(seen)


# By ticket. It makes the first mistakes until the recipe defines the topics, and the others always.
GUESSES = {103: "bug", 111: "bug", 116: "account", 119: "bug", 129: "bug", 136: "bug", 144: "bug", 154: "bug"}
HARD_CASES = {130: "question", 141: "account", 148: "account", 166: "question", 170: "question"}


def labels(seen):
    if is_planner(seen):
        return {
            "strategy": "agent",
            "instructions": "Read the subject and the body, and choose the one topic that fits.",
        }
    mistakes = HARD_CASES if "even if they are wrong" in seen.text else HARD_CASES | GUESSES
    return as_asked(lambda item: {"topic": (TOPICS | mistakes)[int(item.id)]})(seen)


# For a few words of each change: its area, whether it is breaking, and what a summary says of it.
CHANGES = {
    "function grams()": ("api", True, "Catch ValueError from grams()."),
    "flag --file": ("cli", True, "Write --shelf for --file."),
    "saved as UTF-8": ("storage", False, "Files are now UTF-8."),
    "function Shelf.add()": ("api", False, "Shelf.add() takes a date of expiry."),
    "The manual": ("other", False, "The manual covers recipes."),
    "export command": ("cli", False, "The export command is new."),
    "files of the 1 series": ("storage", True, "Open old shelves in 2.0 first."),
    "function ounces()": ("api", True, "Replace ounces() with convert()."),
    "list command sorts": ("cli", True, "Expect list to sort by expiry."),
    "written in one step": ("storage", False, "Saving survives a crash."),
}


def _words_of(change):
    return next(words for words in CHANGES if words in change)


def _read_notes(item):
    if item.path:
        pages = re.split(r"\[page \d+\]", item.text)
        found = [(text, number) for number, page in enumerate(pages) for text in re.findall(r"(?m)^- (.*)", page)]
        return {"changes": [{"change": text, "page": n, "breaking": CHANGES[_words_of(text)][1]} for text, n in found]}
    if "rows" in item.attributes:
        changes = [CHANGES[_words_of(row)] for row in item.text.splitlines()]
        return {"summary": " ".join(advice for _, _, advice in sorted(changes, key=lambda change: not change[1]))}
    words = _words_of(item.row["change"])
    return {"evidence": words, "area": CHANGES[words][0]}


def documents(seen):
    if is_planner(seen):
        return {"strategy": "agent", "instructions": "Use only what the item says."}
    return as_asked(_read_notes)(seen)


MODELS = {"migration": migration, "labels": labels, "documents": documents}
