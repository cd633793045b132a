"""Runs the real cores, dispatch, supervision and recovery against a fake world, looking for a violated invariant."""

from plait.simulation.campaign import Findings, simulate
from plait.simulation.failure import Failure, replay
from plait.simulation.invariants import Invariant

__all__ = ["Failure", "Findings", "Invariant", "replay", "simulate"]
