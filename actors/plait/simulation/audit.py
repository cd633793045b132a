"""The invariants that must hold once every plan is at rest."""

from collections import deque

import msgspec

from plait.core.actor_factory import create_core
from plait.core.addresses import Address
from plait.runtime.dispatcher import PlanActors
from plait.simulation.fake_model import BY_ATTEMPT, own_file
from plait.simulation.invariants import PlanMonitor
from plait.simulation.violation import require
from plait_protocol.codes import Reason
from plait_protocol.events import Event, decode_event
from plait_protocol.fold import fold_plan


def audit_actors(running: PlanActors) -> None:
    """Each live actor's state must equal that of a new core which has folded the same events."""
    for name, actor in running.actors.items():
        rebuilt = create_core(name, running.session.context)
        for event in running.session.heard_by(name, 0):
            if event.seq <= actor.shell.cursor:
                rebuilt.apply(event)
        require(_same(rebuilt, actor.shell.core, set()), f"the folded log equals the live state of {name.name}")


def audit_plan(monitor: PlanMonitor, events: list[Event]) -> None:
    report, workspace = monitor.report, monitor.workspace
    stored = fold_plan(decode_event(msgspec.json.encode(event)) for event in events)
    require(stored and stored.report == report, "the stored log folds to the live records")
    require(
        report.tokens.spent + report.tokens.reserved >= workspace.billed, "no fewer tokens are counted than were billed"
    )
    require(workspace.billed <= report.tokens.budget, "the budget holds")
    require(report.tokens.max_cost is None or workspace.billed_cost <= report.tokens.max_cost, "max-cost holds")
    if report.plan.reason == Reason.CRASHED:
        return
    require(report.tokens.reserved == 0, "no reservation is left open")
    if not report.ended:
        require(report.paused, "every plan has finished or waits for a person")
        _audit_pause(monitor)
        return
    require(all(subtask.status in ("done", "error") for subtask in report.subtasks), "every subtask has joined")
    require(all(approval.status != "pending" for approval in report.approvals), "no approval outlives its subtask")
    require(all(question.status != "pending" for question in report.questions), "no question outlives its agent")
    require(not report.limit_waits, "no wait for a limit outlives its agent")
    kept_for_a_person = {Address.case(conflict.case) for conflict in report.conflicts if report.plan.status == "error"}
    kept_for_a_person |= monitor.uncommitted
    require(workspace.leases.keys() <= kept_for_a_person, f"no worktree is leaked: {list(workspace.leases)}")
    if report.plan.status == "done" and not report.subtasks:
        require(report.plan.answer and not workspace.branch, "a question gets an answer, and no branch")
    elif report.plan.status == "done":
        _audit_done(monitor)
        monitor.truth.audit_findings()


def _audit_pause(monitor: PlanMonitor) -> None:
    report, waiting_for = monitor.report, monitor.report.plan.waiting_for
    asked = any(approval.status == "pending" for approval in report.approvals)
    pending = [conflict for conflict in report.conflicts if conflict.resolution == "pending"]
    final = all(subtask.merged or subtask.reason for subtask in report.subtasks)
    escalated = any(conflict.escalated and (final or conflict.conflict_type == "file") for conflict in pending)
    # A resume may give an escalated conflict to a Reviewer, which then waits for the budget or a limit.
    escalated &= "conflict" in waiting_for or {"budget", "limit"}.isdisjoint(waiting_for)
    questioned = any(question.status == "pending" for question in report.questions)
    waits = {"approval": asked, "conflict": escalated, "question": questioned, "plan": report.plan.proposed}
    require(all(due == (wait in waiting_for) for wait, due in waits.items()), "a pause says what it waits for")
    require("limit" not in waiting_for or report.limit_waits, "a pause for a limit says whose, and until when")


def _audit_done(monitor: PlanMonitor) -> None:
    report, workspace = monitor.report, monitor.workspace
    plan = report.plan
    require(all(conflict.resolution != "pending" for conflict in report.conflicts), "done means no open conflict")
    if plan.check_command:
        checked = monitor.fold.settings.check, workspace.repository.tree_id(plan.commit) if plan.commit else ""
        require(plan.check == "passed" and checked in monitor.passed, "done means that this very tree was checked")
    else:
        require("UNCHECKED" in plan.summary, "a plan with no check says so")
    require(all(subtask.output for subtask in report.subtasks if not subtask.reason), "an empty reply is no answer")
    require(all(subtask.id in plan.summary for subtask in report.shortfall), "the summary names what failed")
    if plan.commit is None:
        return
    tree = workspace.repository.trees[plan.commit]
    require(workspace.branch == plan.commit, "the plan branch is at the checked commit")
    require(not (plan.check_command and workspace.checks.failures(tree)), "done means that the check passes")
    for subtask in report.subtasks:
        lines = tree.get(own_file(subtask.id), ())
        if subtask.reason:
            require(not lines, "failed or dropped work is not in the result")
        else:
            require(
                subtask.merged and set(monitor.edits[subtask.id]) <= set(lines), "each successful subtask is merged"
            )
            chosen = [str(each.number) for each in subtask.attempts if each.chosen]
            authors = {line.partition(BY_ATTEMPT)[2] for line in lines} - {""}
            require(len(chosen) == 1 and authors <= {*chosen}, "one attempt lands, and the record says which")
            require(len(set(lines)) == len(lines), "each subtask's work is in the result once")
            require(
                not any(other.reason for other in report.subtasks if other.id in subtask.deps),
                "a merged subtask's dependencies are merged too",
            )


def _same(one: object, other: object, seen: set[int]) -> bool:
    """Compares by value, also objects that define no `==`. `seen` breaks reference cycles."""
    if one is other or id(one) in seen:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return list(one) == list(other) and all(_same(one[key], other[key], seen) for key in one)
    if isinstance(one, list | deque) and isinstance(other, list | deque):
        return one == other or (
            len(one) == len(other) and all(_same(a, b, seen) for a, b in zip(one, other, strict=True))
        )
    if hasattr(one, "__dict__") and type(one) is type(other):
        seen.add(id(one))
        return one == other or _same(vars(one), vars(other), seen)
    return one == other
