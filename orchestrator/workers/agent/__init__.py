"""The sub-agent: a model that does each batch in one fork of the checkpoint."""
