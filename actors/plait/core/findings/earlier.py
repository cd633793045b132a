"""What a follow-up takes over from the unapplied plans that it builds on."""

from collections.abc import Sequence

from msgspec.structs import replace

from plait.core.wording.conflicts import settled_in
from plait_protocol.codes import FindingKind
from plait_protocol.fold import PlanFold
from plait_protocol.values import EarlierWork, Finding


def earlier_work(base: str, plans: Sequence[PlanFold]) -> EarlierWork:
    """The findings and failed verifies to carry over from `plans`, the first of which forked from `base`.

    A finding that an inspection would find again is carried only if it blocks, which depends on who wrote it.
    """
    findings, verifies = list[Finding](), dict[str, None]()
    for fold in plans:
        for found in fold.report.findings:
            if found.kind == FindingKind.VERIFY_FAILED and found.subtask_id:
                verifies[(fold.graph.specs[found.subtask_id].verify or fold.settings.verify or "").strip()] = None
            elif (found.blocks or not found.kind.is_in_a_commit) and not found.from_earlier_plan:
                where = ", subtask ".join(filter(None, (fold.report.plan.id, found.subtask_id)))
                findings.append(replace(found, subtask_id=None, detail=f"{found.detail} (Plan {where}.)"))
    return EarlierWork(base, tuple(findings), tuple(filter(None, verifies)), settled_in(fold.report for fold in plans))
