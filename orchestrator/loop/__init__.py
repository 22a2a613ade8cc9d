"""The one loop, and its scheduler."""
