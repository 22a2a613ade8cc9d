"""Importing this makes a process look for cycles as rarely as the command does.

The SDKs leave so many objects behind that, at Python's usual rate, the search takes a fifth of the time to import them.
"""

import gc

gc.set_threshold(30_000)
