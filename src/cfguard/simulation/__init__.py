"""Replaying rounds of applications, advice, follow-through and retraining."""

from cfguard.simulation.replay import simulate
from cfguard.simulation.results import Simulation

__all__ = ["Simulation", "simulate"]
