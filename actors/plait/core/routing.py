"""Which actors receive each event. An actor's state is the fold of the events that it receives, its own included."""

from functools import lru_cache

from plait.core.addresses import COORDINATOR, MERGER, Address
from plait_protocol import events as e

_OWN = Address("subtask")  # stands for the event's subtask, or for the Merger if the event has no subtask

_ROUTES: dict[tuple[Address, ...], tuple[type[e.Event], ...]] = {
    (COORDINATOR,): (
        *(e.BudgetChanged, e.PlanRejected, e.PlanStatusChanged, e.AiPlanPaused, e.AiPlanResumed, e.AiCompleted),
        *(e.AiSubTaskStatusChanged, e.AiMergeCompleted, e.RevisionRequested, e.ReplanStarted, e.HostsOpened),
        *(e.TestsCrossed, e.JudgeAsked, e.AttemptChosen),
    ),
    (COORDINATOR, MERGER): (
        *(e.AiPlanCreated, e.PlanStopping, e.PlanReopened, e.MergeRequested, e.WorkLanded, e.CheckRequested),
        *(e.AiConflictDetected, e.AiConflictResolved, e.SubtaskHeld, e.CaseClosed, e.MergerWaiting, e.MergerFinished),
        *(e.MergeFailed, e.FindingReported, e.PlanAmended, e.PlanProposed, e.PlanAccepted, e.RequestAnswered),
        *(e.CaseOpened, e.AiConflictRecommended),
    ),
    (COORDINATOR, _OWN): (
        *(e.SubtaskAssigned, e.SubtaskStopping, e.AiSubFlowStarted, e.AiSubFlowCompleted, e.AiSubFlowCancelled),
        *(e.SubtaskTold, e.HostsRefused, e.HostsDecided, e.WorkRestored),
    ),
    (MERGER,): (
        *(e.BranchMoved, e.TreeBuilt, e.CheckFinished, e.CaseEscalated),
        *(e.ResultInspected, e.BlameTrialStarted, e.CheckRoundStarted),
    ),
    (_OWN,): (e.WorkSealed, e.WorkInspected, e.NewTestsRan, e.HooksFinished, e.WorkReturned),
    (MERGER, _OWN): (e.VerifyFinished,),
}
_ROUTE_OF = {kind: recipients for recipients, kinds in _ROUTES.items() for kind in kinds}

# An agent's events go to its own actor. These also go to the actor that assigned the agent's work.
_REPORTED = (
    *(e.AgentSuspended, e.AgentResumed, e.AiApprovalResolved, e.QuestionAsked, e.QuestionAnswered),
    *(e.ReviewProposed, e.ReviewRejected, e.ReviewClosed),
)


def is_merger_input(event: e.Event) -> bool:
    """Whether the event is a request or a decision that may give a waiting Merger something to do."""
    is_its_hosts = isinstance(event, e.HostsDecided) and event.subtask_id is None
    return is_its_hosts or isinstance(event, e.MergeRequested | e.CheckRequested | e.AiConflictResolved | e.PlanAmended)


def recipients(event: e.Event) -> tuple[Address, ...]:
    return _recipients(type(event), getattr(event, "agent", ""), event.subtask_id)


@lru_cache(maxsize=4096)
def _recipients(kind: type[e.Event], agent: str, subtask_id: str | None) -> tuple[Address, ...]:
    if not issubclass(kind, e.AgentEvent):
        own = MERGER if subtask_id is None else Address.parse(agent or Address.subtask(subtask_id).name)
        return tuple(own if actor == _OWN else actor for actor in _ROUTE_OF.get(kind, ()))
    own = Address.parse(agent).actor
    if kind in (e.ReviewRequested, e.ReviewEnded):  # the Coordinator must not pause a plan while a Reviewer works
        return MERGER, own, COORDINATOR
    if kind is e.WorktreeReleased and own == MERGER:  # the summary says where a person's edits are kept
        return MERGER, COORDINATOR
    if kind in _REPORTED and own not in (COORDINATOR, MERGER):
        return MERGER if own.kind == "reviewer" else COORDINATOR, own
    return (own,)
