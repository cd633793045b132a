"""A user who answers what is asked, changes the plan, tops up, cancels and resumes, at any moment."""

import zlib
from functools import partial
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from plait.core.addresses import Address
from plait.core.messages import ResolveConflict
from plait.core.plan.lifecycle import resumes_after
from plait.core.plan_context import PlanContext
from plait.simulation.fake_repository import marked
from plait.simulation.fake_runtime import FakeRuntime
from plait.simulation.invariants import PlanMonitor
from plait.simulation.scenario import FaultKind, Scenario
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.records import ApprovalRecord, ConflictRecord, Report
from plait_protocol.settings import Price
from plait_protocol.values import Choice, Plan, SubtaskSpec

T = TypeVar("T")

ANSWER = "That way."
_ASKING = (e.AiApprovalRequired, e.CaseEscalated, e.QuestionAsked, e.PlanProposed)
_USER_FAULTS: tuple[FaultKind, ...] = (
    *("cancel_plan", "cancel_subtask", "tell", "top_up", "raise_cost", "revoke_rule"),
    *("accept", "revise", "edit", "drop", "redo", "pick"),
)


class Controls(Protocol):
    """What a user can see of the system, and do to it."""

    monitors: list[PlanMonitor]
    owned: set[str]  # the plans that are running

    def send(self, monitor: PlanMonitor, decision: c.Steering | c.Resume) -> None: ...


class FakeUser:
    def __init__(self, scenario: Scenario, runtime: FakeRuntime, controls: Controls) -> None:
        self._scenario, self._runtime, self._controls = scenario, runtime, controls
        self._resumes = [script.resumes for script in scenario.plans]
        self._afterwards = [list(script.afterwards) for script in scenario.plans]
        self._budgets: dict[str, int] = {}  # the highest ever asked for, since a top-up may arrive late
        self._hand_edits: dict[str, ResolveConflict] = {}  # by conflict

    def observe(self, monitor: PlanMonitor, event: e.Event) -> None:
        if self._scenario.user == "prompt" and isinstance(event, _ASKING):
            self._runtime.later(self._runtime.jitter() * 3, partial(self._answer_all, monitor), outside=True)

    def act_on_faults(self) -> None:
        for kind in _USER_FAULTS:
            if kind in self._runtime.due_faults and (fault := self._runtime.take(kind)):
                monitor = self._controls.monitors[fault.which % len(self._controls.monitors)]
                match kind:
                    case "revoke_rule":
                        _revoke_rules(monitor)
                    case "raise_cost":
                        self._raise_cost(monitor)
                    case "top_up":
                        self._raise_budget(monitor, 40 * fault.which)
                    case _:
                        self._steer(monitor, kind, fault.which // 3, lag=self._choose(f"lag {fault}", 0, 0, 0, 10, 60))

    def act_at_rest(self) -> bool:
        """When nothing moves: does one thing for each plan that needs it, and says whether there was any."""
        if self._scenario.user == "absent":
            return False
        acted = False
        for number, monitor in enumerate(self._controls.monitors):
            report = monitor.report
            if report.paused:
                self._end_pause(monitor)
                acted = True
            elif report.ended and self._resumes[number] and (report.plan.status == "error" or report.shortfall):
                self._resumes[number] -= 1
                retry = self._choose(f"retry {self._resumes[number]}", True, True, False)
                self._resume(monitor, retry, skip_stopped=self._choose("skip", False, True))
                acted = True
            elif report.ended and self._afterwards[number]:
                while self._afterwards[number]:  # one after the other, and then one resume
                    which = self._choose(f"afterwards {len(self._afterwards[number])}", *range(60))
                    self._steer(monitor, self._afterwards[number].pop(), which)
                acted = True
        return acted

    def _end_pause(self, monitor: PlanMonitor) -> None:
        tokens = monitor.report.tokens
        if answers := self._answers(monitor):
            self._send(monitor, answers[0])
        elif "limit" in monitor.report.plan.waiting_for:
            self._resume(monitor)
        elif tokens.short_of == "prices":
            self._resume(monitor, prices=monitor.fold.settings.prices | {tokens.unpriced: Price(1, 1)})
        elif tokens.short_of == "max-cost":
            self._raise_cost(monitor)
        else:
            self._raise_budget(monitor, 3000 + tokens.budget)

    def _raise_cost(self, monitor: PlanMonitor) -> None:
        if (max_cost := monitor.report.tokens.max_cost) is not None and not monitor.report.ended:
            self._resume(monitor, max_cost=2 * (max_cost or 0.01))

    def _steer(self, monitor: PlanMonitor, kind: FaultKind, which: int, lag: int = 0) -> None:
        """The user has not seen the last `lag` events. As on the page, a decision may resume a plan at rest."""
        report = monitor.report
        self._send(monitor, decision := _decision(report, kind, which), max(report.seq - lag, 0))
        if resumes_after([decision], running=report.plan.id in self._controls.owned, ended=report.ended):
            self._runtime.later(0, partial(self._resume, monitor), outside=True)

    def _send(self, monitor: PlanMonitor, decision: c.Steering | c.Resume, seen: int | None = None) -> None:
        self._controls.send(monitor, replace(decision, seen=monitor.report.seq if seen is None else seen))

    def _resume(self, monitor: PlanMonitor, retry: bool = False, skip_stopped: bool = False, **settings: Any) -> None:
        self._send(monitor, c.Resume(monitor.report.plan.id, retry, settings, skip_stopped))

    def act_after_kill(self, monitor: PlanMonitor) -> None:
        if monitor.report.ended:
            return
        action, seq = monitor.workspace.script.after_kill, monitor.report.seq
        steps: tuple[FaultKind | None, ...] = ("cancel_subtask", "cancel_subtask", "edit", "redo", None, None, None)
        if not self._scenario.comparable and (kind := self._choose(f"after kill {seq}", *steps)):
            self._steer(monitor, kind, seq)  # a kill can leave the plan between any two commits
        if action == "resume":
            self._resume(monitor, **self._resume_flags(monitor))
            return
        if action == "revoke_and_cancel":
            _revoke_rules(monitor)
        self._runtime.injected["cancel_at_rest"] += 1
        self._controls.send(monitor, c.Cancel())

    def _raise_budget(self, monitor: PlanMonitor, by: int) -> None:
        plan_id = monitor.report.plan.id
        self._budgets[plan_id] = max(self._budgets.get(plan_id, 0), monitor.report.tokens.budget) + by
        self._resume(monitor, budget=self._budgets[plan_id])

    def _resume_flags(self, monitor: PlanMonitor) -> dict[str, Any]:
        if self._scenario.comparable:
            return {}
        options: list[dict[str, Any]] = [
            {},
            {},
            {},
            {"review": "auto"},
            {"yes": True},
            {"retry": True},
            {"unattended": True},
        ]
        if monitor.fold.settings.check:  # a new check matters most once the old one has passed
            options += [{"check": "another check"}] * (6 if monitor.passed else 1)
        return self._choose(f"flags {monitor.report.seq}", *options)

    def _answer_all(self, monitor: PlanMonitor) -> None:
        for command in self._answers(monitor):
            self._send(monitor, command)

    def _answers(self, monitor: PlanMonitor) -> list[c.Steering]:
        report = monitor.report
        approvals = sorted((a for a in report.approvals if a.status == "pending"), key=lambda approval: approval.id)
        conflicts = [
            conflict for conflict in report.conflicts if conflict.escalated and conflict.resolution == "pending"
        ]
        answers = [
            *map(self._approve_or_deny, approvals),
            *(self._resolve(monitor, conflict) for conflict in conflicts),
        ]
        answers += [c.Answer(question.id, ANSWER) for question in report.questions if question.status == "pending"]
        if report.plan.proposed:
            revises = monitor.steering.revisions < self._choose("revisions", 0, 0, 1, 2)
            revises &= PlanContext.of(monitor.fold).has("planner")
            answers.append(c.Revise("Add one more.") if revises else c.Accept())
        return answers

    def _approve_or_deny(self, approval: ApprovalRecord) -> c.Steering:
        id = approval.id
        answers: list[c.Steering] = [c.Approve(id), c.Approve(id), c.Approve(id, always=True), c.Deny(id, "Not that.")]
        return self._choose(id, *answers)

    def _resolve(self, monitor: PlanMonitor, conflict: ConflictRecord) -> c.Steering:
        workspace, holder = monitor.workspace, Address.case(conflict.case)
        choices: list[Choice] = ["b", "a"] if conflict.subtask_b else ["b"]
        if conflict.recommendation:
            choices += ["merged", "merged"]
        if conflict.worktree and holder in workspace.leases:
            choices += ["manual"]
        choice = self._choose(conflict.id, *choices)
        if "manual" in choices and (choice == "manual" or self._choose(f"edits {conflict.case}", False, False, True)):
            files = dict(workspace.repository.trees[conflict.start])
            workspace.checks.fix(files, f"by hand in case {conflict.case}")
            monitor.truth.resolutions.edit_by_hand(conflict, files)
            unchanged = files == workspace.repository.trees[conflict.start]
            commit = conflict.start if unchanged else workspace.repository.commit(files)
            self._hand_edits[conflict.id] = ResolveConflict(conflict.id, "manual", commit, marked(files))
        return c.Resolve(conflict.id, choice)

    def resolution(self, resolve: c.Resolve) -> ResolveConflict:
        """What the system makes of a `Resolve`, by reading the conflict's worktree."""
        id = resolve.conflict_id
        return self._hand_edits[id] if resolve.resolution == "manual" else ResolveConflict(id, resolve.resolution)

    def _choose(self, about: str, *options: T) -> T:
        return options[zlib.crc32(f"{self._scenario.user_seed} {about}".encode()) // 7 % len(options)]


def _decision(report: Report, kind: FaultKind, which: int) -> c.Steering:
    """The decision that a fault stands for. `which` picks the subtask, and one of several decisions of that kind."""
    failed = [subtask.id for subtask in report.subtasks if subtask.reason] if kind == "redo" and which % 3 else []
    tried = [subtask.id for subtask in report.subtasks if subtask.attempts[1:]] if kind == "pick" else []
    ids = failed or tried or [subtask.id for subtask in report.subtasks] or ["nobody"]
    id = ids[which % len(ids)]
    decisions: dict[FaultKind, list[c.Steering]] = {
        "cancel_plan": [c.Cancel()],
        "cancel_subtask": [c.Cancel(subtask_id=id)],
        "tell": [c.Tell(id, "Mind the edge cases.")],
        "accept": [c.Accept()],
        "revise": [c.Revise("Add one more.")],
        "edit": [c.Edit(_edited(report.as_plan(), id, which // 5))],
        "drop": [c.Drop(id)],
        "redo": [c.Redo(id), c.Redo(id, "Do it better.")],
        "pick": [c.Pick(id, 1 + which // 7 % 3)],
    }
    return decisions[kind][which % len(decisions[kind])]


def _edited(plan: Plan, id: str, which: int) -> Plan:
    """Adds a subtask after the subtask `id`, or changes `id`, or takes `id` out."""
    specs = plan.subtasks
    if which % 3 == 0:
        specs += (SubtaskSpec(f"added{len(specs)}", "Update it", deps=(id,) if which % 2 else ()),)
    elif which % 3 == 1:
        specs = tuple(replace(spec, intent="Update it anew", deps=()) if spec.id == id else spec for spec in specs)
    else:
        specs = tuple(replace(s, deps=tuple(dep for dep in s.deps if dep != id)) for s in specs if s.id != id)
    return replace(plan, subtasks=specs)


def _revoke_rules(monitor: PlanMonitor) -> None:
    monitor.users_settings = replace(monitor.users_settings, allow=())
