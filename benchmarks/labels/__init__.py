"""How many rows of a labelling job must go to the teacher, for a given agreement over the whole output."""
