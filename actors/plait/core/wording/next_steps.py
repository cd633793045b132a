"""What a person can do next about a plan. Every way that a plan can end has a step."""

import shlex
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from plait.core.wording import attempts, blocking, spending, states
from plait_protocol.codes import Reason
from plait_protocol.commands import Apply
from plait_protocol.records import Report
from plait_protocol.values import Finding

Kind = Literal["show", "diff", "apply", "anyway", "resume", "retry", "setting", "amend", "request", "fix", "shell"]

FOLLOW_UP = "plait run --continue REQUEST"


class Step(Struct, frozen=True):
    """A next step. `typed` is its shell command. If it has a `label`, the web view shows a control for its `kind`."""

    kind: Kind
    typed: str
    meaning: str
    label: str = ""
    setting: str = ""  # the setting that the step asks for
    value: str = ""  # the suggested value of that setting, or the text of a `fix` request
    command: Apply | None = None  # what a step that applies the plan sends


def next_steps(report: Report) -> list[Step]:
    """What the user can do next about the plan. `report.owner` must be filled in."""
    return _after_the_end(report) if report.ended else _before_the_end(report)


def budget_step(report: Report) -> Step:
    """The step that lifts the limit which an agent last found too small."""
    if report.tokens.short_of == "prices":
        return _resume(report, "carry on, once the price is set")
    return raises(report)[-1 if report.tokens.short_of == "max-cost" else 0]


def raises(report: Report) -> list[Step]:
    """The steps that raise the budget and, if there is one, the cost limit. Both work on a running plan."""
    tokens = report.tokens
    budget, cost = str(spending.larger_budget(tokens)), f"{spending.larger_max_cost(tokens):g}"
    steps = [
        _setting(report, "budget", "carry on with more tokens", "Raise the budget", budget),
        _setting(report, "max-cost", "carry on with more money", "Raise the cost limit", cost),
    ]
    return steps[:1] if tokens.max_cost is None else steps


def unchecked_step(command: Apply) -> Step:
    return _applying("anyway", replace(command, unchecked=True), "take it as it is", "Apply unchecked")


def steps_past(command: Apply, blocks: Sequence[Finding], code: str) -> list[Step]:
    """The ways to apply a plan that findings block. `code` allows those findings."""
    steps = []
    if not (command.squash or blocking.blocking(blocks, squash=True)):
        meaning = "merge it as one commit, which leaves out what blocks it"
        steps.append(_applying("apply", replace(command, squash=True, despite=""), meaning, "Apply as one commit"))
    meaning = f"take it despite {blocking.count(blocks)}"
    return [*steps, _applying("anyway", replace(command, despite=code), meaning, "Apply anyway")]


def _apply_steps(report: Report) -> list[Step]:
    plan, command = report.plan, Apply(report.plan.id)
    if not (blocks := blocking.blocking(report.findings)):
        return [_applying("apply", command, "merge it into your checkout", "Apply to my checkout")]
    steps = steps_past(command, blocks, blocking.consent_code(plan.commit or "", blocks))
    fix = _request("have what blocks it fixed, on top of this work", "Ask for a fix")
    return steps if len(steps) > 1 else [fix, *steps]


def _applying(kind: Kind, command: Apply, meaning: str, label: str) -> Step:
    return Step(kind, blocking.typed(command), meaning, label, command=command)


def _before_the_end(report: Report) -> list[Step]:
    if "budget" in report.plan.waiting_for:
        return [budget_step(report)]
    if "limit" in report.plan.waiting_for:
        return [_resume(report, "try again now; with a larger --max-wait it waits for the limit")]
    if report.owner is not None:
        return []
    if report.paused or report.plan.proposed:
        return [_resume(report, "carry on, once you have decided", label="")]
    return [_resume(report, "carry on")]


def _after_the_end(report: Report) -> list[Step]:
    plan, steps = report.plan, list[Step]()
    failed = [subtask for subtask in report.subtasks if states.has_failed(subtask)]
    if failed and plan.reason in (None, Reason.ALL_SUBTASKS_FAILED):
        steps.append(Step("show", f"plait show {plan.id} --subtask {shlex.quote(failed[0].id)}", "see what went wrong"))
    if plan.status == "done" and _has_work(report):
        steps += [_review(report), *_apply_steps(report)]
    return [*steps, *_remedies(report)] or [_request("ask for the next change", "Ask for the next change")]


def _remedies(report: Report) -> list[Step]:
    plan, resume = report.plan, f"plait resume {report.plan.id}"
    match plan.reason:
        case None | Reason.ALL_SUBTASKS_FAILED:
            return [*_retries(report), *_amendments(report)]
        case Reason.CHECK_FAILED | Reason.CHECK_FAILED_ON_BASE if _is_applied(report):
            return [_fix(report)]
        case Reason.CHECK_FAILED | Reason.CHECK_FAILED_ON_BASE:
            check = plan.check_command
            other = _setting(report, "check", "judge it by another check", "Use another check", check, "CMD")
            taking = [_review(report), unchecked_step(Apply(plan.id))] if _has_work(report) else []
            return [_fix(report), other, *taking, *_amendments(report)]
        case Reason.BAD_MODEL:
            meaning = "carry on with another model; --base-url changes the address"
            other = _setting(report, "model", meaning, "Use another model", metavar="NAME")
            return [other, _resume(report, "carry on, once the settings are fixed")]
        case Reason.WRONG_API:
            return [_setting(report, "api", "carry on with that API", "Use another API", metavar="NAME")]
        case Reason.BRANCH_TAKEN:
            keep = Step("shell", f"git branch -m {plan.branch} NAME", "keep that branch as your own")
            return [keep, _resume(report, "then carry on, on a new one")]
        case Reason.CLUSTER_LOST:
            here = Step("shell", f'{resume} --cluster ""', "carry on with this machine alone")
            return [_resume(report, "carry on, once the cluster is back"), here]
        case Reason.NO_SANDBOX:
            without = Step("shell", f"{resume} --sandbox off", "carry on without one")
            return [_resume(report, "carry on, once `plait doctor` finds a sandbox"), without]
        case Reason.GAVE_UP:
            return [_request("ask in other words, or with more detail", "Ask in other words")]
        case Reason.BUDGET:
            return [budget_step(report)]
    if not plan.proposed and any(s.status == "error" and s.reason != Reason.REPLACED for s in report.subtasks):
        return [Step("retry", resume, "carry on; --only ID chooses what runs again", "Resume")]
    return [_resume(report, "carry on")]


def _has_work(report: Report) -> bool:
    return report.plan.has_work and not report.plan.applied


def _is_applied(report: Report) -> bool:
    return bool(report.plan.applied) and report.plan.commit != report.plan.base


def _resume(report: Report, meaning: str, label: str = "Resume") -> Step:
    return Step("resume", f"plait resume {report.plan.id}", meaning, label)


def _setting(report: Report, name: str, meaning: str, label: str, value: str = "", metavar: str = "") -> Step:
    """A resume with a new setting. The web view suggests `value`. The shell command shows `metavar`, or `value`."""
    return Step("setting", f"plait resume {report.plan.id} --{name} {metavar or value}", meaning, label, name, value)


def _review(report: Report) -> Step:
    return Step("diff", f"plait diff {report.plan.id}", "see the change")


def _request(meaning: str, label: str) -> Step:
    return Step("request", FOLLOW_UP, meaning, label)


def _fix(report: Report) -> Step:
    request = f"Make this check pass: {report.plan.check_command}"
    return Step("fix", FOLLOW_UP, "have the failure fixed, on top of this work", "Ask for a fix", value=request)


def _retries(report: Report) -> list[Step]:
    resume, reasons = f"plait resume {report.plan.id}", {s.reason for s in report.shortfall if s.status == "error"}
    if Reason.COMMIT_FAILED in reasons:
        return [_resume(report, "commit the work that could not be, once the cause is fixed", "Commit again")]
    if not (reasons := reasons - {Reason.DEPENDENCY_FAILED}):
        return []
    any_stopped, any_failed = Reason.CANCELLED in reasons, reasons != {Reason.CANCELLED}
    which = "failed and the stopped" if any_failed and any_stopped else "failed" if any_failed else "stopped"
    steps = [Step("retry", f"{resume} --retry", f"run the {which} subtasks again", "Run again")]
    if any_failed and any_stopped:
        steps.append(Step("retry", f"{resume} --retry --skip-stopped", "run only the failed ones again"))
    return steps


def _amendments(report: Report) -> list[Step]:
    plan = report.plan
    if _is_applied(report):
        return []
    merged = [subtask for subtask in report.subtasks if subtask.merged]
    missing = [subtask for subtask in report.shortfall if subtask.reason != Reason.DEPENDENCY_FAILED]
    steps = []
    if missing:
        typed, meaning = f"plait redo --plan {plan.id} {shlex.quote(missing[0].id)}", "have just that one done again"
        if missing[0].started_at and states.has_agent(missing[0]):
            typed, meaning = f"{typed} TEXT", f"{meaning}, with guidance"
        steps.append(Step("amend", typed, meaning))
    elif any(map(states.has_agent, merged)):
        steps.append(Step("amend", f"plait redo --plan {plan.id} ID TEXT", "have a subtask done again, with guidance"))
    if any(map(attempts.comparable, merged)):
        steps.append(
            Step("amend", f"plait pick --plan {plan.id} ID N", "take another attempt; `diff --attempt` shows it")
        )
    if len(merged) > 1:
        steps.append(Step("amend", f"plait drop --plan {plan.id} ID", "take a subtask out of the result"))
    return steps
