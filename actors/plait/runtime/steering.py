"""Carries out a decision on a plan, by taking the steps that `core/plan/lifecycle.py` gives for it.

The system and the simulator both run this code, and differ only in their `PlanHandle`. A plan is either running in
this process, or at rest with its lock held here. Two steps change which: `Release` and `FinishStop`. The decision is
then sent again, and gets new steps for the plan as it now is.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from plait.core.addresses import Address
from plait.core.configuration import Configuration
from plait.core.messages import ActorCommand, Reopen, ResolveConflict
from plait.core.plan import lifecycle
from plait.core.plan.lifecycle import FinishStop, LifecycleStep, Refuse, Release, SendToActor, TakeUp, Tidy
from plait.core.plan.staleness import refuse_if_stale
from plait.runtime import streams
from plait.runtime.ports import Log
from plait.runtime.session import PlanSession
from plait_protocol.commands import Decision, Resume, Steering
from plait_protocol.errors import PlaitError
from plait_protocol.events import PlanTakenUp
from plait_protocol.fold import PlanFold


class PlanHandle(Protocol):
    """One plan, and the effects that a decision can have on it."""

    plan_id: str
    log: Log
    running: bool

    def now(self) -> float: ...

    def fold(self) -> PlanFold: ...

    def prepare(self, fold: PlanFold, decision: Steering) -> Steering | ResolveConflict:
        """Does what the decision needs from the repository, and returns the decision as an actor takes it."""

    def resume_settings(self, fold: PlanFold, resume: Resume) -> Configuration: ...

    def taken_up_event(self, fold: PlanFold, configuration: Configuration) -> PlanTakenUp: ...

    def ask(self, actor: Address, command: ActorCommand) -> None:
        """Has an actor of the running plan decide a command."""

    def run(self, taken_up: PlanTakenUp) -> None: ...

    def release(self) -> None: ...

    def tidy(self) -> None: ...

    def after_end(self, then: Callable[[], None]) -> None:
        """Calls `then` once the plan that `run` started has ended, and has no owner."""

    def send_again(self, decision: Steering | Resume) -> None: ...


def carry_out(decision: Steering | Resume, plan: PlanHandle) -> LifecycleStep:
    """Returns the last step that it took."""
    require_fresh(decision, plan.log, plan.plan_id)
    fold = plan.fold()
    if isinstance(decision, Resume):
        steps = [lifecycle.resume_step(fold, plan.resume_settings(fold, decision), decision, running=plan.running)]
    else:
        steps = lifecycle.command_steps(fold, plan.prepare(fold, decision), running=plan.running)
    for step in steps:
        match step:
            case SendToActor(actor, command) if plan.running:
                plan.ask(actor, command)
            case SendToActor(actor, command):
                PlanSession(plan.log, plan.plan_id).decide_at_rest(actor, command, plan.now())
            case Release():
                plan.release()
                plan.send_again(decision)
            case TakeUp(configuration, reopen):
                take_up(plan, plan.taken_up_event(fold, configuration), reopen)
            case FinishStop(taken_up, reopen):
                if take_up(plan, taken_up, reopen):
                    plan.after_end(partial(_after_stop, decision, plan))
            case Tidy():
                plan.tidy()
            case Refuse(reason):
                raise PlaitError(reason)
    return steps[-1]


def require_fresh(decision: Decision, log: Log, plan_id: str) -> None:
    refuse_if_stale(decision, partial(log.read, streams.of_plan(plan_id)))


def take_up(plan: PlanHandle, taken_up: PlanTakenUp, reopen: Reopen | None) -> bool:
    """Runs a plan that is at rest, unless it stays ended. Says whether it runs."""
    if runs := PlanSession(plan.log, plan.plan_id).take_up(taken_up, reopen, plan.now()):
        plan.run(taken_up)
    return runs


def _after_stop(decision: Steering | Resume, plan: PlanHandle) -> None:
    """Goes on with a resume, unless the plan is still stopping: it crashed again, or its system is closing."""
    if isinstance(decision, Resume) and not plan.fold().stopping:
        plan.send_again(replace(decision, seen=None))  # finishing the stop may itself have reopened the plan
