"""What an amendment needs from git: the plan's work must be unapplied, still there, and Plait's alone to change."""

from plait.adapters.git.branches import HEADS, Branches
from plait.adapters.git.repository import Repository
from plait.system.record_store import RecordStore
from plait.system.withdrawn_work import require_no_follow_up
from plait_protocol.codes import Reason
from plait_protocol.commands import Amendment, subtask_of
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.records import Report


def prepare(repository: Repository, store: RecordStore, fold: PlanFold, change: Amendment) -> None:
    plan = fold.report.plan
    store.read_applied(plan)
    if plan.applied and plan.commit != plan.base:
        raise PlaitError(
            f"Plan {plan.id} is applied, so it can no longer change. Undo that first, or ask for the change with "
            "`plait run --continue`."
        )
    branches = Branches(repository, plan.id)
    branches.require_movable(fold.branch.tips)
    if (subtask_id := subtask_of(change)) is None:  # an edit takes no work out
        return
    require_no_follow_up(repository, store, fold, subtask_id)
    merged = {subtask.id: subtask.commit for subtask in fold.report.subtasks if subtask.merged and subtask.commit}
    for id, commit in merged.items():
        if not repository.resolve(commit):
            raise PlaitError(f"Git no longer has the commit of {id}, so plan {plan.id} cannot be put together anew.")
    branches.pin(*merged.values())


def restore_branches(repository: Repository, report: Report) -> None:
    """Gives each subtask that was dropped or restarted its branch back, since a done plan has deleted those."""
    for subtask in report.subtasks:
        has_left = subtask.reason == Reason.DROPPED or subtask.status == "pending"
        if has_left and subtask.fork and subtask.commit and not repository.resolve(f"{HEADS}{subtask.branch}"):
            repository.set_ref(f"{HEADS}{subtask.branch}", subtask.commit)
