"""Finds the commit that a new plan forks from, and the unapplied work that it holds."""

from typing import NamedTuple

from plait.adapters.git import uncommitted
from plait.adapters.git.applied import History
from plait.adapters.git.branches import require_free_names
from plait.adapters.git.repository import Repository
from plait.adapters.project import Project
from plait.core.findings.earlier import earlier_work
from plait.core.plan.follow_up import EarlierPlan, choose_fork, never_ran
from plait.system.record_store import RecordStore
from plait.system.withdrawn_work import withdrawn_warnings
from plait_protocol.errors import UsageError
from plait_protocol.records import Conversation, PlanRecord
from plait_protocol.values import EarlierWork, ForkWarning

MAX_EARLIER_PLANS, MAX_EARLIER_FILES = 10, 200  # the most that a planner is told of


class Base(NamedTuple):
    commit: str | None  # None without git
    warnings: list[str]
    fork_warnings: tuple[ForkWarning, ...] = ()  # those of `warnings` that may stop being true


def find_base(project: Project, store: RecordStore, revision: str | None, conversation: Conversation | None) -> Base:
    """The commit to fork from, and any warnings about that choice."""
    if (repository := project.repository) is None:
        if revision:
            raise UsageError(f"{project.root} is not a git repository, so it has no {revision!r} to fork from.")
        return Base(None, [])
    repository.require_recent_git()
    require_free_names(repository)
    if (commit := repository.resolve(revision or "HEAD")) is None:
        if revision:
            raise UsageError(f"There is no commit {revision!r} to fork from.")
        raise UsageError("This repository has no commit to fork from. Make one: git add -A && git commit -m Start")
    if revision or conversation is None:
        return Base(commit, withdrawn_warnings(History(repository), store, commit) if revision else [])
    fork = choose_fork(_earlier(repository, store, [store.outline(id) for id in conversation.plan_ids], commit))
    return Base(fork.commit or commit, [warning.text for warning in fork.warnings], fork.warnings)


def with_uncommitted(repository: Repository, base: str) -> str:
    if base != repository.resolve("HEAD"):
        raise UsageError("--uncommitted starts from your checkout, so it cannot build on a --base or unapplied work.")
    return uncommitted.commit_of(repository, base)


def find_earlier_work(project: Project, store: RecordStore, base: str | None, target: str) -> EarlierWork | None:
    """The plans beneath `base` that `target` lacks, whether a conversation led there or `--base` did."""
    if (repository := project.repository) is None or base is None:
        return None
    history = History(repository, target)
    folds = [store.fold(id) for id in history.plans_beneath(base) if store.has_plan(id)]
    applied = history.applied([fold.report.plan for fold in folds])
    folds.sort(key=lambda fold: fold.opened.seq)  # after a merge of two plans, git's order is not theirs
    if not (folds := [fold for fold in folds if not applied[fold.report.plan.id]]):
        return None
    start, fork = folds[0].report.plan.base, repository.merge_base(history.head or base, base)
    if fork and fork != base and not (start and repository.is_ancestor(fork, start)):  # the plans were rebased
        start = fork
    return earlier_work(start, folds) if start and start != base and repository.is_ancestor(start, base) else None


def find_changed_earlier(
    project: Project, store: RecordStore, conversation: Conversation | None, base: str | None
) -> tuple[str, ...]:
    """The files changed by the conversation's plans whose work `base` holds. The newest plan's files come first."""
    if (repository := project.repository) is None or conversation is None or base is None:
        return ()
    plans = [store.outline(id) for id in reversed(conversation.plan_ids[-MAX_EARLIER_PLANS:])]
    applied = store.applied(plans)
    held = (p for p in plans if p.changed_files and repository.is_ancestor(applied[p.id] or p.commit or "", base))
    return tuple(dict.fromkeys(path for plan in held for path in plan.changed_files))[:MAX_EARLIER_FILES]


def _earlier(repository: Repository, store: RecordStore, plans: list[PlanRecord], head: str) -> list[EarlierPlan]:
    history, tips = History(repository), dict[str, str]()
    applied = history.applied(plans[::-1])
    folds = {plan.id: store.fold(plan.id) for plan in plans}
    withdrawn = [c for fold in folds.values() for c in fold.branch.withdrawn if not repository.is_ancestor(c, head)]
    outdated = set[str]()
    for plan in plans:
        tip = history.tip(plan)
        if tip and tip != plan.base and not applied[plan.id] and repository.resolve(tip) and not history.undoing(plan):
            if any(repository.is_ancestor(commit, plan.base or tip) for commit in withdrawn):
                outdated.add(plan.id)
            else:
                tips[tip] = plan.id
    newest_tips = repository.independent([head, *tips]) if tips else []
    tip_of = {tips[tip]: tip for tip in newest_tips if tip in tips and tip != head}

    def behind(tip: str) -> tuple[str, ...]:
        holders = {plan.id: (history.tip(plan) or "", applied[plan.id] or "") for plan in plans if applied[plan.id]}
        return tuple(id for id, commits in holders.items() if not any(repository.is_ancestor(c, tip) for c in commits))

    def describe(plan: PlanRecord) -> EarlierPlan:
        tip = tip_of.get(plan.id)
        found = EarlierPlan(plan, tip, outdated=plan.id in outdated)
        if tip:
            beneath_newest = repository.is_ancestor(plan.commit or tip, plans[-1].base or head)
            found = found._replace(behind=behind(tip), beneath_newest=beneath_newest)
        if plan.branch is None or applied[plan.id] or (plan.status == "done" and plan is not plans[-1]):
            return found
        fold = folds[plan.id]
        if never_ran(report := fold.report):
            return found
        finished = (s for s in report.subtasks if s.status == "done" and not s.reason and s.commit != s.fork)
        unmerged = tuple(s.id for s in finished if not fold.branch.landing(s.id) and plan.status != "done")
        return found._replace(unmerged=unmerged, failed=tuple(s.id for s in report.shortfall))

    return list(map(describe, plans))
