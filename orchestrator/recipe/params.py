"""`${name}` in a recipe's text. Only declared names are touched, so shell and JavaScript text stays as it is."""

import re
from collections.abc import Mapping

NAME = re.compile(r"[^\W\d][\w-]*")
REFERENCE = re.compile(rf"(\$?)\$\{{({NAME.pattern})\}}")


def fill(text: str, params: Mapping[str, str]) -> str:
    def replace(found: re.Match[str]) -> str:
        if found[2] not in params:
            return found[0]
        return found[0][1:] if found[1] else params[found[2]]

    return REFERENCE.sub(replace, text)


def escape(text: str, params: Mapping[str, str]) -> str:
    """Returns the text that `fill` turns into this one."""
    return REFERENCE.sub(lambda found: f"${found[0]}" if found[2] in params else found[0], text)
