"""Teaches the student during a run, and has it earn its rows on a random sample."""
