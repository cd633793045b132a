"""Carries out `Apply`. The result is built and checked aside, so that the checkout only ever fast-forwards."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from plait.adapters.git import uncommitted
from plait.adapters.git.branches import Branches
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.fast_forward import FastForward
from plait.adapters.git.merge_tree import TreeMerge
from plait.adapters.git.program import readable
from plait.adapters.git.rebasing import Onto
from plait.adapters.git.uncommitted import Edits
from plait.core.configuration import Configuration
from plait.core.findings.contents import publishable
from plait.core.plan.commit_messages import commit_message
from plait.core.wording import conflicts
from plait.runtime import steering
from plait.runtime.journal import JournalError
from plait.runtime.session import PlanSession
from plait.system.control import PlanControl
from plait.system.delivered_findings import findings_in, new_to, reported_findings, require_consent
from plait.system.delivery import PlanWork, deliverable, other_commits, rebasing_note, require_done
from plait.system.delivery_checks import DeliveryChecks
from plait.system.moved_branch import cancel_merges, settle
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.commands import Applied, Apply
from plait_protocol.errors import PlaitError
from plait_protocol.records import PlanRecord, Report
from plait_protocol.values import Delta, Finding

_UNSIGNED = "You sign your commits, and the plan's are unsigned. `plait apply --squash` makes one signed commit."


class _Target(NamedTuple):
    """Where `apply` moves the checkout."""

    commit: str
    is_new: bool  # `commit` is a squash or a merge of `apply`'s own, so it can be signed
    tree: str  # the files that the check must pass on
    edits: Edits | None  # the user's uncommitted edits, which are carried across
    left_uncommitted: Sequence[str] = ()  # the files whose changes rest on those edits, and so cannot be committed


def apply(
    control: PlanControl,
    plan_id: str,
    command: Apply,
    current: Configuration,
    on_check: Callable[[PlanRecord], None],
    wait: Callable[[str], Report],
) -> Applied:
    """`current` is what a new plan would get. `wait` waits for a plan, which a conflict with the checkout starts."""
    store, repository = control.store, control.project.repository
    if not store.journal.ending(plan_id):  # refuse it now, and not after a wait for its lock
        require_done(store.outline(plan_id), command.unchecked)
    control.runner.wait_until_gone(plan_id)
    with control.locked(plan_id):  # so that nobody reopens it meanwhile
        steering.require_fresh(command, store.journal, plan_id)
        fold = store.fold(plan_id)
        plan, recorded = fold.report.plan, fold.report.plan.applied
        store.read_applied(plan)
        work = deliverable(repository, store, fold.report, command.unchecked)
        checks = DeliveryChecks(control.runner, fold, current, on_check)
        reply = _apply(work, fold.report, command, checks, lambda: settle(control, wait, work, checks.configuration))
        Branches(work.history.repository, plan_id).remove({}, pins=plan.status == "done" and not fold.report.shortfall)
        if not (recorded and plan.applied):
            with suppress(JournalError):  # the work is applied, so a full disk must not look like a failure
                PlanSession(store.journal, plan_id).commit([e.PlanApplied(reply.commit, reply.unchecked)], time.time())
    conversation = store.conversation(plan.conversation_id) if reply.changed_files else None
    cancel_merges(control, wait, conversation.plan_ids if conversation else [plan_id])
    return reply


def _apply(
    work: PlanWork, report: Report, command: Apply, checks: DeliveryChecks, settle_conflicts: Callable[[], Report]
) -> Applied:
    repository, plan = work.history.repository, work.plan
    checkout = Checkout(repository)
    head, branch = checkout.settled_head(), checkout.branch()
    name = branch and readable(branch)
    if not plan.applied:
        work.refuse_if_reverted()
    has_tip = repository.is_ancestor(work.tip, head)
    if branch == plan.branch or (has_tip and not plan.applied and work.tip != plan.base):
        raise PlaitError(
            f"You are on {name}, which is Plait's own branch. Switch to the one that should get the work "
            f"(`git switch -`), then run `plait apply {plan.id}`."
        )
    is_empty = work.tip == plan.base and not plan.has_work
    why = f"Plan {plan.id} has no work" if is_empty else f"{name or 'Your checkout'} has all of plan {plan.id} already"
    unchanged = Applied(head, f"{why}, so nothing changed.", name)
    if plan.applied or has_tip:
        return unchanged

    onto, start = work.onto_checkout(), work.on_uncommitted
    merge, reported = onto.merge(work.tip), reported_findings(report, squash=command.squash)
    checked_tree = repository.tree(plan.commit or "")
    settled = [*report.settled_earlier, *conflicts.settled(report.conflicts)]
    if start:
        target = _target_on_uncommitted(work, onto, command, head, merge, start)
    else:
        tree = merge.tree
        if merge.conflicts:
            if not command.despite:  # before a model is paid, and before there is a second plan to apply in its place
                require_consent(command, work.tip, reported, "applied")
            settlement = settle_conflicts()
            settled += conflicts.settled(settlement.conflicts)
            tree = checked_tree = repository.tree(settlement.plan.commit or "")
        commit, is_new = _commit(work, onto, command, tree, has_conflicts=bool(merge.conflicts))
        target = _Target(commit, is_new, tree, uncommitted.across(repository, head, commit))
    result = target.commit
    if result == head and not (target.edits and target.edits.paths):
        return unchanged

    findings = findings_in(repository, reported, head, result) + other_commits(plan, onto)
    findings = checks.with_hooks(repository, findings, head, result)
    require_consent(command, work.tip, findings, "applied")
    is_new_to_the_check = target.tree != checked_tree
    if plan.check_command and is_new_to_the_check and not command.unchecked:
        tried = repository.commit(target.tree, [result], "With uncommitted edits\n", at=1) if start else result
        findings += new_to(findings, checks.require_check(head, tried))
    if checkout.signs_commits():
        if target.is_new:
            result = checkout.signed(result)
        if not command.squash:
            findings.append(Finding(FindingKind.UNSIGNED_COMMITS, None, None, _UNSIGNED))

    FastForward(repository).run(plan.id, head, result, target.edits)
    notes = [f"Applied plan {plan.id} to {name or 'your detached HEAD'}, which is now at {result[:10]}."]
    notes += [rebasing_note(onto), _uncommitted_note(target.left_uncommitted) if start else ""]
    changed = tuple(map(readable, repository.changed_paths(head, result)))
    unchecked = bool(plan.check_command) and command.unchecked and (is_new_to_the_check or plan.check != "passed")
    return Applied(result, " ".join(filter(None, notes)), name, changed, tuple(findings), tuple(settled), unchecked)


def _target_on_uncommitted(
    work: PlanWork, onto: Onto, command: Apply, head: str, merge: TreeMerge, start: str
) -> _Target:
    """For a plan that began on `start`, a commit of the user's edits. Those edits must stay uncommitted.

    The working tree gets all of the plan's work, and the commit gets each file that merges without the edits.
    """
    repository = onto.repository
    before = uncommitted.working_tree(repository, untracked=True)
    after = uncommitted.merged(repository, before, Delta(work.tip, start))
    left_out = [path for conflict in merge.conflicts for path in conflict.paths]
    tree = repository.edited(merge.tree, {path: repository.entry(head, path) for path in left_out})
    commit, is_new = _commit(work, onto, command, tree, has_conflicts=bool(merge.conflicts))
    touched = {*repository.changed_paths(before, after), *repository.changed_paths(head, commit)}
    paths = touched.intersection([*repository.changed_paths(head, before), *left_out])
    return _Target(commit, is_new, after, uncommitted.carried(repository, head, commit, paths, before, after), left_out)


def _uncommitted_note(left_out: Sequence[str]) -> str:
    note = "Your own edits are still uncommitted, and the plan's work may need them."
    files = ", ".join(map(readable, left_out))
    return f"{note} Its changes to {files} rest on them, and so are uncommitted too." if files else note


def _commit(work: PlanWork, onto: Onto, command: Apply, tree: str, *, has_conflicts: bool) -> tuple[str, bool]:
    """The commit with `tree` to move the checkout to, and whether that is a squash or a merge of `apply`'s own."""
    repository, head, plan = onto.repository, onto.head, work.plan
    if tree == repository.tree(head) and (command.squash or onto.left_behind):
        return head, False
    if command.squash or (onto.left_behind and has_conflicts):
        return repository.commit(tree, [head], work.squash_message(command)), True
    if onto.left_behind:
        return onto.rebased(work.tip), False
    if repository.is_ancestor(head, work.tip):
        return work.tip, False
    message = commit_message(f"Merge branch '{plan.branch}'", publishable(plan.request), plan=plan.id)
    return repository.commit(tree, [head, work.tip], message), True
