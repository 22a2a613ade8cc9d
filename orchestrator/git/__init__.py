"""Asking git: its commands, what it ignores, and a git folder for a mirror."""
