"""Runs only a part of the check's tests: those that a change can reach, or those that failed. No I/O.

The check is the user's shell command, so it is edited and never replaced: `Suite` finds the runs of a known test runner
in it, and each runner's own options leave tests out. A narrowed command therefore runs a subset of what the check
runs. Its failure is the check's failure, and its pass proves nothing about the rest. It is always safe to run the whole
check, so that is what happens in any doubt.
"""

from plait.core.selection.runner import Change, Snapshot
from plait.core.selection.suite import NOTHING, Suite

__all__ = ["NOTHING", "Change", "Snapshot", "Suite"]
