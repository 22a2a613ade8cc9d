"""The shapes in a proposal: what it changes, and what it leaves."""

import json
import re

from orchestrator.core.item import Item
from orchestrator.core.proposal import Proposal
from orchestrator.core.text import text_of
from orchestrator.diff.patch import patch_text
from orchestrator.diff.patterns import LONGEST_LABEL, SNIPPET, Occurrence, matches_in, occurrences_in
from orchestrator.recipe.schema import Recipe

UNCHANGED = "no change"
LEFT = "left as it was"


def occurrences_of(proposal: Proposal, recipe: Recipe) -> list[Occurrence]:
    source = proposal.source
    given = (json.dumps(source.row, ensure_ascii=False) if source.text is None else source.text)[:SNIPPET]
    if proposal.result is not None:
        result = json.dumps(proposal.result, ensure_ascii=False, sort_keys=True)
        return [Occurrence(("a result", result[:LONGEST_LABEL]), given, result[:SNIPPET])]
    spots = list(occurrences_in(proposal.changes))
    if recipe.items.matching and source.text and not source.item.target:
        own = [c for c in proposal.changes if c.after and source.item.path in (c.path, c.renamed_from)]
        text = text_of(own[0].after) if own else source.text
        pattern = re.compile(recipe.items.matching, re.MULTILINE)
        if left := list(matches_in(text, pattern, LEFT)):
            as_given = {spot.before for spot in matches_in(source.text, pattern, LEFT)}
            spots += [spot for spot in left if spot.before in as_given]
    return spots or [Occurrence((UNCHANGED,), given, given)]


def candidate_text(proposal: Proposal) -> str:
    """A proposal as a model or a person would want to read it."""
    if proposal.result is not None:
        return json.dumps(proposal.result, ensure_ascii=False)
    return patch_text(proposal.changes).replace("\r\n", "\n") or UNCHANGED


def item_label(item: Item) -> str:
    """Stands among a plan's disputed shapes for one item alone."""
    return f"item {item.name}"
