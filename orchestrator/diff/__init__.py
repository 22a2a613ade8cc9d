"""Differences between texts. Nothing here reads or writes a file.

`merge`, `patch` and `words` stand alone. The other modules find patterns, in this order.

1. `occurrences` goes through a changed file. `files` names what happened to it as a whole, and `line_pairs` pairs each
   old line with its new one.
2. `edits` takes a pair apart into independent edits, with `tokens` and `related`.
3. `names` gives each edit its `labels`: as code with gaps (`outlines`), or by the words that differ (`rewrites`).
   `slips` looks for small changes that hide in a rewrite.
4. `patterns` groups the edits by their labels and ranks the groups. `answers` does the same for results.

All of that is rules of thumb, and benchmarks/odd_edits.py measures what a change to them does. `shapes` keeps the
patterns of the first release, because stored recipes and ledgers name them.
"""
