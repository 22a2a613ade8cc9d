"""Every relative link in the manual leads to a file, and to the heading that it names."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[2]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    return [token.attrGet("href") or token.attrGet("src") for token in inline if token.type in ("link_open", "image")]


@cache
def anchors(page):
    """The names that GitHub gives to the page's headings. It numbers a heading that is repeated."""
    counts = Counter()
    for opening, heading in pairwise(tokens(page)):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            counts[re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")] += 1
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def is_broken(page, link):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = (page.parent / unquote(url.path)).resolve() if url.path else page
    return not target.exists() or bool(url.fragment and unquote(url.fragment) not in anchors(target))


def test_the_links_of_the_manual_resolve():
    pages = [CHECKOUT / "README.md", CHECKOUT / "DEVELOPERS.md", *CHECKOUT.glob("docs/**/*.md")]
    broken = [
        f"{page.relative_to(CHECKOUT)}: {link}" for page in pages for link in links(page) if is_broken(page, link)
    ]
    assert not broken, "\n".join(broken)


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# `status --json`\n\n```\n# Comment\n[code](none.md)\n```\n\n"
        "[ok](#status---json) [ok](a.md) [bad](a.md#comment) ![bad](b.png)\n"
    )
    assert [link for link in links(page) if is_broken(page, link)] == ["a.md#comment", "b.png"]
