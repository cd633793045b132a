"""What the Reviewer is told about a case."""

from plait.agent.context import clip
from plait.agent.personas import sections
from plait.merger.ledger import Case, Ledger
from plait_protocol.audience import SUBTASK
from plait_protocol.messages import Charter


def dossier(charter: Charter, ledger: Ledger, case: Case, hint: str) -> str:
    share = min(20_000, charter.model("reviewer").context_window // (2 * len(case.conflicts) + 2))
    parts = [("The user's request", clip(charter.request, share))]
    involved = (id for conflict in case.conflicts.values() for id in (conflict.subtask_a, conflict.subtask_b) if id)
    for id in dict.fromkeys(id for id in involved if id in ledger.specs):
        answer = clip(ledger.works[SUBTASK + id].answer, share // 4) if SUBTASK + id in ledger.works else ""
        parts.append((f"Subtask {id}", f"Intent: {clip(ledger.specs[id].goal, share)}\nIts report: {answer or 'none'}"))
    for conflict in case.conflicts.values():
        where = f" in {conflict.file_path}" if case.opened.step else ""
        parts.append((f"What side A ({conflict.subtask_a}) changed{where}", clip(conflict.diff_a, share)))
        parts.append((f"What side B ({conflict.subtask_b}) changed{where}", clip(conflict.diff_b, share)))
    parts.append(("A mechanical merge, unproven, as a diff from the marked files", clip(hint, share)))
    if case.opened.step:
        files = "\n".join(f"{conflict.file_path} ({conflict.kind})" for conflict in case.conflicts.values())
        marks = "Where lines clash, markers show one side, then the base after |||||||, then the other side."
        parts.append(("Your job: resolve these files", f"{files}\n{marks}"))
    else:
        output = clip(case.opened.output, share)
        parts.append(
            (f"Your job: all merged cleanly, but the check fails. Repair it, from {case.first.file_path}", output)
        )
    return sections(*parts)
