"""The Ray engine. Only `cluster` may be imported where Ray is not installed."""
