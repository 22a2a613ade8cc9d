"""Child processes: shell commands, and scripts in their sandbox."""
