"""Whole operations on a run: start, resume, undo, rewind."""
