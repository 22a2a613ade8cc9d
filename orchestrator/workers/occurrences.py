"""The patterns in a proposal: what it changes, and what it leaves."""

import json

from orchestrator.core.item import Item
from orchestrator.core.proposal import Proposal
from orchestrator.core.text import text_of
from orchestrator.diff.patch import patch_text
from orchestrator.diff.patterns import LONGEST_LABEL, SNIPPET, Occurrence, matches_in, occurrences_in
from orchestrator.recipe.schema import Recipe

UNCHANGED = "no change"
LEFT = "left as it was"


def occurrences_of(proposal: Proposal, recipe: Recipe) -> list[Occurrence]:
    given = proposal.input
    shown_text = (json.dumps(given.row, ensure_ascii=False) if given.text is None else given.text)[:SNIPPET]
    if proposal.result is not None:
        result = json.dumps(proposal.result, ensure_ascii=False, sort_keys=True)
        return [Occurrence(("a result", result[:LONGEST_LABEL]), shown_text, result[:SNIPPET])]
    occurrences = list(occurrences_in(proposal.changes))
    if (pattern := recipe.items.pattern) and given.text and not given.item.target:
        own = [c for c in proposal.changes if c.after and given.item.path in (c.path, c.renamed_from)]
        text = text_of(own[0].after) if own else given.text
        if left := list(matches_in(text, pattern, LEFT)):
            as_given = {occurrence.before for occurrence in matches_in(given.text, pattern, LEFT)}
            occurrences += [occurrence for occurrence in left if occurrence.before in as_given]
    return occurrences or [Occurrence((UNCHANGED,), shown_text, shown_text)]


def candidate_text(proposal: Proposal) -> str:
    """A proposal as a model or a person would want to read it."""
    if proposal.result is not None:
        return json.dumps(proposal.result, ensure_ascii=False)
    return patch_text(proposal.changes).replace("\r\n", "\n") or UNCHANGED


def item_label(item: Item) -> str:
    """Stands among a plan's disputed patterns for one item alone."""
    return f"item {item.name}"
