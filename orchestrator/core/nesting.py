"""Bounds the depth of JSON from outside. Newer Pythons parse more levels than code can then walk."""

DEEPEST = 420


def refuse_deep_nesting(value: object, characters: int) -> None:
    """Raises `RecursionError`, as an older parser does. `characters` is the length of the value's text."""
    if characters < 2 * DEEPEST:
        return
    level = [value]
    for _ in range(DEEPEST):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [inner for holder in holders for inner in holder]):
            return
    raise RecursionError
