"""The rules for a subtask that was done, and runs again: its finished work stands until other work replaces it.

There are two ways to run again. A *redo* withdraws the work and its dependents' work, and starts afresh. If that fails,
is stopped or changes nothing, the earlier attempt is restored, and joins the merge queue again. The dependents are then
restored without running, since all that they built on is as it was. Work is never restored onto dependencies that have
changed: that would be a guess, so the summary only says where the work is.

A subtask that is *sent back* keeps its place on the plan branch. Its agent keeps its history, sees the whole result,
and what it adds lands as a repair. However that attempt ends, the subtask is done again, with its first attempt. The
addition belongs to that first attempt: it leaves the result with it, and lands again whenever that is restored.
"""

from msgspec.structs import replace

from plait.core.coordinator.schedule import lost_guidance, status, unblocked
from plait.core.coordinator.subtask_state import AttemptState, SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.plan.commit_messages import subtask_message
from plait.core.plan.machines import Phase
from plait.core.plan_context import PlanContext
from plait.core.text import one_line
from plait.core.wording import states
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.values import Delta

_MERGED = """\
Your work is merged with the other subtasks', and your files now hold all of it, so read a file again before you \
change it."""
_MISSED = """\
When you answered, only some tests were run. The whole check, `{check}`, fails because of your work:

{output}

Fix the cause, and never weaken a test to pass it."""


def restorations(subtasks: SubtaskTable, *, stopping: bool) -> list[e.Event]:
    """Restores the work of the first subtask whose later attempt has not replaced that work.

    While the plan is `stopping`, a redo is left as it is, so that the resume can carry it on.
    """
    for subtask in subtasks:
        if (earlier := subtask.earlier) is None:
            continue
        if subtask.phase is Phase.SENT_BACK and subtask.result:
            return [*restored(subtask, subtask.current[-2]), *lost_guidance(subtask), status(subtask.spec, "done")]
        if not stopping and _is_over(subtask, earlier) and has_same_deps(subtasks, subtask, earlier):
            again = (subtasks.by_id[id] for id in unblocked(subtasks, subtasks.graph, [subtask.spec.id]))
            restarts = [status(each.spec, "pending") for each in again if each.phase is not Phase.WAITING]
            return [*restarts, *restored(subtask, earlier), *_not_redone(subtask)]
    return []


def _is_over(subtask: SubtaskState, earlier: AttemptState) -> bool:
    """Whether a redo has ended with nothing to replace the earlier work, or has no reason to start."""
    match subtask.phase:
        case Phase.WAITING:
            return subtask.only_follows and subtask.spec == earlier.assigned.spec
        case Phase.FAILED | Phase.STOPPED:
            return not (subtask.reason and subtask.reason.runs_again)
    return subtask.phase is Phase.SUCCEEDED and earlier.has_work


def has_same_deps(subtasks: SubtaskTable, subtask: SubtaskState, earlier: AttemptState) -> bool:
    """Whether the subtask's dependencies have landed, with the very work that the attempt was built on."""

    def is_as_it_was(dep: SubtaskState) -> bool:
        changed_at = max(dep.result.seq if dep.result else 0, dep.picked_at)
        return subtasks.has_landed(dep.spec.id) and changed_at < earlier.assigned.seq

    return subtask.spec.deps == earlier.assigned.spec.deps and all(map(is_as_it_was, subtasks.deps(subtask)))


def restored(subtask: SubtaskState, earlier: AttemptState) -> list[e.Event]:
    """The events that make that attempt's work the subtask's work, and bring its findings back."""
    assert earlier.result
    where = earlier.assigned.branch, earlier.assigned.fork, earlier.result.commit
    id, agent = subtask.spec.id, earlier.assigned.agent
    findings = earlier.findings
    if earlier.addition and subtask.phase is not Phase.SENT_BACK:  # an addition that has just ended reports its own
        findings = findings | earlier.addition.findings
    return [
        e.WorkRestored(earlier.number, *where, earlier.answer, subtask_id=id, agent=agent),
        *map(e.FindingReported.of, findings),
    ]


def _not_redone(subtask: SubtaskState) -> list[e.Event]:
    """A finding that says why the user's redo is not in the result."""
    if subtask.only_follows:
        return []
    ending = "was stopped" if subtask.phase is Phase.STOPPED else states.ending(subtask.reason)
    said = f" It said: {one_line(subtask.answer, 300)}" if subtask.answer else ""
    detail = f"Its redo {ending if subtask.reason else 'changed nothing'}, so the result keeps its earlier work.{said}"
    return [e.FindingReported(FindingKind.NOTHING_CHANGED, None, detail, subtask_id=subtask.spec.id)]


def can_be_sent_back(subtask: SubtaskState) -> bool:
    """Whether the subtask's agent still has the history of the work that landed. That is true only once."""
    if subtask.phase is not Phase.QUEUED or not subtask.spec.needs_model:
        return False
    return subtask.current[-1] is subtask.latest(subtask.current[-1].assigned.agent)


def send_back(subtasks: SubtaskTable, context: PlanContext, subtask: SubtaskState, text: str) -> list[e.Event]:
    spec, attempt = subtask.spec, len(subtask.attempts) + 1
    where = subtasks.branch.tip, subtasks.branch_name(context.plan_id, subtask, attempt)
    text = f"{_MERGED} {text} Then answer, with the commit message for what you have added."
    assigned = e.SubtaskAssigned(spec, subtask.number, *where, carry_on=True, attempt=attempt, sent_back=text)
    landed = subtask.current[-1].assigned
    return [replace(assigned, worker=landed.worker, subtask_id=spec.id, agent=landed.agent), status(spec, "running")]


def fix_missed_failure(subtasks: SubtaskTable, context: PlanContext, verdict: e.MergerFinished) -> list[e.Event]:
    """Sends work back for a failure that its partial verify missed.

    If the subtask cannot be sent back, the check runs again, and the Merger then opens a case.
    """
    subtask = subtasks.by_id[verdict.missed or ""]
    text = _MISSED.format(check=context.settings.check, output=verdict.detail)
    return send_back(subtasks, context, subtask, text) if can_be_sent_back(subtask) else []


def repairs(subtasks: SubtaskTable, context: PlanContext) -> list[e.Event]:
    """Asks the Merger to land what the agents have added to their work, each addition as a repair."""
    events: list[e.Event] = []
    for subtask in subtasks:
        added, id = subtask.addition, subtask.spec.id
        if added and added.result and added.has_work and not added.is_queued and subtask.phase is Phase.QUEUED:
            delta = Delta(added.result.commit or "", added.assigned.fork)
            message = subtask_message(context, subtask.spec, added.answer)
            events.append(e.MergeRequested(delta, message, added.answer, f"repair/{id}.{added.number}", subtask_id=id))
    return events
