"""The search for advice."""
