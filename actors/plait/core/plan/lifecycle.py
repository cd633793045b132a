"""What a command means for a plan, by whether an owner is running it. The system and the simulator take these steps."""

from dataclasses import dataclass

from msgspec.structs import replace

from plait.core import cluster, presets
from plait.core.addresses import COORDINATOR, MERGER, Address
from plait.core.messages import ActorCommand, Amend, Reopen, ResolveConflict, SetBudget
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.records import Report
from plait_protocol.settings import Settings
from plait_protocol.values import SubtaskSpec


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

_FAILED_CALLS = {"model_error", "timeout", "bad_key", "no_credit"}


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


def reloaded_settings(fold: PlanFold, current: Settings) -> Settings:
    """On resume, reload rules, personas and the other tables. Keep the model and its address, unless they failed.

    `current` are the settings that a new plan would get.
    """
    stored = cluster.on_resume(fold.settings, current)
    stored = replace(stored, **{name: getattr(current, name) for name in _corrected(fold, current)})
    own_rules = tuple(rule for rule in stored.allow if rule not in fold.taken_up.standing_rules)
    return replace(
        stored,
        attended=current.attended,
        agent=stored.agent or ("" if stored.model else current.agent),
        providers=current.providers,
        agents=current.agents,
        mcp=current.mcp,
        prices=stored.prices | current.prices,
        personas=stored.personas | current.personas,
        share=current.share or stored.share,
        pass_env=current.pass_env or stored.pass_env,
        network=current.network,
        sandbox_backend=current.sandbox_backend,
        allow=tuple(dict.fromkeys(own_rules + current.allow)),
        deny=tuple(dict.fromkeys(stored.deny + current.deny)),
    )


def _corrected(fold: PlanFold, current: Settings) -> list[str]:
    """The settings of the model to take from `current`. An outage alone never moves a plan to another provider."""
    stored, report = fold.settings, fold.report
    given = [name for name in ("model", "base_url", "api", "provider") if current.gives(name)]
    if not stored.model or report.plan.reason in ("bad_model", "wrong_api"):
        return given
    never_answered = not report.tokens.spent
    reasons = {report.plan.reason, *("model_error" if s.retrying else s.reason for s in report.subtasks)}
    if current.base_url not in ("", stored.base_url) and (never_answered or reasons & _FAILED_CALLS):
        return ["provider", *(name for name in given if never_answered or name != "model")]
    return []


def personas_needed(fold: PlanFold, settings: Settings) -> set[str]:
    """Those whose model the rest of the plan cannot do without. "" stands for the plan's own model."""
    if (specs := agents_work(fold)) is not None:
        return {spec.persona for spec in specs if not presets.of_persona(settings, spec.persona, spec.agent)}
    needed = set() if presets.of_persona(settings, "coder") else {"" if settings.planning else "coder"}
    return needed | ({"planner"} if settings.planning and not presets.of_persona(settings, "planner") else set())


def agents_needed(fold: PlanFold, settings: Settings) -> set[str]:
    """The outside agents that the rest of the plan cannot do without."""
    if (specs := agents_work(fold)) is None:
        specs = [SubtaskSpec("", persona=persona) for persona in ("coder", "planner")[: 1 + settings.planning]]
    return {presets.of_persona(settings, spec.persona, spec.agent) for spec in specs} - {""}


def agents_work(fold: PlanFold) -> list[SubtaskSpec] | None:
    """The subtasks that an agent has yet to do, or None if there is no plan yet."""
    if not (specs := tuple(fold.graph) or (fold.opened.plan and fold.opened.plan.subtasks)):
        return None
    done = {subtask.id for subtask in fold.report.subtasks if subtask.status == "done"}
    return [spec for spec in specs if spec.needs_model and spec.id not in done]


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
