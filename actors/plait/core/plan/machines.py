"""The life of a plan and of a subtask, as tables. The Coordinator moves by them, and the manual draws them.

A subtask's phase is the one thing that says where it stands. Its public status is a coarser view of that phase. Each
event that concerns the subtask is a trigger, and the table gives the next phase. A trigger that the table lacks is a
bug in Plait, so it raises, and the Coordinator stores no event that would cause one.

Whether a queued subtask has landed is no phase. `plait_protocol.branch` knows that, and it can change with no event of
the subtask's own.
"""

from enum import StrEnum, auto
from typing import Literal

from plait_protocol.values import PlanStatus, SubtaskStatus

PLAN: dict[PlanStatus, tuple[PlanStatus, ...]] = {
    "planning": ("executing", "done", "error"),
    "executing": ("merging", "error"),
    "merging": ("done", "error"),
    "done": (),
    "error": (),
}
# A resume or an amendment may also take a plan back.
PLAN_ON_REOPENING: dict[PlanStatus, tuple[PlanStatus, ...]] = {
    "merging": ("executing",),
    "done": ("executing",),
    "error": ("planning", "executing", "merging"),
}


class Phase(StrEnum):
    WAITING = auto()  # for its dependencies, or for room
    ASSIGNED = auto()  # an attempt waits for a slot
    STARTED = auto()  # an attempt has its slot or is restored, and the Coordinator is about to say so
    RUNNING = auto()
    SUCCEEDED = auto()  # its work waits for its turn in the merge queue
    QUEUED = auto()  # the Merger has the work, or has landed it
    HELD = auto()  # by a conflict
    SENT_BACK = auto()  # its work has landed, and its agent is adding to it
    DROPPED = auto()
    FAILED = auto()
    STOPPED = auto()  # by the user, while the plan went on
    HALTED = auto()  # with the whole plan, through no fault of its own
    SKIPPED = auto()  # a dependency is missing
    REPLACED = auto()  # by the replanner, after it failed


STATUS: dict[Phase, SubtaskStatus] = {
    **dict.fromkeys((Phase.WAITING, Phase.ASSIGNED, Phase.STARTED), "pending"),
    **dict.fromkeys((Phase.RUNNING, Phase.SENT_BACK), "running"),
    **dict.fromkeys((Phase.SUCCEEDED, Phase.QUEUED, Phase.HELD, Phase.DROPPED), "done"),
    **dict.fromkeys((Phase.FAILED, Phase.STOPPED, Phase.HALTED, Phase.SKIPPED, Phase.REPLACED), "error"),
}

Trigger = Literal[
    "assign", "start", "run", "succeed", "queue", "hold", "release", "drop",
    "fail", "stop", "halt", "skip", "replace", "restart", "restore",
]  # fmt: skip

_CUT_SHORT: dict[Trigger, Phase] = {"stop": Phase.STOPPED, "halt": Phase.HALTED}
_ENDS_EARLY: dict[Trigger, Phase] = {"fail": Phase.FAILED, **_CUT_SHORT}
_RESTARTS: dict[Trigger, Phase] = {"restart": Phase.WAITING}
_WITHDRAWN: dict[Trigger, Phase] = {"drop": Phase.DROPPED, **_RESTARTS}

# An existing branch has no attempt, so it runs straight from WAITING. A further attempt leaves the phase as it is.
SUBTASK: dict[Phase, dict[Trigger, Phase]] = {
    Phase.WAITING: {
        "assign": Phase.ASSIGNED,
        "restore": Phase.STARTED,
        "run": Phase.RUNNING,
        "skip": Phase.SKIPPED,
        "replace": Phase.REPLACED,
        **_CUT_SHORT,
    },
    Phase.ASSIGNED: {"assign": Phase.ASSIGNED, "restore": Phase.STARTED, "start": Phase.STARTED, **_ENDS_EARLY},
    Phase.STARTED: {"assign": Phase.STARTED, "start": Phase.STARTED, "run": Phase.RUNNING},
    Phase.RUNNING: {
        "assign": Phase.RUNNING,
        "restore": Phase.RUNNING,
        "start": Phase.RUNNING,
        "succeed": Phase.SUCCEEDED,
        **_ENDS_EARLY,
    },
    Phase.SUCCEEDED: {"queue": Phase.QUEUED, **_WITHDRAWN},
    Phase.QUEUED: {
        "hold": Phase.HELD,
        "release": Phase.QUEUED,
        "assign": Phase.SENT_BACK,
        "queue": Phase.QUEUED,
        **_WITHDRAWN,
    },
    Phase.HELD: {"release": Phase.QUEUED, **_WITHDRAWN},
    Phase.SENT_BACK: {
        "start": Phase.SENT_BACK,
        "run": Phase.SENT_BACK,
        "restore": Phase.SENT_BACK,
        "succeed": Phase.QUEUED,
    },
    Phase.DROPPED: _RESTARTS,
    Phase.FAILED: {"replace": Phase.REPLACED, **_RESTARTS},
    Phase.STOPPED: _RESTARTS,
    Phase.HALTED: _RESTARTS,
    Phase.SKIPPED: _RESTARTS,
    Phase.REPLACED: {},
}


class IllegalTransition(Exception):
    """A bug in Plait: it made a plan or a subtask take a step that its table lacks."""


def plan_after(status: PlanStatus, to: PlanStatus) -> PlanStatus:
    if to not in (*PLAN[status], *PLAN_ON_REOPENING.get(status, ())):
        raise IllegalTransition(f"A plan cannot go from {status} to {to}.")
    return to


def subtask_after(id: str, history: list[Phase], trigger: Trigger) -> Phase:
    """The next phase of the subtask that has been through `history`."""
    if trigger not in SUBTASK[history[-1]]:
        raise IllegalTransition(f"Subtask {id} cannot {trigger} after the phases {', '.join(history)}.")
    return SUBTASK[history[-1]][trigger]
