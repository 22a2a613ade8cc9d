"""Runs a peer's driver on a dataset, and scores what it wrote."""

import json
import operator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.labels.data import Dataset
from benchmarks.speed import offline
from benchmarks.speed.peers import Peer
from benchmarks.speed.place import fresh_place

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1")


@dataclass(frozen=True)
class BargainSetup:
    training_rows: int
    thresholds: int = 50
    """BARGAIN's M."""
    c: float = 30
    """The inverse of the proxy's regularisation."""
    rounds: int = 1
    """The first round of training rows is random. Later ones are the rows that the proxy is least sure of."""

    def __str__(self) -> str:
        chosen = "random rows" if self.rounds == 1 else f"least sure rows in {self.rounds} rounds"
        return f"{self.training_rows:,} {chosen}, C={self.c:g}, M={self.thresholds}"


@dataclass(frozen=True)
class TracerSetup:
    traces: int
    rounds: int = 1
    """The other rows are routed in so many parts, with a fit before each."""
    trees: bool = False

    def __str__(self) -> str:
        return f"{self.traces:,} random traces, refits: {self.rounds - 1}{', with trees' if self.trees else ''}"


Setup = BargainSetup | TracerSetup


@dataclass(frozen=True)
class Trial:
    target: float
    setup: Setup
    seed: int


@dataclass(frozen=True)
class Outcome:
    """Both figures are shares of all rows."""

    trial: Trial
    asked: float
    agreement: float


def run(peer: Peer, dataset: Dataset, vectors: NDArray[np.float32], trials: list[Trial]) -> list[Outcome]:
    offline.require_only_loopback()
    with fresh_place() as place:
        place.env |= peer.env | ONE_THREAD
        job = {"texts": dataset.texts, "teacher": dataset.teacher, "trials": [asdict(trial) for trial in trials]}
        (place.work / "job.json").write_text(json.dumps(job))
        np.save(place.work / "vectors.npy", vectors)
        place.measure([peer.python, str(Path(__file__).with_name("drivers") / f"with_{peer.key}.py")])
        outputs = map(json.loads, (place.work / "outputs.jsonl").read_text().splitlines())
    rows = len(dataset.texts)
    return [
        Outcome(trial, output["asked"] / rows, sum(map(operator.eq, output["labels"], dataset.teacher)) / rows)
        for trial, output in zip(trials, outputs, strict=True)
    ]
