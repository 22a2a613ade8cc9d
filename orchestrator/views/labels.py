"""Label counts as lines of a bounded size."""

from collections.abc import Sequence

from orchestrator.core.markup import as_json, size_of
from orchestrator.core.wording import count
from orchestrator.ledger.label_counts import LabelCounts
from orchestrator.views.wording import shortened, visible

LONGEST_NAME, LONGEST_LABEL = 40, 80
SMALLEST_LINE = 150


def label_lines(fields: Sequence[LabelCounts], room: int) -> list[str]:
    """One line a field, in about `room` bytes. What does not fit is summed up, so that the counts still add up."""
    shown, lines = fields[: max(1, room // SMALLEST_LINE)], dict[int, str]()
    # A field with few labels leaves its room to those with many.
    for number, field in sorted(enumerate(shown), key=lambda pair: len(pair[1].counts)):
        lines[number] = _line(field, room // (len(shown) - len(lines)))
        room -= size_of(lines[number])
    left_out = [f"Not shown: {count(len(fields) - len(shown), 'more field')}."] if len(fields) > len(shown) else []
    return [*(lines[number] for number in sorted(lines)), *left_out]


def _line(field: LabelCounts, room: int) -> str:
    name = visible(shortened(f"{field.within}.{field.field}" if field.within else field.field, LONGEST_NAME))
    parts, room = list[str](), room - size_of(name)
    for label, times in field.counts:
        part = f"{visible(as_json(shortened(label, LONGEST_LABEL) if isinstance(label, str) else label))} {times:,}"
        room -= size_of(part) + 2
        if parts and room < 0:
            rest = field.counts[len(parts) :]
            parts.append(f"{count(len(rest), 'other label')} {sum(times for _, times in rest):,}")
            break
        parts.append(part)
    return f"{name}: {', '.join(parts)}"
