"""Tickets whose words mostly give their label away, and a real ONNX encoder that is small enough for tests."""

import csv
import json
import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.support.answers import as_asked

TOPICS = ["billing", "login", "shipping", "fraud"]
COMMON = [f"word{n}" for n in range(30)]
WORDS = {topic: [topic, *(f"{topic}{n}" for n in range(5))] for topic in TOPICS}
SCHEMA = {"type": "object", "properties": {"label": {"enum": TOPICS}}, "required": ["label"]}


def encoder_files():
    """Each word has a random vector, and a topic's words lie near one another."""
    numbers, words = np.random.default_rng(0), ["?", *COMMON, *(word for own in WORDS.values() for word in own)]
    table = numbers.normal(size=(len(words), 32)).astype(np.float32)
    for own in WORDS.values():
        table[[words.index(word) for word in own]] += numbers.normal(size=32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["rows", "tokens"])],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["rows", "tokens", 32])],
        [numpy_helper.from_array(table, "table")],
    )
    model = helper.make_model(graph, opset_imports=[onnx.OperatorSetIdProto(version=17)], ir_version=9)
    vocabulary = {"type": "WordLevel", "vocab": {word: n for n, word in enumerate(words)}, "unk_token": "?"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": vocabulary}
    return {"onnx/model.onnx": model.SerializeToString(), "tokenizer.json": json.dumps(tokenizer).encode()}


class Tickets:
    def __init__(self, project):
        self._project, self._random = project, random.Random(0)
        self.labels = {}
        """What the sub-agent says, by text."""
        self.respond = as_asked(lambda item: {"label": self.labels[item.row["text"]]})
        for name, content in encoder_files().items():
            project[f"encoder/{name}"] = content

    def add(self, count, weights=(1, 1, 1, 1), mixed=0.1):
        """A `mixed` ticket has the words of two topics, and its label is a toss-up."""
        draw, wanted = self._random, len(self.labels) + count
        while len(self.labels) < wanted:
            [label] = draw.choices(TOPICS, weights)
            other = draw.choices(TOPICS, weights)[0] if draw.random() < mixed else label
            words = [*draw.sample(WORDS[label], 2), *draw.sample(WORDS[other], 2), *draw.sample(COMMON, 4)]
            self.labels[" ".join(draw.sample(words, len(words)))] = label
        with (self._project.root / "rows.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([text] for text in ("text", *self.labels))

    def recipe(self, **keys):
        output = {"path": "out.jsonl", "schema": SCHEMA, "provenance": True}
        usual = {"task": "Give the topic.", "output": output, "agreement": 0.95, "batch": {"size": 100}}
        self._project.rows_recipe(**{**usual, "student": {"encoder": "encoder"}, **keys})

    def differing(self):
        rows = self._project.results()
        assert [row["text"] for row in rows] == list(self.labels)
        return [row for row in rows if row["label"] != self.labels[row["text"]]]
