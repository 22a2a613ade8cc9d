"""The SQLite file that records one run. `ledger.py` opens it, and has a store for each group of tables."""
