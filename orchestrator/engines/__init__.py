"""Where scripts, checks and requests are carried out: on this machine, on a Ray cluster, or at a batch API."""
