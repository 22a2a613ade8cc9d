"""A model's address and credentials, which must never show in a message."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from orchestrator.core.keys import REDACTED, SHORTEST_KEY, redact

LONGEST_MESSAGE = 400
# A long part of an address's path that has a digit in it may be a key.
SECRET_SEGMENT = re.compile(r"(?=[^/]*\d)[^/]{12,}")


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    """Where a model is served, and the names by which a user changes that."""

    name: str
    base_url: str
    key: str
    url_variable: str
    key_variable: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def vendor(self) -> str:
        return self.name.partition("/")[0]

    def hide_key(self, text: str) -> str:
        """Any header, and any part of the address but the API's version, may be a key too."""
        address = urlsplit(self.base_url)
        in_query = [value for name, value in parse_qsl(address.query) if name != "api-version"]
        in_address = [unquote(address.password or ""), *in_query, *SECRET_SEGMENT.findall(unquote(address.path))]
        encoded = (form(part) for part in in_address for form in (quote, quote_plus, partial(quote, safe="/=")))
        in_headers = (value.removeprefix("Bearer ") for value in self.headers.values())
        for secret in (self.key, address.password or "", *in_address, *encoded, *in_headers):
            text = text.replace(secret, REDACTED) if len(secret) >= SHORTEST_KEY else text
        return redact(text)

    def quote(self, text: str) -> str:
        """Returns a server's words, fit to show and store."""
        line = " ".join("".join(c if c.isprintable() else " " for c in self.hide_key(text)[:4000]).split())
        return line if len(line) <= LONGEST_MESSAGE else line[:LONGEST_MESSAGE] + "..."
