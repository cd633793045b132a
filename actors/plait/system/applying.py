"""Carries out `Apply`. The result is built and checked aside, so that the checkout only ever fast-forwards."""

import time
from collections.abc import Callable
from contextlib import suppress

from plait.adapters.git import uncommitted
from plait.adapters.git.branches import Branches
from plait.adapters.git.checkout import Checkout
from plait.adapters.git.fast_forward import FastForward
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
from plait.system.delivered_findings import findings_in, new_to, require_consent
from plait.system.delivery import Work, deliverable, other_commits, rebasing_note
from plait.system.delivery_checks import DeliveryChecks
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.commands import Applied, Apply
from plait_protocol.errors import PlaitError
from plait_protocol.records import PlanRecord, Report
from plait_protocol.values import Delta, Finding

_UNSIGNED = "You sign your commits, and the plan's are unsigned. `plait apply --squash` makes one signed commit."


Settle = Callable[[Work, Configuration], Report]  # see `moved_branch.settle`


def apply(
    control: PlanControl,
    plan_id: str,
    command: Apply,
    current: Configuration,
    on_check: Callable[[PlanRecord], None],
    settle: Settle,
) -> Applied:
    store, repository = control.store, control.project.repository
    if not (report := store.fold(plan_id).report).ended:  # it is refused now, and not after a wait for its lock
        deliverable(repository, store, report, command.unchecked)
    control.runner.wait_until_gone(plan_id)
    with control.locked(plan_id):  # so that nobody reopens it meanwhile
        steering.require_fresh(command, store.journal, plan_id)
        fold = store.fold(plan_id)
        plan, recorded = fold.report.plan, fold.report.plan.applied
        store.read_applied(plan)
        work = deliverable(repository, store, fold.report, command.unchecked)
        reply = _apply(work, fold.report, command, DeliveryChecks(control.runner, fold, current, on_check), settle)
        Branches(work.history.repository, plan_id).remove({}, pins=plan.status == "done" and not fold.report.shortfall)
        if not (recorded and plan.applied):
            with suppress(JournalError):  # the work is applied, so a full disk must not look like a failure
                PlanSession(store.journal, plan_id).commit([e.PlanApplied(reply.commit, reply.unchecked)], time.time())
    return reply


def _apply(work: Work, report: Report, command: Apply, checks: DeliveryChecks, settle: Settle) -> Applied:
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
    unchanged = Applied(head, f"{name or 'Your checkout'} has all of plan {plan.id} already, so nothing changed.", name)
    if plan.applied or has_tip:
        return unchanged
    onto, start, settlement = work.onto_checkout(), work.on_uncommitted, None
    reported = [each for each in report.findings if not (command.squash and each.only_in_history)]
    merge, checked = onto.merge(work.tip), repository.tree(plan.commit or "")
    if start:
        own = uncommitted.working_tree(repository, untracked=True)
        with_own = uncommitted.merged(repository, own, Delta(work.tip, start))
        left_out = [path for conflict in merge.conflicts for path in conflict.paths]  # only the user can commit those
        tree = repository.edited(merge.tree, {path: repository.entry(head, path) for path in left_out})
    elif merge.conflicts:
        if not command.despite:  # before a model is paid, and before there is a second plan to apply in its place
            require_consent(command, work.tip, reported, "applied")
        settlement = settle(work, checks.configuration)
        tree = checked = repository.tree(settlement.plan.commit or "")
    else:
        tree = merge.tree
    result, is_new = _result(work, onto, command, tree, has_conflicts=bool(merge.conflicts))
    if start:
        touched = {*repository.changed_paths(own, with_own), *repository.changed_paths(head, result)}
        paths = touched.intersection([*repository.changed_paths(head, own), *left_out])
        edits: Edits | None = uncommitted.carried(repository, head, result, paths, own, with_own)
        tree = with_own
    else:
        edits = uncommitted.across(repository, head, result)
    if result == head and not (edits and edits.paths):
        return unchanged
    findings = findings_in(repository, reported, head, result) + other_commits(plan, onto)
    findings = checks.with_hooks(repository, findings, head, result)
    require_consent(command, work.tip, findings, "applied")
    if plan.check_command and not command.unchecked and tree != checked:
        tried = repository.commit(tree, [result], "With uncommitted edits\n", at=1) if start else result
        findings += new_to(findings, checks.require_check(head, tried))
    if checkout.signs_commits():
        result = checkout.signed(result) if is_new else result
        findings += [] if command.squash else [Finding(FindingKind.UNSIGNED_COMMITS, None, None, _UNSIGNED)]
    FastForward(repository).run(plan.id, head, result, edits)
    notes = [f"Applied plan {plan.id} to {name or 'your detached HEAD'}, which is now at {result[:10]}."]
    notes += [rebasing_note(onto), _uncommitted_note(left_out) if start else ""]
    changed = tuple(map(readable, repository.changed_paths(head, result)))
    settled = (*report.settled_earlier, *conflicts.settled(report.conflicts))
    settled += tuple(conflicts.settled(settlement.conflicts) if settlement else ())
    unchecked = bool(plan.check_command) and command.unchecked and (tree != checked or plan.check != "passed")
    return Applied(result, " ".join(filter(None, notes)), name, changed, tuple(findings), settled, unchecked)


def _uncommitted_note(left_out: list[str]) -> str:
    note = "Your own edits are still uncommitted, and the plan's work may need them."
    files = ", ".join(map(readable, left_out))
    return f"{note} Its changes to {files} rest on them, and so are uncommitted too." if files else note


def _result(work: Work, onto: Onto, command: Apply, tree: str, *, has_conflicts: bool) -> tuple[str, bool]:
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
