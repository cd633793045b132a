"""Choosing what runs again, and learning beforehand what a command would do."""

import pytest
from msgspec.structs import replace

from plait.core.coordinator.preview import preview
from plait.core.messages import Reopen
from plait.core.plan.consequences import Consequences
from plait_protocol import events as e
from plait_protocol.commands import Cancel, Drop, Edit, Redo, Resume, Tell
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.fold import fold_plan
from support.coordinating import Running
from support.sample import agent, plan

A, B, C, D = agent("a"), agent("b"), agent("c"), agent("d", "c")


def stop_all(run, *ids):
    run.receive(Cancel())
    run.hear(*(e.AiSubFlowCancelled("cancelled", subtask_id=id) for id in ids), e.MergerFinished("base", "not_run"))


def stopped():
    """`a` failed, `b` was stopped by itself, and `c` and `d` with the plan."""
    (run := Running(A, B, C, D)).ends("a", "gave_up")
    run.receive(Cancel(subtask_id="b"))
    run.hear(e.AiSubFlowCancelled("cancelled", subtask_id="b"))
    stop_all(run, "c")
    return run


def done():
    (run := Running(A, B, C, D)).completes("a", "b", "c", "d")
    return run


def half_way():
    return Running(A, B, C, D)


def to_run(run):
    return "".join(id for id, status in sorted(run.statuses.items()) if status == "pending")


@pytest.mark.parametrize("only", ["", "a", "b", "c", "acd"])
def test_only_what_was_chosen_runs_again_even_after_another_resume(only):
    (run := stopped()).receive(Reopen(False, only=tuple(only)))
    assert to_run(run) == only
    run.receive(Reopen(False))
    assert to_run(run) == only


@pytest.mark.parametrize(
    ("run", "only", "refusal"),
    [(stopped, "d", "d builds on c"), (stopped, "x", "no subtask 'x'"), (done, "a", "has not failed or been stopped")],
)
def test_a_choice_that_cannot_run_is_refused(run, only, refusal):
    with pytest.raises(PlaitError, match=refusal):
        run().receive(Reopen(False, only=(only,)))


def test_blank_guidance_is_refused():
    with pytest.raises(UsageError, match="empty"):
        half_way().receive(Tell("a", " \n"))


@pytest.mark.parametrize(
    ("run", "commands", "running", "expected"),
    [
        (done, [Drop("c")], False, Consequences(dropped=("c", "d"))),
        (done, [Redo("d"), Redo("a")], False, Consequences(again=("a", "d"))),
        (done, [Redo("c")], False, Consequences(again=("c", "d"))),
        (stopped, [Redo("a")], False, Consequences(again=("a", "c", "d"))),
        (stopped, [Resume(retry=True, skip_stopped=True)], False, Consequences(again=("a", "c", "d"))),
        (stopped, [Resume(only=("b",))], False, Consequences(again=("b",))),
        (half_way, [Cancel(subtask_id="c")], False, Consequences(blocked=("d",))),
        (half_way, [Cancel(subtask_id="a")], False, Consequences()),
        (half_way, [Edit(plan(A, B, C))], True, Consequences(removed=("d",))),
        (half_way, [Edit(plan(A, B, C))], False, Consequences(removed=("d",), resumed=("a", "b", "c"))),
    ],
)
def test_a_preview_names_all_that_a_command_reaches(run, commands, running, expected):
    table = run()
    report = fold_plan([e.PlanOpened("Do it", "m", "base"), *(replace(event, plan_id="p") for event in table.events)])
    assert preview(table.core, report.report, commands, running=running) == expected
