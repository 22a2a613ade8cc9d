"""Reads files of rows. `reader.py` chooses the reader for a file, and each format has a module of its own."""
