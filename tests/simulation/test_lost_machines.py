"""A worker, or the whole cluster, is lost at each step of a plan in turn, with every invariant checked."""

import pytest

from plait.simulation.scenario import Fault, PlanScript, Scenario, SubtaskScript
from plait.simulation.world import play
from plait_protocol.settings import Settings
from support.sample import agent, command

SUBTASKS = SubtaskScript(agent("a"), ("own_edit", "safe_command")), SubtaskScript(command("b", "codemod b", "a"))


@pytest.mark.parametrize("kind", ["lost_worker", "lost_cluster"])
def test_every_subtask_lands_with_one_resume_at_most(kind):
    script, met = PlanScript(SUBTASKS, Settings(model="m", check="check", yes=True), resumes=1), 0
    for step in range(0, 90, 6):
        world, violation = play(Scenario((script,), (Fault(step, kind),)))
        report = world.monitors[0].report
        assert (violation, report.plan.check, report.shortfall) == (None, "passed", [])
        met += world.runtime.injected[kind]
    assert met
