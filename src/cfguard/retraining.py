"""The retraining strategies, and what it takes to write another."""

from cfguard._retraining.retraining import Attempt, Retraining, Strategy
from cfguard._retraining.strategies import adaptive, augment

__all__ = ["Attempt", "Retraining", "Strategy", "adaptive", "augment"]
