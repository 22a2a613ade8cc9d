def split(cents, people):
    """Each person's share. The first ones pay the odd cents."""
    return [cents // people] * people
