"""Decides who does the items, a script, the student or the sub-agent, and gathers the evidence for that."""
