"""A preview of the commands that reach beyond the Coordinator: a resolution, and a resume."""

import pytest
from msgspec.structs import replace

from plait.core.coordinator.preview import preview
from plait.core.plan.consequences import Consequences
from plait_protocol import events as e
from plait_protocol.commands import Cancel, Drop, Resolve, Resume, Tell
from plait_protocol.errors import PlaitError
from plait_protocol.fold import fold_plan
from support.coordinating import Running
from support.sample import agent

A, B, C = agent("a"), agent("b"), agent("c", "b")
FAILED_CHECK = e.CaseOpened(1, None, "tip", "tip"), e.AiConflictDetected("c1", 1, "x.py", "semantic", "a", "b", "", "")


def previewed(run, *commands, running=False):
    fold = fold_plan([e.PlanOpened("Do it", "m", "base"), *(replace(event, plan_id="p") for event in run.events)])
    return preview(run.core, fold.report, commands, running=running)


def test_to_keep_one_side_of_a_failed_check_drops_the_other_and_blocks_what_waits_for_it():
    run = Running(A, B, C)
    run.ends("a")
    run.ends("b")
    run.hear(*FAILED_CHECK)
    assert previewed(run, Resolve("c1", "a"), running=True) == Consequences(dropped=("b",), blocked=("c",))


def test_what_a_drop_takes_is_listed_beside_what_a_resolution_takes():
    (run := Running(A, B, agent("x"))).completes("a", "b", "x")
    run.hear(*FAILED_CHECK)
    assert previewed(run, Drop("x"), Resolve("c1", "a")).dropped == ("x", "b")


@pytest.mark.parametrize(("running", "resumed"), [(False, ("a", "b", "c")), (True, ())])
def test_a_resume_carries_on_what_is_unfinished_unless_that_runs_already(running, resumed):
    assert previewed(Running(A, B, C), Resume(), running=running) == Consequences(resumed=resumed)


def test_what_is_stopped_or_blocked_is_not_carried_on():
    found = previewed(Running(A, B, C), Cancel(subtask_id="b"), Resume())
    assert found == Consequences(blocked=("c",), resumed=("a",))


def test_a_subtask_that_was_already_told_to_stop_is_not_carried_on():
    (run := Running(A, B)).receive(Cancel(subtask_id="b"))
    assert previewed(run, Resume()) == Consequences(resumed=("a",))


def test_guidance_reaches_no_other_subtask():
    assert previewed(Running(A, B), Tell("a", "Use tabs"), running=True) == Consequences()


@pytest.mark.parametrize(
    ("command", "refusal"), [(Drop("a"), "only when the plan is at rest"), (Cancel(subtask_id="a"), "already ended")]
)
def test_a_preview_gives_the_refusal_that_the_command_would_get(command, refusal):
    (run := Running(A)).ends("a")
    with pytest.raises(PlaitError, match=refusal):
        previewed(run, command, running=True)
