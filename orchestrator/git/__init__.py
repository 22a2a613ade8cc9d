"""Running git, and what it knows: ignored files, CODEOWNERS, checkouts of other trees, and a mirror's git folder."""
