"""Draws the preview of a plan on a terminal."""

from collections.abc import Iterable, Iterator
from itertools import islice

from rich.text import Text

from orchestrator.cli.changes import change_lines
from orchestrator.cli.text import indented, styled
from orchestrator.diff.patterns import Pattern
from orchestrator.views.preview import SAMPLE_LINES, Paragraph, PreviewPart, pattern_text

STYLES = {"heading": "bold", "warning": "yellow", "script": "cyan", "aside": "dim"}
INDENTS = {"heading": 0, "aside": 0, "count": 2}


def preview_lines(parts: Iterable[PreviewPart]) -> Iterator[Text]:
    for part in parts:
        if isinstance(part, Paragraph):
            yield styled(indented(part.text, INDENTS.get(part.kind, 4)), STYLES.get(part.kind, ""))
        elif isinstance(part, Pattern):
            yield from _pattern_lines(part)
        else:
            lines = islice(change_lines(part.item, part.changes, part.result), SAMPLE_LINES)
            yield from (Text("    ").append(line) for line in lines)


def _pattern_lines(pattern: Pattern) -> Iterator[Text]:
    example = pattern.example
    where = f"{pattern.name}:{example.line}" if example.line else pattern.name
    yield styled(f"  {pattern_text(pattern)}").append(styled(f"  ({where})", "dim"))
    if example.before != example.after:
        sides = [("-", example.before, "red"), ("+", example.after, "green")]
    else:
        sides = [(" ", example.before, "dim")] if example.line else []
    for mark, text, style in sides:
        yield from (styled(f"    {mark}{line[:160]}", style) for line in text.splitlines()[:3])
