"""What batches hand on to later ones: lessons and decisions."""
