"""The rows of BANKING77, with two teachers.

train.csv and test.csv were labelled by Casanueva et al. 2020 (PolyAI-LDN/task-specific-datasets, CC BY 4.0).
recorded.csv has a real model's answers to some of those rows. It is from stoyian/OCaTS (MIT), with the label numbers
turned into names.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Dataset:
    name: str
    texts: list[str]
    teacher: list[str]
    """The answer that the teacher gives for each row."""
    gold: list[str]


def load(folder: Path | str) -> dict[str, Dataset]:
    """The rows keep the order of the files."""
    folder = Path(folder)
    datasets = [
        _read("gold", [folder / "train.csv", folder / "test.csv"], teacher="category"),
        _read("recorded", [folder / "recorded.csv"], teacher="gpt_label"),
    ]
    return {dataset.name: dataset for dataset in datasets}


def _read(name: str, paths: list[Path], teacher: str) -> Dataset:
    rows = []
    for path in paths:
        with path.open(encoding="utf-8", newline="") as stream:
            rows += csv.DictReader(stream)
    return Dataset(
        name,
        texts=[row["text"] for row in rows],
        teacher=[row[teacher] for row in rows],
        gold=[row["category"] for row in rows],
    )


def vectors(texts: list[str]) -> NDArray[np.float32]:
    # Imported here, so that a run from cached vectors needs no encoder.
    from orchestrator.recipe.schema import DEFAULT_ENCODER
    from orchestrator.workers.student.encoder import Encoder

    return Encoder.load(DEFAULT_ENCODER).encode(texts).astype(np.float32)


def cached_vectors(dataset: Dataset, folder: Path | None) -> NDArray[np.float32]:
    """Reads NAME.npy in the folder if it is there, and writes it otherwise."""
    if folder is None:
        return vectors(dataset.texts)
    path = folder / f"{dataset.name}.npy"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, vectors(dataset.texts))
    found = np.load(path)
    if len(found) != len(dataset.texts):
        raise ValueError(f"{path} has {len(found)} vectors for {len(dataset.texts)} rows; delete it")
    return found
