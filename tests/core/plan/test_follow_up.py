"""Where a follow-up forks from."""

import pytest

from plait.core.plan.follow_up import EarlierPlan, choose_fork
from plait_protocol.errors import PlaitError
from plait_protocol.records import PlanRecord


def earlier(id, began, ended, tip=None, reason=None, **subtasks):
    status = "executing" if ended is None else "error" if reason else "done"
    names = {"conversation_id": "chat", "user_message_id": "m", "request": "", "branch": f"plan/{id}"}
    record = PlanRecord(
        id=id, status=status, reason=reason, base="base", commit=tip, created_at=began, completed_at=ended, **names
    )
    return EarlierPlan(record, tip, **subtasks)


def empty(id, began, ended):
    found = earlier(id, began, ended, reason="cancelled")
    found.plan.commit = found.plan.base
    return found


@pytest.mark.parametrize(
    ("plans", "commit", "warnings"),
    [
        ([], None, []),
        ([earlier("p", 1, 2)], None, []),
        ([earlier("p", 1, 2, "P")], "P", ["builds on plan p, which is not applied"]),
        ([earlier("p", 1, 2, "P", "cancelled")], "P", ["not done (it was stopped)"]),
        ([earlier("p", 1, 2, "P", "check_failed")], "P", ["not done (its check fails)"]),
        ([earlier("p", 1, 2, "P", failed=("B",))], "P", ["builds on", "lacks the work of B"]),
        ([earlier("p", 1, 2), earlier("q", 3, 4, "Q")], "Q", ["builds on plan q"]),
        ([earlier("p", 1, 5, "P"), earlier("q", 3, 4)], "P", ["builds on plan p"]),
        ([earlier("p", 1, 2, "P"), earlier("q", 3, 4, "Q")], "Q", ["builds on plan q", "leaves out"]),
        ([earlier("p", 1, 2, "P", beneath_newest=True), empty("q", 3, 4), empty("r", 5, 6)], "P", ["builds on plan p"]),
        ([earlier("p", 1, 2, "P"), empty("q", 3, 4)], None, ["leaves out"]),
        ([earlier("p", 1, 5, "P"), earlier("q", 3, 4, outdated=True)], "P", ["builds on plan p", "leaves out plan q"]),
        ([earlier("p", 1, 2, None, "cancelled", unmerged=("A",)), earlier("q", 3, 4)], None, []),
    ],
)
def test_it_builds_on_unapplied_work_and_says_what_it_lacks(plans, commit, warnings):
    fork = choose_fork(plans)
    assert fork.commit == commit
    assert all(part in warning.text for part, warning in zip(warnings, fork.warnings, strict=True))


@pytest.mark.parametrize(
    ("plans", "way_out"),
    [
        ([earlier("p", 1, None)], "plait cancel p"),
        ([earlier("p", 1, None), earlier("q", 2, 3, "Q")], "--base HEAD"),
        ([earlier("p", 1, 2, "P", "cancelled", unmerged=("B",))], "--base plan/p"),
        ([earlier("p", 1, 5, "P"), earlier("q", 3, 4, "Q")], "plait apply p"),
        ([earlier("p", 1, 5), earlier("q", 3, 4, "Q", behind=("p",))], "plait apply q"),
    ],
)
def test_it_refuses_where_no_one_commit_has_all_the_work(plans, way_out):
    with pytest.raises(PlaitError, match=way_out):
        choose_fork(plans)
