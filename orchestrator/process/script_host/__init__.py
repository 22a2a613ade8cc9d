"""The process that runs a script.

It starts without site-packages and imports this folder as a top-level package, so these modules use only the
standard library and relative imports.
"""
