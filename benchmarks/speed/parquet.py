"""A script's job from Parquet to Parquet, against one a tenth its size. The input is one row group, with ids."""

import hashlib

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.speed import ours
from benchmarks.speed.place import fresh_place
from benchmarks.speed.table import Line, against, ratios
from benchmarks.speed.tickets import Spoiled

ROWS, OUTPUT = "rows.parquet", "labels.parquet"
SCRIPT = 'def transform(item):\n    return {"label": "odd" if item.row["ticket"] % 2 else "even"}\n'
SCHEMA = {"type": "object", "properties": {"label": {"enum": ["even", "odd"]}}, "required": ["label"]}


def tickets(count):
    """The text is random, so that the file is too large to be held unnoticed."""
    numbers = range(count)
    columns = {
        "ticket": pa.array(numbers, pa.int32()),
        "opened": pa.array((1_767_225_600 * 10**9 + n * 1_000_000_007 for n in numbers), pa.timestamp("ns", "UTC")),
        "text": [hashlib.sha512(str(n).encode()).hexdigest() for n in numbers],
    }
    return pa.table(columns)


def run_job(count):
    with fresh_place() as place:
        pq.write_table(rows := tickets(count), place.work / ROWS, row_group_size=count)
        items, output = {"rows": ROWS, "id": "ticket"}, {"path": OUTPUT, "schema": SCHEMA}
        ours.write_recipe(place.work, task="Label each ticket.", items=items, output=output, script=SCRIPT)
        used = place.measure(ours.RUN)
        labels = pa.array(["even", "odd"] * (count // 2))
        if not pq.read_table(place.work / OUTPUT).equals(rows.append_column("label", labels)):
            raise Spoiled(f"{OUTPUT} does not have the input's rows and types, each with its label")
    return used


def measure(effort):
    few, many = effort.size(100_000, 10_000), effort.size(1_000_000, 30_000)
    small, large = zip(*effort.repeat(lambda: (run_job(few), run_job(many)), seconds=130), strict=True)

    def compared(work, field, unit, target):
        tops, bottoms = ([getattr(used, field) for used in runs] for runs in (large, small))
        work = f"{many:,} Parquet rows against {few:,}: {work}"
        return Line(work, ratios(tops, bottoms), "x", "at most", target, against(tops, bottoms, unit))

    return [
        compared("peak memory", "peak_mb", "MB", 1.2),
        compared("CPU", "cpu", "s", 1.1 * many / few),
        Line(f"{many:,} Parquet rows in and out", [used.seconds for used in large], " s"),
    ]
