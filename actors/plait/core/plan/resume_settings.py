"""The settings that a resumed plan runs under, and the models and agents that it still needs."""

from typing import Any

from msgspec.structs import replace

from plait.core import cluster, presets
from plait.core.configuration import Configuration
from plait.core.plan.workers import with_each_worker
from plait_protocol.about import Setting
from plait_protocol.codes import Reason
from plait_protocol.fold import PlanFold
from plait_protocol.settings import SETTINGS, Settings
from plait_protocol.values import SubtaskSpec

_FAILED_CALLS = {Reason.MODEL_ERROR, Reason.TIMEOUT, Reason.BAD_KEY, Reason.NO_CREDIT}


def reloaded_settings(fold: PlanFold, current: Configuration) -> Configuration:
    """Applies each setting's `About.resume`. `current` is what a new plan would get."""
    stored, now = Configuration.of(fold), current.settings
    settings = cluster.on_resume(stored, current)
    settings = replace(settings, **{name: getattr(now, name) for name in _corrected(fold, now)})
    settings = replace(
        settings,
        agent=settings.agent or ("" if settings.model else now.agent),
        # A rule that came from the user's file must go when it leaves that file.
        allow=tuple(rule for rule in settings.allow if rule not in stored.standing_rules),
    )
    values = {name: _resumed(each, getattr(settings, name), getattr(now, name)) for name, each in SETTINGS.items()}
    present = {name: getattr(current, name) for name in ("standing_rules", "attended", "work_run")}
    return replace(stored, settings=Settings(**values), **present)


def _resumed(setting: Setting, stored: Any, current: Any) -> Any:
    match setting.about.resume:
        case "reload":
            return current
        case "reload_if_set":
            return current or stored
        case "merge":
            return setting.merged(stored, current)
    return stored


def _corrected(fold: PlanFold, current: Settings) -> list[str]:
    """The settings of the model to take from `current`. An outage alone never moves a plan to another provider."""
    stored, report = fold.settings, fold.report
    of_model = (setting for setting in SETTINGS.values() if setting.about.resume == "correct")
    given = [setting.name for setting in of_model if getattr(current, setting.name) != setting.default]
    if not stored.model or report.plan.reason in (Reason.BAD_MODEL, Reason.WRONG_API):
        return given
    never_answered = not report.tokens.spent
    reasons = {report.plan.reason, *(Reason.MODEL_ERROR if s.retrying else s.reason for s in report.subtasks)}
    if current.base_url not in ("", stored.base_url) and (never_answered or reasons & _FAILED_CALLS):
        return ["provider", *(name for name in given if never_answered or name != "model")]
    return []


def personas_needed(fold: PlanFold, settings: Settings) -> set[str]:
    """The personas whose models the rest of the plan needs. "" stands for the plan's own model."""
    work = agents_work(fold)
    specs = _with_each_worker(work, settings)
    needed = {spec.persona for spec in specs if not presets.of_persona(settings, spec.persona, spec.agent)}
    if work is not None or not settings.planning:
        return needed
    needed = {"" if persona == "coder" else persona for persona in needed}
    return needed if presets.of_persona(settings, "planner") else {*needed, "planner"}


def agents_needed(fold: PlanFold, settings: Settings) -> set[str]:
    """The outside agents that the rest of the plan needs."""
    work = agents_work(fold)
    specs = _with_each_worker(work, settings)
    if work is None and settings.planning:
        specs.append(SubtaskSpec("", persona="planner"))
    return {presets.of_persona(settings, spec.persona, spec.agent) for spec in specs} - {""}


def _with_each_worker(work: list[SubtaskSpec] | None, settings: Settings) -> list[SubtaskSpec]:
    """Until there is a plan, a subtask with all the defaults stands for its subtasks."""
    return list(with_each_worker([SubtaskSpec("")] if work is None else work, settings))


def agents_work(fold: PlanFold) -> list[SubtaskSpec] | None:
    """The subtasks that an agent has yet to do, or None if there is no plan yet."""
    if not (specs := tuple(fold.graph) or (fold.opened.plan and fold.opened.plan.subtasks)):
        return None
    done = {subtask.id for subtask in fold.report.subtasks if subtask.status == "done"}
    return [spec for spec in specs if spec.needs_model and spec.id not in done]
