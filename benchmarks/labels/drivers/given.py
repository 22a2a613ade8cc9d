"""The job as each driver gets it. Drivers run in their peer's environment, and can import nothing of this project."""

import json
from pathlib import Path

import numpy as np

JOB = json.loads(Path("job.json").read_text())
TEXTS, VECTORS = JOB["texts"], np.load("vectors.npy")


class Teacher:
    """The only way to a label, so that every row that is looked at is counted."""

    def __init__(self):
        self.answers = {}

    def ask(self, rows):
        labels = [JOB["teacher"][row] for row in rows]
        self.answers.update(zip(map(int, rows), labels, strict=True))
        return labels


def run_trials(label_rows):
    """`label_rows` gets the rows in a random order, and returns the labels that the peer gave by itself, by row."""
    with open("outputs.jsonl", "w") as stream:
        for trial in JOB["trials"]:
            teacher, order = Teacher(), np.random.default_rng(trial["seed"]).permutation(len(TEXTS))
            # A label that was paid for is never replaced by a guess.
            labels = label_rows(teacher, order, trial["target"], trial["seed"], **trial["setup"]) | teacher.answers
            output = {"asked": len(teacher.answers), "labels": [labels[row] for row in range(len(TEXTS))]}
            print(json.dumps(output), file=stream)
