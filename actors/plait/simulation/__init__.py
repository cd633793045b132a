"""Runs the real cores, dispatch, supervision and recovery against a fake world, looking for a broken promise."""

from plait.simulation.campaign import Failure, Findings, replay, simulate
from plait.simulation.invariants import Invariant

__all__ = ["Failure", "Findings", "Invariant", "replay", "simulate"]
