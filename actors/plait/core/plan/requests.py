"""What a whole plan can ask the user to approve. Such an approval has no subtask, and its `tool` names the request."""

from typing import NamedTuple

from plait_protocol.codes import Reason

IN_PLACE, UNCONFINED, REACH_HOST = "work_in_place", "run_unconfined", "reach_host"


class PlanRequest(NamedTuple):
    words: str  # the words that follow "Approval to"
    stops_with: Reason | None = None  # the reason that the plan stops with, if a denial must stop it


PLAN_REQUESTS = {
    IN_PLACE: PlanRequest("work without a worktree", Reason.NO_WORKTREE),
    UNCONFINED: PlanRequest("run this plan's code outside a sandbox", Reason.NO_SANDBOX),
    REACH_HOST: PlanRequest("open {host} in this project"),
}
