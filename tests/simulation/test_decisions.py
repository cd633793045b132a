"""The simulator sends the protocol's own decisions, through the code that the system uses."""

from collections import Counter

from plait.simulation.scenario import Fault, PlanScript, Scenario, SubtaskScript
from plait.simulation.world import World, play
from plait_protocol import commands as c
from plait_protocol.settings import Settings
from support.sample import agent, plan


def test_the_fake_user_sends_every_steering_command_and_some_too_late():
    subtasks = tuple(SubtaskScript(agent(id), ("ask_user", "dangerous_command", "shared_rewrite")) for id in "ab")
    script = PlanScript(
        subtasks, Settings(model="m", check="check", review="confirm", confirm_plan="on", questions="on")
    )
    sent = Counter()
    for seed, kind in enumerate(3 * ("accept", "revise", "edit", "drop", "redo", "pick", "tell", "cancel_subtask")):
        faults = (Fault(0, kind, seed, after="PlanProposed"), Fault(0, kind, 3 * seed, after="AiSubFlowStarted"))
        world, violation = play(Scenario((script,), faults, user_seed=seed))
        assert violation is None
        sent += world.runtime.injected
    expected = ["stale_decision", *(f"user_{kind.__name__.lower()}" for kind in c.types_of(c.Steering))]
    assert [name for name in expected if not sent[name]] == []


def test_an_accept_that_an_edit_overtakes_on_its_way_to_the_coordinator_is_refused():
    settings = Settings(model="m", check="check", confirm_plan="on")
    world = World(Scenario((PlanScript((SubtaskScript(agent("a")),), settings),), user="absent"))
    world.play()
    (monitor,) = world.monitors
    world.send(monitor, c.Edit(plan(agent("b"))))
    world.send(monitor, c.Accept(seen=monitor.report.seq))  # the edit is not stored yet
    world.finish()
    assert (monitor.report.plan.proposed, [subtask.id for subtask in monitor.report.subtasks]) == (True, ["b"])

    world.send(monitor, c.Accept(seen=monitor.report.seq))
    world.finish()
    assert not monitor.report.plan.proposed
