"""`commit`: a run's changes as git commits. `commit.py` takes them through these modules, in this order.

- `trailers` and `lists` read from a branch's commits what it already has of the run.
- `changesets` works out what the branch lacks, and `selection` applies `--only` and `--skip` to that.
- `slices` cuts it up for `--by` without separating the files of `ties`, and `branches` finds each slice's branch.
- `replay` applies the changes to git's version of each file, in memory. `plan` drafts the commits, with `messages`.
- `verify` runs the recipe's commands on each slice alone.
- `target` writes the commits and moves the branches, and `index` has the user's index follow.
"""
