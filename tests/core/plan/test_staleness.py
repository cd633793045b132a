import pytest
from msgspec.structs import replace

from plait.core.plan.staleness import StaleDecision, refuse_if_stale
from plait_protocol import commands as c
from plait_protocol import events as e
from support.sample import agent, plan


def status(id, to):
    return e.AiSubTaskStatusChanged(to, "coder", subtask_id=id)


EVENTS = {
    "opened": e.PlanOpened("Go", "m", "base"),
    "drafted": e.AiPlanCreated((), plan(agent("a")), "planner"),
    "amended": e.PlanAmended("user"),
    "reopened": e.PlanReopened("executing"),
    "landed": e.WorkLanded(**dict.fromkeys(e.WorkLanded.__match_args__, "")),
    "a runs again": status("a", "pending"),
    "b runs again": status("b", "pending"),
    "a starts": status("a", "running"),
    "a fails": status("a", "error"),
    "paused": e.AiPlanPaused(("plan",)),
    "ended": e.AiCompleted("done"),
    "recommended": e.AiConflictRecommended("id", None, "commit"),
    "recommended for another": e.AiConflictRecommended("other", None, "commit"),
}
STALE_AFTER = [
    *((each, ["opened", "drafted", "amended"]) for each in (c.Accept(), c.Revise("Less"), c.Edit(plan(agent("a"))))),
    *((each, ["opened", "reopened"]) for each in (c.Resume(), c.Cancel())),
    *(
        (each, ["opened", "reopened", "a runs again"])
        for each in (
            c.Cancel(None, "a"),
            c.Tell("a", "Go"),
            c.Drop("a"),
            c.Redo("a"),
            c.Pick("a", 1),
            c.Resume(only=("c", "a")),
        )
    ),
    *((each, ["opened", "reopened", "landed"]) for each in (c.Apply(), c.PullRequest())),
    *((each, []) for each in (c.Approve("id"), c.Deny("id"), c.Answer("id", "Yes"), c.Resolve("id", "a"))),
    (c.Resolve("id", "merged"), ["recommended"]),
]


def is_stale(decision, seen, event):
    try:
        refuse_if_stale(replace(decision, seen=seen), lambda after: [event] if after < 5 else [])
    except StaleDecision:
        return True
    return False


@pytest.mark.parametrize(("decision", "expected"), STALE_AFTER)
def test_a_decision_is_stale_only_after_a_change_to_what_it_rests_on(decision, expected):
    assert [name for name, event in EVENTS.items() if is_stale(decision, 0, event)] == expected
    assert not any(is_stale(decision, seen, event) for event in EVENTS.values() for seen in (None, 5))


def test_every_decision_has_a_row_above():
    assert {type(decision) for decision, _ in STALE_AFTER} == set(c.types_of(c.Decision))
