"""The output file of a step with `output`: writing it, and reading back what the user has changed in it.

`file.py` writes the file from the table that `table.py` makes of the ledger's results. The run's folder keeps a copy of
what was last written, and whatever differs from that copy is the user's doing:

- A changed result is a correction. `edits.py` finds it, `corrections.py` records it in the ledger, and
  `carried_corrections.py` takes it along to a new listing or a new run.
- Any other edit, such as an added column, is kept by `merge.py` when the file is written again.

Both rest on `pairing.py`, which finds each written row in the user's copy, and on `reformatting.py`, which knows what a
spreadsheet changes merely by saving a file.
"""
