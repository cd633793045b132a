"""Which of a conversation's plans the overview goes by."""

import pytest

from plait.core.overview import Item, PlanBranches, of_plans, of_ticket
from plait_protocol.codes import FindingKind, Reason
from plait_protocol.records import PlanRecord, Report, Tokens
from plait_protocol.values import Finding

SECRET = Finding(FindingKind.LIKELY_SECRET, "a", "a.py", "It holds a key.", blocks=True)


def ended(id, began, at, *, reason=None, has_work=True, findings=(), **more):
    plan = PlanRecord(
        **{"conversation_id": "chat", "user_message_id": "m", "request": "", "base": "base", **more},
        id=id,
        status="error" if reason else "done",
        reason=reason,
        branch=f"plan/{id}",
        commit=id if has_work else "base",
        created_at=began,
        completed_at=at,
    )
    return Report(plan=plan, tokens=Tokens(spent=10), findings=list(findings))


@pytest.mark.parametrize(
    ("reports", "branches", "expected"),
    [
        ([ended("p", 1, 2), ended("q", 3, 4)], {}, ("ready", "q")),
        ([ended("p", 1, 2), ended("q", 3, 4, reason=Reason.CANCELLED)], {}, ("ready", "p")),
        ([ended("p", 1, 2, findings=[SECRET]), ended("q", 3, 4, has_work=False)], {}, ("needs_you", "p")),
        ([ended("p", 1, 2), ended("q", 3, 4, reason=Reason.CHECK_FAILED)], {}, ("needs_you", "q")),
        ([ended("p", 1, 2, reason=Reason.CHECK_FAILED), ended("q", 3, 4)], {"applied": "q"}, ("merged", "q")),
        ([ended("p", 1, 5), ended("q", 3, 4)], {"applied": "p"}, ("ready", "q")),
        ([ended("p", 1, 5), ended("q", 3, 4)], {"applied": "q"}, ("ready", "p")),
        ([ended("p", 1, 2, reason=Reason.CANCELLED)], {}, ("closed", "p")),
        ([ended("p", 1, 2)], {"deleted": "p"}, ("closed", "p")),
    ],
)
def test_a_conversation_stays_listed_while_it_has_work_to_take(reports, branches, expected):
    item = of_plans(Item(id="chat", title=""), reports, PlanBranches(**branches))
    assert (item.status, item.plan_id) == expected


@pytest.mark.parametrize(
    ("follow_up", "expected"),
    [(None, "merged"), (ended("q", 4, 5), "needs_you"), (ended("q", 4, 5, pull_request="pull/2"), "ready")],
)
def test_a_plan_that_was_run_by_hand_after_a_tickets_round_is_shown_and_counted(follow_up, expected):
    reports = [ended("p", 1, 2), follow_up] if follow_up else [ended("p", 1, 2)]
    stored = Item(id="chat", title="", status="merged", name="#1", url="issues/1")
    item = of_ticket(stored, reports, PlanBranches(), round_ended_at=3)
    assert (item.status, len(item.spent)) == (expected, len(reports))
