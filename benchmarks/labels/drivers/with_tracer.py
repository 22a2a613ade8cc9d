"""TRACER fits a router on the teacher's traces, and defers to the teacher the rows that it will not take."""

import json
import tempfile
from pathlib import Path

import joblib
import numpy as np
from given import TEXTS, VECTORS, run_trials
from tracer.api import fit, load_router
from tracer.config import FitConfig
from tracer.fit import pipeline

# Its command line leaves these out unless it is given --trees.
TREES = ("dt", "rf", "et")
# Its authors warn that this one can take a thousand times as long where there are many labels.
BOOSTING = ("gbt",)
HALVINGS = 5

# A fit repeats one seeded search for a model, for each method and target. Caching it changes only the time taken.
pipeline.search_best_surrogate = joblib.Memory("searches", verbose=0).cache(
    pipeline.search_best_surrogate, ignore=["on_candidate"]
)


def route(teacher, rows, target, trees):
    """Fits a router on every answer so far, and returns the labels of the rows that it takes."""
    config = FitConfig(
        target_teacher_agreement=target,
        frontier_targets=(target,),
        skip_candidates=BOOSTING if trees else BOOSTING + TREES,
        verbose=False,
    )
    with tempfile.TemporaryDirectory() as folder:
        traces = Path(folder, "traces.jsonl")
        lines = [json.dumps({"input": TEXTS[row], "teacher": label}) for row, label in teacher.answers.items()]
        traces.write_text("\n".join(lines))
        fitted = fit(traces, folder, embeddings=VECTORS[list(teacher.answers)], config=config)
        if fitted.manifest.selected_method is None:
            return {}
        labels = load_router(folder).predict_batch(VECTORS[rows])["labels"]
    return {int(row): label for row, label in zip(rows, labels, strict=True) if label is not None}


def route_within(mistakes, teacher, rows, trees):
    """The lowest target that is found to allow no more than so many mistakes, and the labels given at it.

    TRACER's target is about the rows that it takes. Those that it defers come out right, so the fewer it takes, the
    lower its target may be. The search looks at no new label.
    """
    high = 1 - mistakes / len(rows)
    low, taken = max(0.5, 1 - 3 * (1 - high)), None
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        labels = route(teacher, rows, middle, trees)
        if (1 - middle) * len(labels) <= mistakes:
            high, taken = middle, labels
        else:
            low = middle
    return high, route(teacher, rows, high, trees) if taken is None else taken


def label_rows(teacher, order, target, _seed, *, traces, rounds, trees):
    teacher.ask(order[:traces])
    rest, labels, mistakes = order[traces:], {}, (1 - target) * len(order)
    # Each round refits with the deferred rows added. `tracer.update` does the same, but cannot change the target.
    for part in np.array_split(rest, rounds):
        promised, taken = route_within(mistakes, teacher, rest, trees)
        taken = {row: taken[row] for row in map(int, part) if row in taken}
        teacher.ask([row for row in part if row not in taken])
        labels |= taken
        mistakes -= (1 - promised) * len(taken)
        rest = rest[len(part) :]
    return labels


run_trials(label_rows)
