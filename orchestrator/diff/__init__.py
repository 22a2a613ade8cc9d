"""Differences between texts: merges, patches, marked words and patterns. Nothing here reads or writes."""
