"""Where proposals land: in the workspace's files, or as rows of an output file."""
