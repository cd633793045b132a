"""Keeps work that the user took out of a plan from reaching their checkout beneath a follow-up."""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from plait.adapters.git.applied import History
from plait.adapters.git.branches import HEADS
from plait.adapters.git.repository import Repository
from plait.core.refusals import Refusal
from plait.system.record_store import RecordStore
from plait_protocol.commands import Cancel
from plait_protocol.fold import PlanFold
from plait_protocol.records import Report


class HoldsWithdrawnWork(Refusal):
    """The plan builds on work that the user has since taken out. `unchecked` overrules this."""


def require_no_follow_up(repository: Repository, store: RecordStore, fold: PlanFold, subtask_id: str) -> None:
    """Refuses to take out a subtask's work if a later plan builds on it.

    A later plan that has ended is no obstacle if it merged nothing, or if its branch is gone.
    """
    plan_id = fold.report.plan.id
    commits = [landed.commit for landed in fold.branch.work.get(subtask_id, ()) if landed.paths]
    if not commits:
        return
    for later in map(store.outline, takewhile(lambda id: id != plan_id, store.plan_ids())):
        if later.completed_at is None:
            way_out = f"plait cancel {later.id}"
        elif later.commit != later.base and repository.resolve(f"{HEADS}{later.branch}"):
            way_out = f"git branch -D {later.branch}"
        else:
            continue
        if later.base and any(repository.is_ancestor(commit, later.base) for commit in commits):
            raise Refusal(
                f"Plan {later.id} builds on the work of {subtask_id}, and would still bring it. Ask for the change in "
                "a follow-up.",
                f"Use `plait run --continue`, or give that plan up first (`{way_out}`).",
                {"Stop that plan": Cancel(later.id)} if later.completed_at is None else {},
            )


def withdrawn_beneath(history: History, store: RecordStore, report: Report) -> HoldsWithdrawnWork | None:
    """A refusal that names the other plans' withdrawn work which this plan would bring, if there is any."""
    plan = report.plan
    if plan.base is None or plan.applied:
        return None
    merged = {each.id: each.commit for each in report.subtasks if each.merged and each.commit and not each.fork}
    asked_for = [commit for name, commit in merged.items() if not name.startswith("plan/")]
    if (found := next(_withdrawn(history, store, [plan.base, *merged.values()], asked_for), None)) is None:
        return None
    earlier, ids = found
    return HoldsWithdrawnWork(
        f"Plan {plan.id} would bring work of {ids} that you have since taken out of plan {earlier}.",
        f"Ask for it anew with `plait run --base plan/{earlier}`, or take it as it is with "
        f"`plait apply {plan.id} --unchecked`.",
        {},
    )


def withdrawn_warnings(history: History, store: RecordStore, *commits: str, asked_for: Sequence[str] = ()) -> list[str]:
    """What to say of a new plan that starts from `commits`, or merges them."""
    return [
        f"This brings work of {ids} that you have taken out of plan {earlier}, so `plait apply` will need --unchecked."
        for earlier, ids in _withdrawn(history, store, commits, asked_for)
    ]


def _withdrawn(
    history: History, store: RecordStore, commits: Sequence[str], asked_for: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Each plan whose withdrawn work is beneath `commits` and not in `history`, with the subtasks that did that work.

    To merge a dropped subtask's own branch is to ask for its work back, so the commits in `asked_for` do not count.
    """
    git = history.repository.git
    for earlier in filter(store.has_plan, history.plans_beneath(*commits)):
        fold = store.fold(earlier)
        with_work = (subtask for subtask in fold.report.subtasks if subtask.fork not in (None, subtask.commit))
        dropped = {subtask.commit or "": subtask.id for subtask in with_work if subtask.id in fold.branch.dropped}
        if withdrawn := {**dropped, **fold.branch.withdrawn}:
            coming = set(git.line("rev-list", *commits, f"^{history.head}", "--").split()).difference(asked_for)
            if ids := {id for commit, id in withdrawn.items() if commit in coming}:
                yield earlier, ", ".join(sorted(ids))
