"""The formats of the output file. A new one is a subclass of `Format`, and a line in `registry.format_of`."""
