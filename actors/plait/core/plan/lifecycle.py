"""What a command means for a plan, by whether an owner is running it. The system and the simulator take these steps."""

from dataclasses import dataclass

from msgspec.structs import replace

from plait.core.addresses import COORDINATOR, MERGER, Address
from plait.core.messages import ActorCommand, Amend, Reopen, ResolveConflict, SetBudget
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.records import Report
from plait_protocol.settings import Settings


@dataclass(frozen=True)
class SendToActor:
    """Have an actor decide a command: live if the plan is running, and otherwise from the log."""

    to: Address
    command: ActorCommand


@dataclass(frozen=True)
class Release:
    """Stop the plan where it is, so that it can be taken up under other settings."""


@dataclass(frozen=True)
class TakeUp:
    """Have the Coordinator decide `reopen`. Unless the plan stays ended, run it under `settings`."""

    settings: Settings
    reopen: Reopen


@dataclass(frozen=True)
class FinishStop:
    """Run a plan that is stopping until it has ended, so that its work gets onto its branches."""

    taken_up: e.PlanTakenUp
    reopen: Reopen | None = None  # if it crashed on the way


@dataclass(frozen=True)
class Tidy:
    """Remove what a done plan still holds, in case a kill came first."""


LifecycleStep = SendToActor | Release | TakeUp | FinishStop | Tidy

Change = c.Edit | c.Drop | c.Redo


def carries_on(command: c.Command) -> bool:
    """Whether a person who gives this command to a plan at rest means the plan to go on. To stop a part is not to."""
    return isinstance(command, Change | c.Accept | c.Revise | c.Answer | c.Approve | c.Deny | c.Resolve)


def command_steps(fold: PlanFold, command: ActorCommand | Change, *, running: bool) -> list[LifecycleStep]:
    """At rest, a command takes effect at the next resume. Only stopping a whole plan cannot wait for that.

    After `Release`, ask again.
    """
    if isinstance(command, Change):
        return [Release() if running and fold.report.ended else SendToActor(COORDINATOR, Amend(command, running))]
    delivery = SendToActor(_addressee(command, fold.report), command)
    return [delivery, FinishStop(_as_it_was(fold))] if _stops_plan(command, fold.report) and not running else [delivery]


def _stops_plan(command: ActorCommand, report: Report) -> bool:
    if isinstance(command, c.Deny):  # a plan can do without a host, but not without the rest that it asks for
        needed = (each.id for each in report.approvals if not (each.subtask_id or each.host))
        return command.approval_id in needed
    return isinstance(command, c.Cancel) and command.subtask_id is None


def resume_step(fold: PlanFold, settings: Settings, resume: c.Resume, *, running: bool) -> LifecycleStep:
    """The next step of a resume under `settings`. After `Release` or `FinishStop`, ask again."""
    report = fold.report
    if running and (change := _live_change(fold, settings, resume)):
        return SendToActor(COORDINATOR, change)
    if running and not (report.paused or report.ended):
        raise PlaitError(f"Plan {report.plan.id} is already running. Follow it with `plait events --follow`.")
    if running:
        return Release()
    if fold.stopping:
        return FinishStop(_as_it_was(fold), Reopen(retry=False))
    failures = {subtask.reason for subtask in report.shortfall if subtask.status == "error"}
    if report.plan.status == "done" and not (resume.only or (resume.retry and failures) or "commit_failed" in failures):
        return Tidy()
    recheck = (settings.check or "").strip() != (fold.settings.check or "")
    return TakeUp(settings, Reopen(resume.retry, recheck, resume.skip_stopped, resume.only))


def _live_change(fold: PlanFold, settings: Settings, resume: c.Resume) -> SetBudget | None:
    """What a resume asks for, if a running plan can take it. A first cost limit needs prices, and so a new start."""
    report, given = fold.report, {name.replace("_", "-") for name in resume.settings}
    if not given or given - {"budget", "max-cost"} or resume.retry or resume.only or report.ended:
        return None
    if "max-cost" in given and None in (fold.settings.max_cost, settings.max_cost):
        return None
    if report.paused and ("limit" in report.plan.waiting_for or report.tokens.short_of == "prices"):
        return None  # only a new start ends those waits
    return SetBudget(settings.budget if "budget" in given else None, settings.max_cost if "max-cost" in given else None)


def _as_it_was(fold: PlanFold) -> e.PlanTakenUp:
    """A stop runs no model and no command, so it needs nothing from the user's present settings."""
    return replace(fold.taken_up, settings=fold.settings)


def _addressee(command: ActorCommand, report: Report) -> Address:
    if isinstance(command, c.Approve | c.Deny):
        asked = next((approval for approval in report.approvals if approval.id == command.approval_id), None)
        if asked is None:
            raise PlaitError(f"There is no approval {command.approval_id}. `plait status` lists them.")
        return COORDINATOR if asked.subtask_id is None else Address.subtask(asked.subtask_id)
    if isinstance(command, c.Answer):
        question = next((question for question in report.questions if question.id == command.question_id), None)
        if question is None:
            raise PlaitError(f"There is no question {command.question_id}. `plait status` lists them.")
        return COORDINATOR if question.subtask_id is None else Address.subtask(question.subtask_id)
    return MERGER if isinstance(command, ResolveConflict) else COORDINATOR
