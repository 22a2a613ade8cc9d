"""The patterns in a proposal: what it changes, and what it leaves."""

import json
from collections.abc import Set

from orchestrator.core.input import Input
from orchestrator.core.item import Item
from orchestrator.core.proposal import Proposal
from orchestrator.core.text import text_of
from orchestrator.diff.answers import A_RESULT, Answers
from orchestrator.diff.occurrences import NOT_IN_TEXT, UNCHANGED, matches_in, occurrences_in
from orchestrator.diff.patch import patch_text
from orchestrator.diff.patterns import SNIPPET, Occurrence
from orchestrator.diff.shapes import LONGEST_LABEL, is_shape, shapes_in
from orchestrator.recipe.labels import all_fields_with_labels
from orchestrator.recipe.schema import Recipe

LEFT = "left as it was"


def occurrences_of(proposal: Proposal, recipe: Recipe, in_changes: list[Occurrence] | None = None) -> list[Occurrence]:
    """`in_changes` are those in its changed files, if they have been found already.

    A result is taken as a whole here, since that is how samples count it and how a plan disputes it.
    """
    if proposal.result is not None:
        result = json.dumps(proposal.result, ensure_ascii=False, sort_keys=True)
        return [Occurrence((A_RESULT, result[:LONGEST_LABEL]), _snippet(proposal.input), result[:SNIPPET])]
    in_changes = list(occurrences_in(proposal.changes)) if in_changes is None else in_changes
    if occurrences := in_changes + _left_in(proposal, recipe):
        return occurrences
    shown = _snippet(proposal.input)
    return [Occurrence((NOT_IN_TEXT if proposal.changes else UNCHANGED,), shown, shown)]


def _snippet(given: Input) -> str:
    return (json.dumps(given.row, ensure_ascii=False) if given.text is None else given.text)[:SNIPPET]


def _left_in(proposal: Proposal, recipe: Recipe) -> list[Occurrence]:
    given = proposal.input
    if not (pattern := recipe.items.pattern) or not given.text or given.item.target:
        return []
    own = [c for c in proposal.changes if c.after and given.item.path in (c.path, c.renamed_from)]
    if not (left := list(matches_in(text_of(own[0].after) if own else given.text, pattern, LEFT))):
        return []
    as_given = {occurrence.before for occurrence in matches_in(given.text, pattern, LEFT)}
    return [occurrence for occurrence in left if occurrence.before in as_given]


def is_disputed(proposal: Proposal, recipe: Recipe, disputed: Set[str]) -> bool:
    """The labels may also be spelt as in the first release, for which only a change of text was a change."""
    labels = {label for occurrence in occurrences_of(proposal, recipe) for label in occurrence.possible_patterns}
    if proposal.changes and (UNCHANGED in disputed or any(map(is_shape, disputed))):
        labels |= {label for shape in shapes_in(proposal.changes) for label in shape.labels} or {UNCHANGED}
    return item_label(proposal.item) in disputed or not labels.isdisjoint(disputed)


def answers_for(recipe: Recipe) -> Answers:
    return Answers(all_fields_with_labels(recipe), recipe.output.each if recipe.output else None)


def candidate_text(proposal: Proposal) -> str:
    """A proposal as a model or a person would want to read it."""
    if proposal.result is not None:
        return json.dumps(proposal.result, ensure_ascii=False)
    return patch_text(proposal.changes).replace("\r\n", "\n") or UNCHANGED


def item_label(item: Item) -> str:
    """Stands among a plan's disputed patterns for one item alone."""
    return f"item {item.name}"
