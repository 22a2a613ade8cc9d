"""One substitution in many files: a recipe's script against `sed -i`, by wall time with start-up included."""

import os
import sys

from benchmarks.speed import ours
from benchmarks.speed.place import fresh_place
from benchmarks.speed.table import Line, against, ratios
from benchmarks.speed.tickets import Spoiled

SCRIPT = 'def transform(item):\n    return item.text.replace("log.warn(", "log.warning(")\n'
IN_PLACE = ["-i"] if sys.platform == "linux" else ["-i", ""]
SED = ["find", "src", "-name", "*.txt", "-exec", "sed", *IN_PLACE, r"s/log\.warn(/log.warning(/g", "{}", "+"]


def text_of(number, call):
    """About 3 KB."""
    filler = "".join(f"total_{line} = price_of(order_{number}, line={line}) * quantity\n" for line in range(28))
    return f'{filler}log.{call}("order {number} is late")\n{filler}'


def write_job(folder, count, **keys):
    files = [folder / "src" / f"part{number // 100}" / f"file{number}.txt" for number in range(count)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text_of(number, "warn"))
    ours.write_recipe(folder, task="Rename log.warn.", items={"files": "src/**/*.txt"}, script=SCRIPT, **keys)
    # Otherwise the first contestant to sync would pay for writing the files out.
    os.sync()
    return files


def require_changed(files, command):
    if wrong := sum(file.read_text() != text_of(number, "warning") for number, file in enumerate(files)):
        raise Spoiled(f"{command[0]} left {wrong:,} files wrong")


def substitute(command, count):
    with fresh_place() as place:
        files = write_job(place.work, count)
        used = place.measure(command)
        require_changed(files, command)
    return used.seconds


def measure(effort):
    count = effort.size(10_000, 500)
    rounds = effort.repeat(lambda: (substitute(ours.RUN, count), substitute(SED, count)), seconds=75)
    own, sed = zip(*rounds, strict=True)
    work = f"A script over {count:,} files, against `sed -i`"
    return [Line(work, ratios(own, sed), "x", "at most", 2, against(own, sed, "s"))]
