"""Runs the real cores, dispatch, supervision and recovery against a fake world, looking for a violated invariant.

A `Scenario` is plain data that fixes a whole run: the plans, how the model and the user behave, the faults, and the
delay of each message. `generate` draws scenarios, and `world` plays one on a single thread with a virtual clock. The
`fake_*` modules stand in for everything outside the cores, so the same scenario always gives the same log.

Monitors check each event and effect as it happens, and `audit` checks the plans once they are at rest. They compare
what Plait says with what the fakes know to be true. `campaign` plays many scenarios, and when one violates an
invariant, `shrinking` cuts it down and `failure` reports it.
"""

from plait.simulation.campaign import Findings, simulate
from plait.simulation.failure import Failure, replay
from plait.simulation.invariants import Invariant

__all__ = ["Failure", "Findings", "Invariant", "replay", "simulate"]
