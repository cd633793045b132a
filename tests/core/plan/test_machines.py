from pathlib import Path
from typing import get_args

import pytest

from plait.core.coordinator import schedule
from plait.core.coordinator.subtask_state import SubtaskState
from plait.core.messages import Tick
from plait.core.plan import machines
from plait.core.plan.machines import IllegalTransition, Phase
from plait_protocol import events as e
from support.coordinating import Running
from support.sample import command

ARCHITECTURE = (Path(__file__).parents[3] / "docs/architecture.md").read_text()


def diagram(name, usual, on_reopening):
    arrows = {"-->": usual, "-.->": on_reopening}
    lines = [f"{one} {arrow} {' & '.join(to)}" for arrow, table in arrows.items() for one, to in table.items() if to]
    return "\n    ".join([f"subgraph {name}", *lines, "end"])


def test_the_manual_draws_the_tables():
    def targets(dotted):
        return {
            phase: {to: None for trigger, to in row.items() if to != phase and (trigger == "restart") == dotted}
            for phase, row in machines.SUBTASK.items()
        }

    assert diagram("plan", machines.PLAN, machines.PLAN_ON_REOPENING) in ARCHITECTURE
    assert diagram("subtask", targets(False), targets(True)) in ARCHITECTURE


def test_every_phase_has_a_status_and_a_row_and_every_trigger_is_used():
    assert set(machines.STATUS) == set(machines.SUBTASK) == set(Phase)
    assert {trigger for row in machines.SUBTASK.values() for trigger in row} == set(get_args(machines.Trigger))


def test_an_illegal_transition_raises_with_the_subtasks_history():
    plan = Running(command("A", "true"))
    with pytest.raises(IllegalTransition, match=r"^Subtask A cannot hold after the phases waiting, assigned\.$"):
        plan.hear(e.SubtaskHeld(1, subtask_id="A"))


def test_a_plan_cannot_skip_a_status():
    with pytest.raises(IllegalTransition, match="from executing to done"):
        Running(command("A", "true")).hear(e.AiCompleted("done"))


def test_the_coordinator_never_stores_an_illegal_transition(monkeypatch):
    plan = Running(spec := command("A", "true"))
    buggy = [schedule.status(spec, "error", "gave_up"), schedule.status(spec, "done")]
    monkeypatch.setattr(schedule, "statuses", lambda *arguments: buggy)
    with pytest.raises(IllegalTransition, match="cannot succeed after the phases waiting, assigned, failed"):
        plan.core.decide(Tick(), 0.0)
    assert plan.core.subtasks.by_id["A"].phase is Phase.ASSIGNED


def test_attempts_that_run_at_once_each_keep_their_own_result():
    subtask = SubtaskState(spec := command("A", "true"), 1)
    second, first = e.AiSubFlowCompleted("second", 0, attempt=2), e.AiSubFlowCompleted("first", 0, attempt=1)
    for event in (
        *(e.SubtaskAssigned(spec, 1, "base", None, attempt=number) for number in (1, 2)),
        *(e.AiSubFlowStarted(""), schedule.status(spec, "running"), e.AiSubFlowStarted(""), second),
    ):
        subtask.apply(event, None)
    assert (subtask.status, subtask.active, subtask.result) == ("running", subtask.attempts[:1], None)
    subtask.apply(first, None)
    assert not subtask.active and [attempt.result for attempt in subtask.attempts] == [first, second]
