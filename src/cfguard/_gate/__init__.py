"""The release gate: assertions about a model, and the baseline that they compare it with."""
