"""Replaying rounds of applications, advice, follow-through and retraining."""

from cfguard._simulation.replay import simulate
from cfguard._simulation.results import Simulation

__all__ = ["Simulation", "simulate"]
