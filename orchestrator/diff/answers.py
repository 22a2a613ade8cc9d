"""Groups results by the values of their fields, so that each label is a pattern."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.diff.labels import field_text
from orchestrator.diff.patterns import SNIPPET, Occurrence, Pattern, mark_rare

A_RESULT, FREE_TEXT = "a result", "a result in free text"
# A field that the schema leaves open may have few values. It may have many only if each is given several times.
FEW_VALUES, MOST_VALUES, TIMES_EACH = 30, 1000, 3
LEAST_SHARE_REPEATED = 0.6


@dataclass
class AnswerPattern(Pattern):
    field: str = ""
    value: Any = None
    """One of its values, if the field holds a list."""


@dataclass(slots=True)
class _Group:
    """Results that are alike, with the first of them."""

    name: str
    given: Mapping[str, Any]
    result: Mapping[str, Any]
    value: Any = None
    items: list[int] = field(default_factory=list)


class Answers:
    """Collects results. To save memory it keeps one result for each value, and only the numbers of the other items."""

    def __init__(self, label_fields: Collection[str], each: str | None) -> None:
        """`label_fields` have few values by their schema. The elements of the list `each` have fields of their own."""
        self._label_fields, self._each = label_fields, each
        self._by_value: dict[str, dict[tuple[type, Any], _Group]] = {}
        self._by_fields: dict[frozenset[str], _Group] = {}
        self._free_text = set[str]()

    def add(self, item: int, name: str, given: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        values = list(self._values(result))
        for key, value in values:
            if key in self._free_text:
                continue
            groups = self._by_value.setdefault(key, {})
            # With its type, since Python takes true for 1.
            same = type(value), json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else value
            if (group := groups.get(same)) is None:
                group = groups[same] = _Group(name, given, result, value)
            group.items.append(item)
            if len(groups) > MOST_VALUES and key not in self._label_fields:
                self._free_text.add(key)
                del self._by_value[key]
        if (keys := frozenset(key for key, _ in values)) not in self._by_fields:
            self._by_fields[keys] = _Group(name, given, result)
        self._by_fields[keys].items.append(item)

    def _values(self, result: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in result.items():
            for element in value if isinstance(value, list) and value else [value]:
                if key == self._each and isinstance(element, dict):
                    for inner, held in element.items():
                        yield from ((inner, each) for each in (held if isinstance(held, list) and held else [held]))
                else:
                    yield key, element

    def unusual_first(self) -> list[Pattern]:
        """Every result is in at least one pattern. After the rare values, each field's stand together."""
        found, listed = list[Pattern](), set[str]()
        for key, groups in self._by_value.items():
            if key in self._label_fields or _repeats([len(group.items) for group in groups.values()]):
                listed.add(key)
                answers = [_answer(key, group) for group in groups.values()]
                mark_rare(answers)
                found += sorted(answers, key=lambda answer: (answer.times, answer.label))
        if rest := [group for keys, group in self._by_fields.items() if listed.isdisjoint(keys)]:
            items = {item for group in rest for item in group.items}
            example = result_example(rest[0].given, rest[0].result)
            found.append(Pattern(FREE_TEXT, example, rest[0].name, len(items), items, rest[0].items[0]))
        return sorted(found, key=lambda pattern: (not pattern.is_rare, pattern.times * pattern.is_rare))


def result_example(given: Mapping[str, Any], result: Mapping[str, Any]) -> Occurrence:
    before, after = (", ".join(field_text(*pair) for pair in side.items()) for side in (given, result))
    return Occurrence((A_RESULT,), before[:SNIPPET], after[:SNIPPET])


def _repeats(times: list[int]) -> bool:
    is_short_list = len(times) <= FEW_VALUES or len(times) * TIMES_EACH <= sum(times)
    return is_short_list and sum(each for each in times if each > 1) >= LEAST_SHARE_REPEATED * sum(times)


def _answer(key: str, group: _Group) -> AnswerPattern:
    is_blank = isinstance(group.value, str) and not group.value.strip()
    label = field_text(key, json.dumps(group.value) if is_blank else group.value)[:SNIPPET]
    counted = len(group.items), set(group.items), group.items[0]
    return AnswerPattern(
        label, result_example(group.given, group.result), group.name, *counted, field=key, value=group.value
    )
