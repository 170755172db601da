"""What was promised, as plain values, and whether a model honors it."""
