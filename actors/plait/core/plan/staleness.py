"""When a decision is stale: what its sender chose by has changed since the last event that the sender had seen.

A running plan stores events all the time, so "anything happened since" would refuse nearly every decision. Instead each
decision says what it `rests_on`, and only an event that changes that one thing makes the decision stale:

- The graph is the subtasks and their notes. Whoever accepts, revises or edits a plan has read its graph.
- A run lasts until the plan is reopened or, for a decision about one subtask, until that subtask is set to run again.
  Guidance, a stop or a drop that was meant for one run must not hit the next.
- The result is the work on the plan branch. Whoever delivers the result has reviewed it.

Besides, whoever accepts a recommendation means the one that they have read, and not one that has taken its place.
"""

from collections.abc import Callable, Iterable

from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError

CHANGED = "The plan has changed since you read this, so nothing was done. Read it again."
_DRAFT_IS_OLD = "The plan has changed since you read it, so this draft cannot be saved. Discard it, and edit again."


class StaleDecision(PlaitError):
    pass


def refuse_if_stale(decision: c.Decision, events_after: Callable[[int], Iterable[e.Event]]) -> None:
    """`events_after` gives the plan's events after a seq."""
    if decision.seen is not None and any(_overtakes(event, decision) for event in events_after(decision.seen)):
        raise StaleDecision(_DRAFT_IS_OLD if isinstance(decision, c.Edit) else CHANGED)


def _overtakes(event: e.Event, decision: c.Decision) -> bool:
    match decision.rests_on, event:
        case str(), e.PlanOpened():  # with no `plan_id`, the decision has reached a newer plan than was meant
            return True
        case _, e.AiConflictRecommended(id) if isinstance(decision, c.Resolve):
            return (decision.conflict_id, decision.resolution) == (id, "merged")
        case "graph", e.AiPlanCreated() | e.PlanAmended():
            return True
        case "run", e.PlanReopened():
            return True
        case "run", e.AiSubTaskStatusChanged("pending"):
            named = decision.only or () if isinstance(decision, c.Resume) else (c.subtask_of(decision),)
            return event.subtask_id in named
        case "result", e.PlanReopened() | e.WorkLanded():
            return True
    return False
