"""A small classifier on this machine, which learns labels from the sub-agent."""
