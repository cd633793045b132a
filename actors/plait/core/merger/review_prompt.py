"""What the Reviewer is told about a case."""

from plait.core.merger.state import Case, MergeQueueState, step_of
from plait.core.plan_context import PlanContext
from plait.core.text import clip, sections

_JUDGE = (
    "That merge keeps the text of both sides, but nothing shows that the two work together. Follow each side's intent "
    "through it, alone and with the other: look for an early return that skips the other side's code, a value that one "
    "side overwrites, a call or a path that only one side knew to change, and steps in the wrong order. If both "
    "intents hold, edit nothing, and begin your answer with the line ACCEPT. Otherwise resolve the files yourself."
)


def share_of(context: PlanContext, case: Case) -> int:
    """How many characters of each diff the Reviewer is shown."""
    return min(20_000, context.model("reviewer").context_window // (2 * len(case.conflicts) + 2))


def review_prompt(context: PlanContext, state: MergeQueueState, case: Case, candidate: str, may_accept: bool) -> str:
    """`candidate` is the Merger's own merge, as a diff from the marked files."""
    share = share_of(context, case)
    parts = [("The user's request", clip(context.request, share))]
    for id in (id for id in case.subtasks if id in state.graph.specs):
        answer = clip(state.changes[step_of(id)].answer, share // 4) if step_of(id) in state.changes else ""
        parts.append(
            (f"Subtask {id}", f"Intent: {clip(state.graph.specs[id].goal, share)}\nIts report: {answer or 'none'}")
        )
    for conflict in case.conflicts.values():
        a, b, where = conflict.subtask_a, conflict.subtask_b, conflict.file_path
        if case.step:
            parts.append((f"What side A ({a}) changed in {where}", clip(conflict.diff_a, share)))
            parts.append((f"What side B ({b}) changed in {where}", clip(conflict.diff_b, share)))
        else:
            diffs = (a, conflict.diff_a), (b, conflict.diff_b)
            parts += [(f"What {id} changed", clip(diff, share)) for id, diff in diffs if id]
    parts.append(("A mechanical merge, unproven, as a diff from the marked files", clip(candidate, share)))
    parts.append(("Judge the mechanical merge", _JUDGE if may_accept else ""))
    if case.opened.step:
        files = "\n".join(f"{conflict.file_path} ({conflict.kind})" for conflict in case.conflicts.values())
        first, last = ("A", "B") if case.first.incoming == "b" else ("B", "A")
        marks = f"Where lines conflict, markers show side {first}, then the base after |||||||, then side {last}."
        parts.append(("Your job: resolve these files", f"{files}\n{marks}"))
    else:
        a, b, file = case.first.subtask_a, case.first.subtask_b, case.first.file_path
        what = f"{a} and {b} merge cleanly, but fail the check together" if b else f"{a} fails the check by itself"
        job = f"Your job: {what}. Repair that" + (f", starting from {file}" if file else "")
        parts.append((job, clip(case.opened.output, share).strip() or "The check printed nothing."))
    return sections(*parts)
