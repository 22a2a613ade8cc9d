"""The user's files: reading them, changing them, taking changes back, and the copies that commands run in."""
