"""Finds the commits beneath some work that must not come with it, since the user has squashed or rewritten them away.

Git keeps no record of a rewrite, so there are three signs of one. The receiving branch has the commit's changes under
another id. Or its reflog shows that it once had the commit itself. Or no branch or tag of the user's has the commit any
longer. A commit that shows none of these is on another branch of the user's, and comes along.
"""

from collections.abc import Sequence

from plait.adapters.git import uncommitted
from plait.adapters.git.applied import History
from plait.adapters.git.repository import Repository
from plait.core.plan.commit_messages import commit_message
from plait.system.record_store import RecordStore
from plait_protocol.records import PlanRecord


def left_behind(history: History, store: RecordStore, plan: PlanRecord, tip: str) -> list[str]:
    """The commits that `tip`, which has the work of `plan`, must be delivered without. Their ancestors stay out too."""
    repository, base = history.repository, plan.base or tip
    if not (missing := history.missing(tip)):
        return []
    found = set(history.squashed(tip))
    if plan.commit in missing and plan.commit != tip and history.commit_with(plan.commit):
        found.add(plan.commit)
    if base in missing:
        found |= {*history.held(base), *_rewritten(history, store, plan)}
        if edits := uncommitted.beneath(repository, base):
            found.add(edits)
        for stand_in, real in _stand_ins(history, base).items():
            if real not in missing or any(repository.is_ancestor(real, commit) for commit in found):
                found.add(stand_in)
    return repository.independent(found)


def has_lost_its_start(history: History, store: RecordStore, plan: PlanRecord) -> bool:
    """Whether no branch or tag of the user's has the commit that the plan's work starts from.

    No such branch or tag has the commit of an unapplied plan either, but that commit is not lost: it is still to come.
    """
    start = _start(history, plan)
    trailer = ("log", "-1", "--no-show-signature", "--format=%(trailers:key=Plait-Plan,valueonly)", start, "--")
    plan_ids = history.repository.git.line(*trailer).split()
    return all(store.has_plan(id) and store.outline(id).applied for id in plan_ids) and not history.holders(start)


def base_holding(repository: Repository, base: str, commits: Sequence[str]) -> str:
    """A stand-in for `base`, with the same files, in which git finds `commits` as merge bases.

    It is what `git merge --strategy=ours` would make. Delivery leaves it behind, with those commits.
    """
    message = commit_message("Count squashed and rewritten commits as merged", "", base=base)
    return repository.commit(repository.tree(base), [base, *repository.independent(commits)], message)


def _stand_ins(history: History, base: str) -> dict[str, str]:
    """The commits that `base_holding` made beneath `base`, each with its real base, oldest first."""
    log = ("log", "--reverse", "--topo-order", "--no-show-signature", "--grep=^Plait-Base: ", "--format=%H %P")
    rows = history.repository.git.line(*log, f"{history.head}..{base}", "--").splitlines()
    return {commit: real for commit, real, *_ in map(str.split, rows)}


def _start(history: History, plan: PlanRecord) -> str:
    """The user's commit beneath the plan, and beneath the unapplied plans that it builds on."""
    start = plan.earlier_base or plan.base or ""
    _, parents, message = history.repository.objects.read_commit(start)
    return parents[0] if "\nPlait-Base: " in message else start


def _rewritten(history: History, store: RecordStore, plan: PlanRecord) -> set[str]:
    """The commits beneath the plan that the receiving branch once had, or that no branch of the user's has now."""
    repository, head, start = history.repository, history.head or "", _start(history, plan)
    base = plan.base or start
    once_had, beneath = history.once_had, history.missing(start)
    found = once_had & beneath
    if beneath and (repository.merge_base(head, start) is None or has_lost_its_start(history, store, plan)):
        found.add(start)
    # If the user applied an earlier plan and then reset it away, its work is delivered again. If they have changed its
    # files in their own way since, it is left behind.
    if plan.commit not in once_had and (earlier := (once_had & history.missing(base)) - beneath):
        changed_by_both = set(repository.changed_paths(start, base)) & set(repository.changed_paths(start, head))
        if changed_by_both:
            found |= earlier
    return found
