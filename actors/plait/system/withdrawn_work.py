"""Keeps work that the user took out of a plan from reaching their checkout beneath a follow-up."""

from itertools import takewhile

from plait.adapters.git.applied import History
from plait.adapters.git.branches import HEADS
from plait.adapters.git.repository import Repository
from plait.system.record_store import RecordStore
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.records import PlanRecord


def require_no_follow_up(repository: Repository, store: RecordStore, fold: PlanFold, subtask_id: str) -> None:
    """Refuses to take out a subtask's work if a later plan builds on it.

    A later plan that has ended is no obstacle if it merged nothing, or if its branch is gone.
    """
    plan_id = fold.report.plan.id
    commits = [landed.commit for landed in fold.branch.work.get(subtask_id, ()) if landed.paths]
    for later in map(store.outline, takewhile(lambda id: id != plan_id, store.plan_ids())) if commits else ():
        if later.completed_at is None:
            way_out = f"plait cancel {later.id}"
        elif later.commit != later.base and repository.resolve(f"{HEADS}{later.branch}"):
            way_out = f"git branch -D {later.branch}"
        else:
            continue
        if later.base and any(repository.is_ancestor(commit, later.base) for commit in commits):
            raise PlaitError(
                f"Plan {later.id} builds on the work of {subtask_id}, and would still bring it. Ask for the change in "
                f"a follow-up (`plait run --continue`), or give that plan up first (`{way_out}`)."
            )


def withdrawn_beneath(repository: Repository, store: RecordStore, plan: PlanRecord) -> str:
    """A message that names the earlier plans' withdrawn work which `plan` would bring along, or "" if there is none."""
    if plan.base is None or plan.applied:
        return ""
    history = History(repository)
    for earlier in filter(store.has_plan, history.plans_beneath(plan.base)):
        ids = {
            id
            for commit, id in store.fold(earlier).branch.withdrawn.items()
            if repository.is_ancestor(commit, plan.base) and not repository.is_ancestor(commit, history.head or "")
        }
        if ids:
            return (
                f"Plan {plan.id} would bring work of {', '.join(sorted(ids))} that you have since taken out of plan "
                f"{earlier}. Ask for it anew with `plait run --base plan/{earlier}`, or take it as it is with "
                f"`plait apply {plan.id} --unchecked`."
            )
    return ""


def refuse_withdrawn(repository: Repository, store: RecordStore, plan: PlanRecord) -> None:
    if why := withdrawn_beneath(repository, store, plan):
        raise PlaitError(why)
