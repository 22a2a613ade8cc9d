"""The batch engine: the sub-agent's requests go to a provider's batch API, round by round."""
