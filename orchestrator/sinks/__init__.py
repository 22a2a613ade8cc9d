"""Where proposals land: in the workspace's files, or as results, from which `output/` writes the output file."""
