"""The types and protocols that every layer shares. Nothing here reads or writes."""
