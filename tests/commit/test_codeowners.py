"""GitHub's rules for CODEOWNERS."""

import pytest

from orchestrator.git.codeowners import CodeOwners


@pytest.mark.parametrize(
    ("pattern", "owned", "others"),
    [
        ("*", ["a", ".x/y/z"], []),
        ("*.js", ["a.js", "x/.js", "a.js/b"], ["a.jsx", "a.JS"]),
        ("docs/*", ["docs/a"], ["docs/a/b", "x/docs/a", "docs"]),
        ("/*", ["a"], ["a/b"]),
        ("apps/", ["apps/a/b", "x/apps/a"], ["apps", "myapps/a"]),
        ("/apps", ["apps", "apps/a/b"], ["x/apps/a", "apps2/a", "Apps/a"]),
        ("a/b", ["a/b", "a/b/c"], ["x/a/b"]),
        ("**/logs", ["logs/a", "x/y/logs/a/b"], ["blogs/a"]),
        ("a/**/b", ["a/b", "a/x/y/b/c"], ["a/xb"]),
        ("a/**", ["a/b/c"], ["a"]),
        ("a**b/c?", ["axb/cd"], ["a/b/cd", "ab/c/"]),
        (r"my\ files/\[id\].(x)", ["my files/[id].(x)"], ["my files/i.(x)"]),
        ("c#/{a,b}", ["c#/{a,b}"], ["c#/a"]),
        ("*a" * 30 + "*b", ["a" * 40 + "b"], ["a" * 200]),
    ],
)
def test_patterns(pattern, owned, others):
    owners = CodeOwners(f"  {pattern}\t@ann # and not @bob\r\n")
    assert [owners.of(path) for path in owned + others] == [("@ann",)] * len(owned) + [()] * len(others)


def test_the_last_valid_line_counts_even_without_owners():
    invalid = ["!a @x", "[ab] @x", r"\#a @x", "a ann", "a @x,@y", "[Section]", "***/a @x"]
    owners = CodeOwners(
        "\n".join(["/b/c @x", "* b@example.com @Org/Team", "/c/ @org/team B@example.com", "d", *invalid])
    )
    assert {owners.of(path) for path in ("a", "#a", "b/c", "c/e")} == {("@Org/Team", "b@example.com")}
    assert owners.of("c/d") == ()
    assert list(owners.skipped) == list(range(5, 12))
