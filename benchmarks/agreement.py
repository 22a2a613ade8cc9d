"""How many rows a planner's script leaves to the sub-agent, and how many wrong results it lands.

python -m benchmarks.agreement TRAIN.csv [--runs 3]

TRAIN.csv is BANKING77's training set. The sub-agent is simulated, and answers with its labels.
"""

import argparse
import csv
import tempfile
from pathlib import Path

from tests.support.agreement import ROWS, script, simulate
from tests.support.project import Project, asked_ids, each, planning
from tests.support.server import ModelServer

# Most of these words give an intent away. What has none of them gets the catch-all.
KEYWORDS = """def transform(item):
    text = item.row["text"].lower()
    for words, label in (
        (("passcode",), "passcode_forgotten"),
        (("apple", "google pay"), "apple_pay_or_google_pay"),
        (("cheque",), "balance_not_updated_after_cheque_or_cash_deposit"),
        (("direct debit",), "direct_debit_payment_not_recognised"),
        (("contactless",), "contactless_not_working"),
        (("mastercard",), "visa_or_mastercard"),
        (("twice", "duplicate"), "transaction_charged_twice"),
        (("expire",), "card_about_to_expire"),
        (("refund",), "request_refund"),
        (("exchange rate",), "exchange_rate"),
    ):
        if any(word in text for word in words):
            return {"label": label}
    return {"label": "card_arrival"}
"""


def measure(texts, labels, source):
    """The planner stands by its script, whatever it is shown."""
    plan = {"strategy": "script", "script": source, "instructions": "Label it.", "script_is_right": True}
    agent = each(lambda item: {"result": {"label": labels[int(item.id) - 1]}})
    schema = {"type": "object", "properties": {"label": {"enum": sorted(set(labels))}}, "required": ["label"]}
    with tempfile.TemporaryDirectory() as folder, ModelServer(planning([plan], agent)) as server:
        project = Project(Path(folder))
        project.env |= server.env | {f"XDG_{kind}_HOME": f"{folder}/{kind}" for kind in ("CACHE", "STATE", "DATA")}
        with (project.root / "rows.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("n", "text"), *enumerate(texts, 1)])
        project.rows_recipe(instructions=None, distil=False, output={"path": "out.jsonl", "schema": schema})
        project.run()
        wrong = sum(row["label"] != label for row, label in zip(project.results(), labels, strict=True))
        return f"{len(asked_ids(server)):,} asked, {wrong} wrong"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("banking77", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with options.banking77.open(newline="", encoding="utf-8") as file:
        _, *questions = csv.reader(file)
    numbers = [""] * ROWS, ["odd" if n % 2 else "even" for n in range(1, ROWS + 1)]
    jobs = {
        "right": (*numbers, script()),
        "wrong on 4%, spread out": (*numbers, script("n % 25 == 0")),
        "wrong on one stretch of 8%": (*numbers, script("1500 < n <= 1820")),
        "wrong on 8%, all under one label": (*numbers, script("n % 2 == 0 and n % 25 < 4")),
        f"keywords on {len(questions):,} questions": (*zip(*questions, strict=True), KEYWORDS),
    }
    for name, job in jobs.items():
        print(f"{name}: {'; '.join(measure(*job) for _ in range(options.runs))}", flush=True)
    for pattern in ("spread", "bunched", "in one label"):
        broken = sum(count > 40 for count in simulate(pattern))
        print(f"200 simulations, errors {pattern}: the promise failed in {broken}")


if __name__ == "__main__":
    main()
