"""Hypothesis races the steering verbs against running subtasks, merges and kills, under every invariant."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from plait.simulation.scenario import CheckBreak, Fault, PlanScript, Scenario, SubtaskScript
from plait.simulation.world import World
from plait_protocol.settings import Settings
from support.sample import agent

SUBTASKS = (
    SubtaskScript(agent("a"), ("own_edit", "shared_rewrite")),
    SubtaskScript(agent("b"), ("own_edit", "shared_rewrite", "ask_user")),
    SubtaskScript(agent("c"), ("own_edit", "risky_command"), fails=True),
    SubtaskScript(agent("d", "a"), ("own_edit",)),
    SubtaskScript(agent("e", "b", "c"), ("own_edit", "shared_append")),
)
VERBS = ("accept", "revise", "edit", "drop", "redo", "tell", "cancel_subtask", "cancel_plan", "kill")


class SteeredPlan(RuleBasedStateMachine):
    world = None

    @initialize(
        schedule=st.sampled_from(["layers", "eager"]),
        review=st.sampled_from(["confirm", "auto", "off"]),
        replanner=st.sampled_from(["replaces", "tries_again", "leaves"]),
        unattended=st.booleans(),
        delays=st.binary(max_size=31),
        user_seed=st.integers(0, 255),
    )
    def start(self, replanner, delays, user_seed, **drawn):
        own = Settings(model="m", check="check", confirm_plan="on", questions="on", **drawn)
        breaks = (CheckBreak(("a", "e")),)
        script = PlanScript(SUBTASKS, own, planner="right", replanner=replanner, breaks=breaks, resumes=1)
        self.world = World(Scenario((script,), delays=delays, user_seed=user_seed))
        self.world.start()

    @rule(steps=st.integers(0, 120), verb=st.sampled_from(VERBS), which=st.integers(0, 255))
    def steer_after_a_while(self, steps, verb, which):
        for _ in range(steps):
            self.world.step()
        self.world.runtime.make_due(Fault(0, verb, which))
        self.world.step()

    @rule()
    def come_to_rest(self):
        self.world.finish()
        (monitor,) = self.world.monitors
        assert monitor.report.ended

    def teardown(self):
        if self.world:
            self.come_to_rest()


TestSteeredPlan = SteeredPlan.TestCase
TestSteeredPlan.settings = settings(max_examples=60, stateful_step_count=12, suppress_health_check=list(HealthCheck))
