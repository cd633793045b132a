"""Which actors hear each event. An actor's state is the fold of just those, its own among them."""

from functools import lru_cache

from plait_protocol import events as e
from plait_protocol.messages import COORDINATOR, MERGER

PLANNER, SUMMARY = "planner", "summary"
SUBTASK, REVIEWER = "subtask/", "reviewer/"
CASE = "case/"  # holds the worktree in which a person edits a case
_OWN = "own"  # the actor of the event's subtask

_AUDIENCES: dict[tuple[str, ...], tuple[type[e.Event], ...]] = {
    (COORDINATOR,): (
        *(e.BudgetChanged, e.PlanRejected, e.PlanStatusChanged, e.AiPlanPaused, e.AiPlanResumed, e.AiCompleted),
        *(e.AiSubTaskStatusChanged, e.AiMergeCompleted),
    ),
    (COORDINATOR, MERGER): (
        *(e.AiPlanCreated, e.PlanStopping, e.PlanReopened, e.MergeRequested, e.WorkLanded, e.CheckRequested),
        *(e.AiConflictDetected, e.AiConflictResolved, e.SubtaskHeld, e.CaseClosed, e.MergerWaiting, e.MergerFinished),
        e.MergeFailed,
    ),
    (COORDINATOR, _OWN): (
        *(e.SubtaskAssigned, e.SubtaskStopping, e.AiSubFlowStarted, e.AiSubFlowCompleted, e.AiSubFlowCancelled),
    ),
    (MERGER,): (
        *(e.BranchMoved, e.TreeBuilt, e.CheckFinished, e.CaseOpened, e.AiConflictRecommended, e.CaseEscalated),
    ),
    (_OWN,): (e.SubtaskTold, e.WorkSealed),
}
_AUDIENCE_OF = {kind: audience for audience, kinds in _AUDIENCES.items() for kind in kinds}

# An agent's events stay with its actor, but for these, which also go to the actor that gave it its work.
_REPORTED = (
    *(e.AgentSuspended, e.AgentResumed, e.AiApprovalResolved),
    *(e.ReviewRequested, e.ReviewProposed, e.ReviewRejected, e.ReviewClosed, e.ReviewEnded),
)


def actor_of(agent: str) -> str:
    """The actor that an agent lives in."""
    if agent.startswith((SUBTASK, REVIEWER)):
        return agent
    return COORDINATOR if agent in (PLANNER, SUMMARY, COORDINATOR) else MERGER


def audience(event: e.Event) -> tuple[str, ...]:
    return _audience(type(event), getattr(event, "agent", ""), event.subtask_id)


@lru_cache(maxsize=4096)
def _audience(kind: type[e.Event], agent: str, subtask_id: str | None) -> tuple[str, ...]:
    if not agent:
        return tuple(f"{SUBTASK}{subtask_id}" if name == _OWN else name for name in _AUDIENCE_OF.get(kind, ()))
    own = actor_of(agent)
    if kind in _REPORTED and own not in (COORDINATOR, MERGER):
        return MERGER if own.startswith(REVIEWER) else COORDINATOR, own
    return (own,)
