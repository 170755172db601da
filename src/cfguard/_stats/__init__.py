"""Rates by group, their intervals, and comparisons of two models on the same people."""
