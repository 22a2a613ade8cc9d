"""What requests cost: the budget, models that record every request, and the providers' prompt caches."""
