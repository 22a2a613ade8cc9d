"""`eval`: scores candidates against a gold column on one random sample, and projects what each would cost."""
