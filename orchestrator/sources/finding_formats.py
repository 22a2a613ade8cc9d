"""Reads findings from what linters, compilers and test runners print: lines that name a place, or SARIF."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from orchestrator.core.encodings import replace_surrogates
from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Finding
from orchestrator.core.keys import redact
from orchestrator.core.markup import clip
from orchestrator.process.output import ESCAPES, plain_text

LONGEST_MESSAGE, LONGEST_PATH = 600, 4096

# What follows the path: `:12:`, `:12:5:`, tsc's `(12,5):` and its `:12:5 - ` with --pretty.
_PLACE = re.compile(r":(\d{1,9})(?::(\d{1,9}))?(?::| - | |$)|\((\d{1,9})(?:,(\d{1,9}))?\) ?:")
# ruff and rustc put the place on a line of its own, below the message.
_ARROW = re.compile(r" *--> (.+):(\d{1,9}):(\d{1,9})$")
# A line of pytest's summary.
_FAILED_TEST = re.compile(r"(FAILED|ERROR) (.+?\.\w+)(?:(?:::| - )(.*))?")
_QUOTED_SOURCE = re.compile(r"[\s\d]*\||[\s^~]*$")
_UNDERLINED_SOURCE = re.compile(r"^    .*\n +\^~*(?:\.\.\.)? *$\n?", re.MULTILINE)
_WRAPPED = re.compile(
    r":\d+: error:(?:(?!.*\[[\w-]+\]$).*\n(?!.*(?::\d+|\d\)):|[ \d]*\|)){1,12}.*\[[\w-]+\]$", re.MULTILINE
)
_NOTE = " note: "
_LOOKS_LIKE_A_PATH = re.compile(r"[^\s:\"'(\[{]*\w\.[A-Za-z]\w{0,9}")
_SARIF_START = re.compile(r"^[ \t]*\{", re.MULTILINE)
_SARIF_RUNS = re.compile(r'"runs"\s*:\s*\[')


@frozen
class Reported:
    path: str
    """The path as the tool wrote it. There may be no such file."""
    finding: Finding


def read_findings(output: bytes, is_file: Callable[[str], bool]) -> list[Reported]:
    """`is_file` is needed to tell where a path ends, since a path may hold a colon or a space."""
    text = output.decode("utf-8-sig", "surrogateescape")
    if (start := _SARIF_START.search(text)) and _SARIF_RUNS.search(text, start.end() - 1):
        found = list(_from_sarif(text, start.end() - 1))
    else:
        found = _from_lines(_unwrapped(plain_text(text)), lambda path: is_file(_on_disk(path)))
    return [Reported(_on_disk(each.path), replace(each.finding, message=_tidy(each.finding.message))) for each in found]


def _on_disk(path: str) -> str:
    """Decodes the path's bytes as this locale decodes file names."""
    return os.fsdecode(path.encode(errors="surrogateescape"))


def _tidy(message: str) -> str:
    return clip(redact(replace_surrogates(ESCAPES.sub("", message))).strip(), LONGEST_MESSAGE)


def _unwrapped(text: str) -> list[str]:
    """With `pretty`, mypy wraps a message over several lines, and quotes the source below it."""
    text = _UNDERLINED_SOURCE.sub("", text)
    return _WRAPPED.sub(lambda found: re.sub(r" *\n *", " ", found[0]), text).split("\n")


def _from_lines(lines: list[str], is_file: Callable[[str], bool]) -> list[Reported]:
    """A note or an indented line is added to the message of the finding above it."""
    found: list[Reported] = []
    above, may_go_on = "", False
    for line in lines:
        if arrow := _ARROW.match(line):
            reported: Reported | None = Reported(arrow[1], Finding(int(arrow[2]), int(arrow[3]), above))
        else:
            reported = None if line[:1].isspace() else _from_line(line, is_file)
        note_starts = (_NOTE, _NOTE.lstrip()) if arrow else _NOTE
        is_note = reported is not None and reported.finding.message.startswith(note_starts)
        if reported and not is_note:
            found.append(reported)
        elif found and may_go_on and (is_note or line[:1].isspace()) and not _QUOTED_SOURCE.match(line):
            more, last = (reported.finding.message if reported else line).strip(), found[-1]
            message = f"{last.finding.message}\n{more}"[: 2 * LONGEST_MESSAGE]
            found[-1] = replace(last, finding=replace(last.finding, message=message))
        above, may_go_on = line, not arrow and bool(reported or (may_go_on and line[:1].isspace()))
    return found


def _from_line(line: str, is_file: Callable[[str], bool]) -> Reported | None:
    if (test := _FAILED_TEST.fullmatch(line)) and is_file(test[2]):
        return Reported(test[2], Finding(0, None, f"{test[1]} {test[3] or ''}"))
    places = list(_PLACE.finditer(line[:LONGEST_PATH]))
    place = next((each for each in places if is_file(line[: each.start()])), None)
    if place is None:
        # It may be relative to another folder, which the user has to be told.
        place = next((each for each in places[:1] if _LOOKS_LIKE_A_PATH.fullmatch(line[: each.start()])), None)
    if place is None:
        return None
    number, column = place[1] or place[3], place[2] or place[4]
    return Reported(line[: place.start()], Finding(int(number), int(column) if column else None, line[place.end() :]))


def _from_sarif(text: str, start: int) -> Iterator[Reported]:
    """A compiler that is called for several files prints one log for each."""
    try:
        while start >= 0:
            log, end = json.JSONDecoder().raw_decode(text, start)
            for run in log["runs"]:
                yield from _from_run(run)
            start = text.find("{", end)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"items.findings printed SARIF that cannot be read ({error!r:.200}). Mend the command."
        ) from None


def _from_run(run: dict[str, Any]) -> Iterator[Reported]:
    for result in run["results"]:
        suppressions = [each for each in result.get("suppressions") or () if each.get("status") != "rejected"]
        is_over = result.get("kind") in ("pass", "notApplicable") or result.get("baselineState") == "absent"
        if suppressions or is_over:
            continue
        said = result.get("message") or {}
        message = " ".join(
            filter(None, [result.get("ruleId"), said.get("text") or said.get("markdown") or said.get("id")])
        )
        place: dict[str, Any] = next(
            (each["physicalLocation"] for each in result.get("locations") or () if "physicalLocation" in each), {}
        )
        region = place.get("region") or {}
        finding = Finding(int(region.get("startLine") or 0), int(region.get("startColumn") or 0) or None, message)
        yield Reported(_sarif_path(place.get("artifactLocation") or {}, run), finding)


def _sarif_path(location: dict[str, Any], run: dict[str, Any]) -> str:
    if "uri" not in location and "index" in location:
        location = run["artifacts"][location["index"]]["location"]
    uri, bases = location.get("uri", ""), dict(run.get("originalUriBaseIds") or {})
    while location := bases.pop(location.get("uriBaseId"), {}):
        uri = urljoin(location.get("uri", ""), uri)
    return unquote(urlsplit(uri).path if uri.startswith("file:") else uri, errors="surrogateescape")
