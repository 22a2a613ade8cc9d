"""`commit`: a run's changes as git commits."""
