"""Columns, constraints, terms and commitments as plain values."""
