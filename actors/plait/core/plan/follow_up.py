"""Where a follow-up forks from, and which check it gets.

It builds on its conversation's unapplied work, or says why it cannot.
"""

import math
from collections.abc import Container, Sequence
from itertools import dropwhile
from typing import NamedTuple

from msgspec.structs import replace

from plait.core.configuration import Configuration
from plait.core.refusals import Refusal
from plait.core.text import one_line
from plait_protocol import commands as c
from plait_protocol.codes import Reason
from plait_protocol.fold import PlanFold, plan_branch
from plait_protocol.records import PlanRecord, Report
from plait_protocol.settings import Settings
from plait_protocol.values import ForkWarning

_ENDINGS: dict[Reason | None, str] = {
    Reason.CANCELLED: "it was stopped",
    Reason.CHECK_FAILED: "its check fails",
    Reason.CHECK_FAILED_ON_BASE: "its check fails",
}


class EarlierPlan(NamedTuple):
    plan: PlanRecord
    tip: str | None = None  # None if the plan has no work, or the checkout or another plan's tip holds that work
    unmerged: tuple[str, ...] = ()  # subtasks that had finished but not landed when the plan stopped
    failed: tuple[str, ...] = ()  # subtasks that failed or were dropped
    behind: tuple[str, ...] = ()  # the conversation's applied plans whose work `tip` lacks
    beneath_newest: bool = False  # the conversation's newest plan forked from this plan's work
    outdated: bool = False  # the plan builds on work that the user has since taken out, so it has no `tip`


class Fork(NamedTuple):
    commit: str | None  # None is the checkout's HEAD
    warnings: tuple[ForkWarning, ...] = ()


def choose_fork(earlier: Sequence[EarlierPlan]) -> Fork:
    """Chooses a follow-up's base from the conversation's plans, oldest first. Raises if any base would lack work."""
    for each in earlier:
        if each.plan.completed_at is None:
            id = each.plan.id
            raise Refusal(
                f"Plan {id} of this conversation has not ended, so a follow-up would lack its work.",
                f"Let it finish (`plait resume {id}`), stop it (`plait cancel {id}`), or work beside it with "
                "`--base HEAD`.",
                {"Resume it": c.Resume(id), "Stop it": c.Cancel(id), "Work beside it": c.Submit(base="HEAD")},
            )
    if not earlier:
        return Fork(None)
    newest = earlier[-1]
    current = [each for each in earlier if each is newest or not _was_left_out(each, newest.plan)]
    for each in current:
        if each.unmerged:
            id, base = each.plan.id, plan_branch(each.plan.id) if each.tip else "HEAD"
            raise Refusal(
                f"Plan {id} stopped before it merged {', '.join(each.unmerged)}, so a follow-up would lack that work.",
                f"Finish it with `plait resume {id}`, or go on without it with `--base {base}`.",
                {"Resume it": c.Resume(id), "Go on without that work": c.Submit(base=base)},
            )
    waiting = [each for each in current if each.tip]
    if waiting and (others := [*(each.plan.id for each in waiting[1:]), *waiting[0].behind]):
        id = waiting[0].plan.id
        raise Refusal(
            f"Plan {id} is not applied, and lacks work of plan {others[0]}, so no commit has both to build on.",
            f"Apply them first (`plait apply {id}`), or build on that one alone with `--base {plan_branch(id)}`.",
            {"Bring them together": _merge_of(waiting), f"Build on plan {id} alone": c.Submit(base=plan_branch(id))},
        )
    warnings = [_builds_on(each.plan) for each in waiting]
    warnings += [_leaves_out(each.plan) for each in earlier if each.tip and each not in waiting]
    warnings += [_leaves_out_outdated(each.plan) for each in current if each.outdated]
    warnings += [_lacks(each.plan.id, each.failed) for each in current if each.failed]
    return Fork(waiting[0].tip if waiting else None, tuple(warnings))


def _merge_of(waiting: Sequence[EarlierPlan]) -> c.MergeBranches:
    """The merge forks from the newest plan, and so keeps its check. The checkout has the work that is applied."""
    *older, newest = waiting
    branches = tuple(plan_branch(each.plan.id) for each in older)
    if any(each.behind for each in waiting):
        branches += ("HEAD",)
    return c.MergeBranches(branches, plan_branch(newest.plan.id), conversation_id=newest.plan.conversation_id)


def current_warnings(fold: PlanFold, reports: Sequence[Report], applied: Container[str]) -> tuple[str, ...]:
    """The plan's warnings, without what is no longer true of the earlier plans.

    `reports` are those of the plan's conversation, oldest first, and `applied` has the ids of those that are applied.
    """

    def current_text(warning: ForkWarning) -> str:
        since = list(dropwhile(lambda each: each.plan.id != warning.plan_id, reports))
        if not warning.missing:
            if warning.plan_id in applied:
                return ""
            if since and since[0].ended and since[0].plan.commit == own.base:
                return _builds_on(since[0].plan).text
            has_changed = since and (since[0].plan.completed_at or math.inf) > own.created_at
            return f"Plan {warning.plan_id} has been run again since this plan began." if has_changed else warning.text
        holders = (each for each in since if each.plan.id in (warning.plan_id, own.id) or each.plan.id in applied)
        merged = {(subtask.id, subtask.spec.goal) for each in holders for subtask in each.subtasks if subtask.merged}
        done = {each.id for each in since[0].subtasks if (each.id, each.spec.goal) in merged} if since else set()
        missing = tuple(id for id in warning.missing if id not in done)
        return _lacks(warning.plan_id, missing).text if missing else ""

    own = fold.report.plan
    current = {warning.text: current_text(warning) for warning in fold.opened.fork_warnings}
    return tuple(filter(None, (current.get(text, text) for text in fold.report.plan.warnings)))


def inherited(own: Configuration, earlier: PlanFold, *, is_beneath: bool) -> Configuration:
    """`own`, with the check of the plan that it follows, and with what that check needs.

    The follow-up's check vouches for the work beneath it too, and that work may have changed what would be detected.
    What a flag gave goes on as if given again, so only another flag replaces it. Of a plan that is not beneath this
    one, nothing else is kept.
    """
    settings, flags, warnings = own.settings, set(own.flags), list(own.warnings)
    for name in ("check", "verify", "setup", "setup_inputs", "copy"):
        kept, current = getattr(earlier.settings, name), getattr(settings, name)
        by_flag = name in earlier.taken_up.flags
        if kept and name not in own.flags and (by_flag or (is_beneath and name not in own.chosen)):
            settings = replace(settings, **{name: kept})
            if by_flag:
                flags.add(name)
            if kept != current and name in earlier.taken_up.given + earlier.taken_up.flags:
                key, plan_id = name.replace("_", "-"), earlier.report.plan.id
                shown = one_line(kept if isinstance(kept, str) else ", ".join(kept), 200)
                warnings.append(f"This keeps the `{key}` of plan {plan_id}: {shown}")
    return replace(own, settings=settings, flags=tuple(sorted(flags)), warnings=tuple(warnings))


def checking_both(own: Settings, earlier: Settings) -> Settings:
    """For a follow-up in another part of the project, whose own check says nothing of the work beneath it."""

    def both(first: str | None, second: str | None) -> str:
        commands = list(dict.fromkeys(filter(None, (first, second))))
        return " && ".join(f"({command}\n)" for command in commands) if len(commands) > 1 else "".join(commands)

    copy = tuple(dict.fromkeys((*earlier.copy, *own.copy)))
    return replace(
        own, check=both(earlier.check, own.check), setup=both(earlier.setup, own.setup), setup_inputs=(), copy=copy
    )


def never_ran(report: Report) -> bool:
    """Whether the plan ended before any subtask ran, as a question does. Its conversation is then as it was."""
    had_their_turn = report.plan.reason == Reason.ALL_SUBTASKS_FAILED or any(s.started_at for s in report.subtasks)
    return report.ended and not had_their_turn


def _was_left_out(each: EarlierPlan, newest: PlanRecord) -> bool:
    """Whether `each` ended before the newest plan began, so the newest plan has its work or left it out on purpose.

    The exception is the plan that the newest forked from, if the newest merged nothing. Its work is still the latest.
    """
    if each.tip and each.beneath_newest and newest.commit == newest.base:
        return False
    return (each.plan.completed_at or 0) <= newest.created_at


def _leaves_out(plan: PlanRecord) -> ForkWarning:
    text = f"This leaves out the unapplied work of plan {plan.id}. `plait apply {plan.id}` takes that in."
    return ForkWarning(text, plan.id)


def _leaves_out_outdated(plan: PlanRecord) -> ForkWarning:
    return ForkWarning(f"This leaves out plan {plan.id}, which builds on work that you have since taken out.", plan.id)


def _lacks(plan_id: str, missing: tuple[str, ...]) -> ForkWarning:
    text = f"This lacks the work of {', '.join(missing)}, which plan {plan_id} did not merge."
    return ForkWarning(text, plan_id, missing)


def _builds_on(plan: PlanRecord) -> ForkWarning:
    why = _ENDINGS.get(plan.reason, "it failed")
    state = "is not applied yet" if plan.status == "done" else f"is not done ({why})"
    text = f"This builds on plan {plan.id}, which {state}. Applying this plan brings that work too."
    return ForkWarning(text, plan.id)
