"""The fairness metrics by name, and the rates that they compare between groups."""

from cfguard._stats.rates import METRICS, RATES

__all__ = ["METRICS", "RATES"]
