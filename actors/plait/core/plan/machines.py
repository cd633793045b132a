"""The statuses that may follow each other. The simulator holds the cores to these, and the manual draws them.

A reopening is a resume or an amendment.
"""

from plait_protocol.values import PlanStatus, SubtaskStatus

PLAN: dict[PlanStatus, tuple[PlanStatus, ...]] = {
    "planning": ("executing", "done", "error"),
    "executing": ("merging", "error"),
    "merging": ("done", "error"),
    "done": (),
    "error": (),
}
PLAN_ON_REOPENING: dict[PlanStatus, tuple[PlanStatus, ...]] = {
    "merging": ("executing",),
    "done": ("executing",),
    "error": ("planning", "executing", "merging"),
}

SUBTASK: dict[SubtaskStatus, tuple[SubtaskStatus, ...]] = {
    "pending": ("running", "error"),
    "running": ("done", "error"),
    "done": (),
    "error": (),
}
SUBTASK_ON_REOPENING: dict[SubtaskStatus, tuple[SubtaskStatus, ...]] = {"done": ("pending",), "error": ("pending",)}
