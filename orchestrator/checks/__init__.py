"""What a proposal must pass before it lands."""
