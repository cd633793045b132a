"""What a decision means for a plan: the steps to take, which depend on whether an owner is running the plan.

A running plan has live actors, so a decision goes to one of them. A plan at rest has only its log, so the actor is
rebuilt from the log, decides, and leaves its effects for the next resume. Settings are fixed while one owner runs a
plan, so most resumes of a running plan first release it. `runtime/steering.py` takes these steps.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from plait.core.addresses import COORDINATOR, MERGER, Address
from plait.core.configuration import Configuration
from plait.core.messages import ActorCommand, Amend, Reopen, ResolveConflict, SetBudget
from plait.core.plan.requests import PLAN_REQUESTS
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.fold import PlanFold
from plait_protocol.records import Report, Tokens
from plait_protocol.settings import Settings


@dataclass(frozen=True)
class SendToActor:
    """Have an actor decide a command: live if the plan is running, and otherwise from the log."""

    to: Address
    command: ActorCommand


@dataclass(frozen=True)
class Release:
    """Stop the plan where it is, and then send the decision again, to the plan at rest."""


@dataclass(frozen=True)
class TakeUp:
    """Have the Coordinator decide `reopen`. Unless the plan stays ended, run it under `configuration`."""

    configuration: Configuration
    reopen: Reopen


@dataclass(frozen=True)
class FinishStop:
    """Run a plan that is stopping until it has ended, so that its work gets onto its branches."""

    taken_up: e.PlanTakenUp
    reopen: Reopen | None = None  # if it crashed on the way


@dataclass(frozen=True)
class Tidy:
    """Remove the worktrees and branches that a done plan still holds, in case a kill prevented that."""


@dataclass(frozen=True)
class Refuse:
    """Tell the sender that the decision was not taken, although the steps before this one were."""

    reason: str


LifecycleStep = SendToActor | Release | TakeUp | FinishStop | Tidy | Refuse


def resumes_after(decisions: Iterable[c.Decision], *, running: bool, ended: bool) -> bool:
    """Whether an attended host resumes the plan. `running` and `ended` describe the plan after the decisions."""
    return not (running or ended) and any(decision.carries_on for decision in decisions)


def has_lost_its_sandbox(fold: PlanFold, settings: Settings, *, confined: bool) -> bool:
    """A plan that began in a sandbox runs nothing without one, unless the user turns the sandbox off."""
    return fold.taken_up.confined and not confined and settings.sandbox != "off"


def command_steps(fold: PlanFold, command: c.Steering | ResolveConflict, *, running: bool) -> list[LifecycleStep]:
    """At rest, a command takes effect at the next resume. Only stopping a whole plan cannot wait for that."""
    if isinstance(command, c.Amendment):
        return [Release() if running and fold.report.ended else SendToActor(COORDINATOR, Amend(command, running))]
    steps: list[LifecycleStep] = [SendToActor(_addressee(command, fold.report), command)]
    if isinstance(command, ResolveConflict) and (worktree := command.worktree):
        steps.append(Refuse(f"The conflict had no worktree, and has one now. Edit {worktree}, and resolve again."))
    if _stops_plan(command, fold.report) and not running:
        steps.append(FinishStop(_as_it_was(fold)))
    return steps


def _stops_plan(command: ActorCommand, report: Report) -> bool:
    if isinstance(command, c.Deny):  # a plan can do without a host, but not without its other approvals
        needed = (each.id for each in report.approvals if not each.subtask_id and PLAN_REQUESTS[each.tool].stops_with)
        return command.approval_id in needed
    return isinstance(command, c.Cancel) and command.subtask_id is None


def resume_step(fold: PlanFold, configuration: Configuration, resume: c.Resume, *, running: bool) -> LifecycleStep:
    """The next step of a resume under `configuration`."""
    report, settings = fold.report, configuration.settings
    _refuse_spent_limits(report.tokens, settings, resume)
    if running and (change := _live_change(fold, settings, resume)):
        return SendToActor(COORDINATOR, change)
    if running and not (report.paused or report.ended):
        raise PlaitError(f"Plan {report.plan.id} is already running. Follow it with `plait events --follow`.")
    if running:
        return Release()
    if fold.stopping:
        return FinishStop(_as_it_was(fold), Reopen(retry=False))
    failures = (subtask.reason for subtask in report.shortfall if subtask.status == "error")
    has_more_to_run = resume.only or any(resume.retry or reason.runs_again for reason in failures if reason)
    if report.plan.status == "done" and not has_more_to_run:
        return Tidy()
    recheck = (settings.check or "").strip() != (fold.settings.check or "")
    return TakeUp(configuration, Reopen(resume.retry, recheck, resume.skip_stopped, resume.only))


def _given(resume: c.Resume) -> set[str]:
    return {name.replace("_", "-") for name in resume.settings}


def _refuse_spent_limits(tokens: Tokens, settings: Settings, resume: c.Resume) -> None:
    """A limit is the plan's total. One below what is spent was most likely meant as an amount to add."""
    given, cost = _given(resume), tokens.cost or 0
    if "budget" in given and settings.budget < tokens.spent:
        raise UsageError(f"The plan has spent {tokens.spent:,} tokens already. Give a total budget above that.")
    if "max-cost" in given and settings.max_cost is not None and settings.max_cost < cost:
        raise UsageError(f"The plan has cost ${cost:,.4f} already. Give a total max-cost above that.")


def _live_change(fold: PlanFold, settings: Settings, resume: c.Resume) -> SetBudget | None:
    """The new limits, if a running plan can take this resume. A first cost limit needs prices, and so a new start."""
    report, given = fold.report, _given(resume)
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


def _addressee(command: c.Steering | ResolveConflict, report: Report) -> Address:
    if isinstance(command, ResolveConflict):
        return MERGER
    if not isinstance(command, c.Response):
        return COORDINATOR
    requests = report.approvals if command.settles == "approval" else report.questions
    for asked in requests:
        if asked.id == command.settled_id:
            return COORDINATOR if asked.subtask_id is None else Address.parse(asked.agent)
    raise command.unknown()
