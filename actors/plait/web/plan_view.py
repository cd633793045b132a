"""Builds everything that the page says about one plan, in the terminal's words. The page only lays it out."""

import time
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from plait.core.addresses import MERGER, PLANNER, REPLANNER, Address
from plait.core.wording import attempts, conflicts, reasons, spending, states
from plait.core.wording.needs import Need, needs
from plait.core.wording.next_steps import Step, budget_step, next_steps, raises
from plait.core.wording.states import State, Tone
from plait.web import markup
from plait.web.activity import Activity
from plait.web.markup import Node
from plait.web.refusals import in_page_words
from plait.web.timeline import WAITS_FOR_A_PERSON, Span, Timeline
from plait_protocol.codes import Reason
from plait_protocol.records import AttemptRecord, ConflictRecord, Report, SubtaskRecord
from plait_protocol.values import Choice, Finding

Control = Literal["tell", "stop", "retry", "redo", "drop"]


class Message(Struct):
    seq: int
    created_at: float
    role: str
    content: list[Node]


class AttemptView(Struct):
    number: int
    agent: str
    state: State
    facts: list[str]
    evidence: str
    chosen: bool
    has_change: bool
    can_pick: bool


class SubtaskView(Struct):
    state: State
    who: str
    effort: list[str]
    has_agent: bool
    controls: list[Control]
    notes: list[str]
    why: list[Node]  # why the subtask ended as it did
    attempts: list[AttemptView]  # if there are several to compare


class ConflictView(Struct):
    state: State
    story: str
    outcome: str
    sides: dict[Choice, str]
    output: list[Node]
    reason: list[Node]  # the reason for the recommendation


class FindingView(Struct):
    heading: str
    path: str | None
    detail: str
    blocks: str  # what it blocks, if anything


class PlanView(Struct, kw_only=True):
    epoch: int
    changed_seq: int
    remarks: list[Message]
    state: State
    is_draft: bool
    is_answered: bool
    count: str
    share: float
    spending: str
    budget: Step  # raises the limit that the plan has run into
    raises: list[Step]
    shortage: str
    progress: str
    outages: list[str]
    needs: list[Need]
    subtasks: dict[str, SubtaskView]
    conflicts: dict[str, ConflictView]
    findings: list[FindingView]
    verdict: State
    summary: list[Node]
    answer: list[Node]
    cause: str
    detail: list[Node]
    steps: list[Step]


def plan_view(report: Report, timeline: Timeline, activity: Activity, stopping: bool) -> PlanView:
    """Builds the view. The caller must have filled in `report.owner` and `report.plan.applied`."""
    plan, (done, wanted) = report.plan, states.done_share(report)
    is_live, has_failed = report.owner is not None, plan.status == "error" and not states.was_stopped(report)
    state, progress = _plan_activity(report, timeline, stopping) or (states.plan_headline(report), "")
    landed = {each.id for each in report.subtasks if each.merged or (each.status == "done" and not plan.branch)}
    remarks = activity.remarks
    if plan.proposed and plan.answer:  # the planner's last remark is shown with its proposal
        remarks = remarks[:-1]
    return PlanView(
        epoch=activity.epoch,
        changed_seq=activity.changed_seq,
        remarks=[message(event.seq, event.at, role, text) for event, role, text in remarks],
        state=state,
        is_draft=states.is_proposed(plan) or (plan.status == "planning" and bool(report.subtasks)),
        is_answered=states.is_answered(plan),
        count=states.done_count(report),
        share=done / (wanted or 1),
        spending=spending.in_short(report.tokens),
        budget=budget_step(report),
        raises=raises(report),
        shortage=spending.shortage(report.tokens) if "budget" in plan.waiting_for else "",
        progress=progress,
        outages=[*states.limit_waits(report, _moment), *(_outages(report, activity) if is_live else ())],
        needs=list(needs(report)),
        subtasks={each.id: _subtask(each, report, timeline, activity, landed) for each in report.subtasks},
        conflicts={conflict.id: _conflict(conflict, report) for conflict in report.conflicts},
        findings=[finding_view(found) for found in sorted(report.findings, key=lambda found: not found.blocks)],
        verdict=states.verdict(plan),
        summary=markup.markdown(plan.summary.rpartition("\n\n")[0]),  # its last paragraph is `verdict` or `cause`
        answer=markup.markdown(plan.answer),
        cause=f"{reasons.capitalised(states.cause(report))}." if has_failed else "",
        detail=markup.output(in_page_words(states.cause_in_detail(report))) if has_failed else [],
        steps=next_steps(report),
    )


def message(seq: int, at: float, role: str, text: str) -> Message:
    return Message(seq, at, role, [text] if role == "user" else markup.markdown(text))


def finding_view(found: Finding) -> FindingView:
    exception = ", except as one commit" if found.only_in_history else ""
    blocks = f"Blocks Apply and a pull request{exception}" if found.blocks else ""
    heading = reasons.finding_heading(replace(found, blocks=False))
    return FindingView(heading, found.path, in_page_words(found.detail), blocks)


def _moment(at: float) -> str:
    """Formats a time with its zone, since the page may be open on another machine, through a tunnel."""
    return time.strftime(f"{states.MOMENT} %Z", time.localtime(at))


def _outages(report: Report, activity: Activity) -> Iterator[str]:
    for role, why in activity.outages.items():
        yield f"The {role}'s model call failed, and is tried again. {why}"
    if report.plan.cluster_wait:
        yield states.waiting_for_cluster(report.plan.cluster_wait)


def _plan_activity(report: Report, timeline: Timeline, stopping: bool) -> tuple[State, str] | None:
    """The headline and progress line of a running plan that is busy outside its subtasks. Otherwise None."""
    if (state := states.plan_headline(report)).tone != "running":
        return None
    if stopping:
        return State("running", "Stopping"), ""
    if not report.subtasks:
        tools = [span.label for span in timeline.spans_of(PLANNER.name) if span.kind == "tool"]
        return state, tools[-1] if tools else "Reading the request…"
    if timeline.current(PLANNER.name):
        return State("running", "Revising"), "Revising the plan…"
    if timeline.current(REPLANNER.name):
        return State("running", "Replanning"), "Looking for another way after a failure…"
    if timeline.blame:
        return state, f"The check failed. Looking for the cause: {timeline.blame}…"
    if report.plan.check_command and timeline.current(MERGER.name):
        return State("running", "Checking"), f"Running the check: {report.plan.check_command}"
    return None


def _subtask(
    subtask: SubtaskRecord, report: Report, timeline: Timeline, activity: Activity, landed: set[str]
) -> SubtaskView:
    several = attempts.comparable(subtask)
    effort = [
        reasons.counted(len(several), "attempt") if several else "",
        f"round {subtask.round} of {subtask.max_rounds}" if subtask.round and not several else "",
        reasons.counted(subtask.verify_rounds, "verify round") if subtask.verify_rounds and not several else "",
        f"{spending.short(subtask.tokens)} tokens" if subtask.tokens else "",
        f"on {subtask.machine}" if subtask.machine else "",
    ]
    notes = [f"Its agent will be told at its next turn: {text}" for text in activity.unread(subtask.id)]
    if subtask.retrying and not states.is_limited(subtask, report):
        notes.append(f"Its model call failed, and is tried again. {subtask.retrying}")
    why = subtask.detail or (subtask.output if states.has_failed(subtask) else "")
    return SubtaskView(
        state=_subtask_state(subtask, report, timeline, landed),
        who=states.worker(subtask),
        effort=list(filter(None, effort)),
        has_agent=states.has_agent(subtask),
        controls=_controls(subtask, report),
        notes=notes,
        why=markup.output(in_page_words(why)),
        attempts=[_attempt(each, subtask, report, timeline) for each in several],
    )


def _attempt(attempt: AttemptRecord, subtask: SubtaskRecord, report: Report, timeline: Timeline) -> AttemptView:
    may_be_at_rest = report.paused and subtask.status == "done"  # if it is not, the refusal says to stop the plan
    can_pick = may_be_at_rest or not {"redo", "retry"}.isdisjoint(_controls(subtask, report))
    has_failed = attempt.reason is not None and attempt.reason.is_failure
    tone: Tone = "error" if has_failed else "stopped" if attempt.reason else "done"
    state = State(tone, reasons.capitalised(attempts.state(attempt)))
    if attempt.outcome == "done" and subtask.status != "running" and not attempt.chosen:
        state = State("stopped", "Not chosen")
    elif attempt.outcome == "running":
        state = _at_work(State("running", state.text), timeline.current(attempt.agent), report)
    return AttemptView(
        number=attempt.number,
        agent=attempt.agent,
        state=state,
        facts=list(filter(None, (attempts.worker(attempt), attempts.cost(attempt)))),
        evidence=attempts.evidence(attempt),
        chosen=attempt.chosen,
        has_change=attempt.commit is not None,
        can_pick=can_pick and attempt.outcome == "done" and not attempt.chosen,
    )


def _subtask_state(subtask: SubtaskRecord, report: Report, timeline: Timeline, landed: set[str]) -> State:
    """The subtask's state. Until the subtask has ended, the timeline gives more detail than the record."""
    state = states.subtask_headline(subtask, report)
    if subtask.reason or subtask.merged or subtask.stopping:
        return state
    span = timeline.current(Address.subtask(subtask.id).name)
    if span and span.kind == "dependency" and subtask.deps:  # the span names them all, landed or not
        awaited = ", ".join(dep for dep in subtask.deps if dep not in landed)
        return State(state.tone, f"Waiting for {awaited or 'the layer before it'}")
    running = [each for each in attempts.comparable(subtask) if each.outcome == "running"]
    if span is None and running:
        spans = [each for attempt in running if (each := timeline.current(attempt.agent))]
        span = next((each for each in spans if each.kind in WAITS_FOR_A_PERSON or len(running) == 1), None)
        state = State(state.tone, f"{reasons.counted(len(running), 'attempt')} at work")
    return _at_work(state, span, report)


def _at_work(state: State, span: Span | None, report: Report) -> State:
    if span and span.kind in WAITS_FOR_A_PERSON:
        return State("waiting", span.text)
    if state.tone == "running" and report.owner is None:
        return State("stopped", "Interrupted")
    return State(state.tone, span.text) if span else state


def _controls(subtask: SubtaskRecord, report: Report) -> list[Control]:
    plan = report.plan
    is_draft = plan.proposed or plan.status == "planning"
    if plan.applied or is_draft or subtask.reason in (Reason.REPLACED, Reason.DEPENDENCY_FAILED):
        return []
    if subtask.status == "error":
        return ["retry"]
    if subtask.status != "done":
        if report.ended or subtask.stopping:
            return []
        return ["tell", "stop"] if states.has_agent(subtask) else ["stop"]
    if not (report.ended and plan.branch):  # finished work can leave the plan branch only while nothing runs
        return []
    if subtask.reason:
        return ["redo"]
    return ["redo", "drop"] if subtask.run or states.has_agent(subtask) else ["drop"]


def _conflict(conflict: ConflictRecord, report: Report) -> ConflictView:
    is_open, advice = conflict.resolution == "pending", conflict.recommendation
    outcome = ("" if advice else conflict.why) if is_open else f"Decided: {conflicts.settlement(conflict, report)}."
    return ConflictView(
        state=conflicts.state(conflict, report),
        story=conflicts.story(conflict),
        outcome=outcome,
        sides=conflicts.sides(conflict, report) if is_open and conflict.escalated and not report.ended else {},
        output=markup.output(conflict.output),
        reason=markup.markdown(advice.reason if advice else ""),
    )
