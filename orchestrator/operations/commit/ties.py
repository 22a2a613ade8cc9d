"""Which files must be committed together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from orchestrator.core.paths import folders_of
from orchestrator.operations.commit.changesets import Changeset, paths_in


def tied(changesets: Sequence[Changeset]) -> list[set[str]]:
    """Sorts their paths into the smallest sets that split no item and no group. All changes to a path go with it."""
    together: dict[Hashable, list[str]] = defaultdict(list)
    for changeset in changesets:
        for change in changeset.changes:
            item = change.item
            key = change.file.path if item is None else (changeset.step, item.group) if item.group else item.number
            together[key] += change.paths
    paths = paths_in(changesets)
    # A folder can take a file's name only once that file is gone.
    nested = [(folder, path) for path in paths for folder in folders_of(path) if folder in paths]
    return connected([*together.values(), *nested])


def connected(links: Iterable[Sequence[str]]) -> list[set[str]]:
    """Merges the links that share a path into one set."""
    set_of: dict[str, set[str]] = {}
    for link in links:
        sets = [set_of.setdefault(path, {path}) for path in link]
        largest = max(sets, key=len)
        for other in sets:
            if other is not largest and not other <= largest:
                largest |= other
                set_of |= dict.fromkeys(other, largest)
    return list({id(each): each for each in set_of.values()}.values())
