"""The audit: its inputs, a module for each check of the rubric, and its report."""
