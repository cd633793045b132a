"""Plays one scenario on the real cores, dispatch, supervision and recovery.

`World` stands where `System` does, on one thread and a virtual clock. It owns the plans, gives the real dispatcher a
`FakeExecutor` for their effects, and gives the real `carry_out` a `SimulatedPlan` for the user's decisions. A kill
throws away all that a process holds, and leaves the log and the fake workspaces. Every stored event goes through
`_observe`, so an invariant fails at the very event that breaks it.
"""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import POOL, Address
from plait.core.agent.prompt_turn import usage_report
from plait.core.budget_pool.core import BudgetPool
from plait.core.configuration import Configuration
from plait.core.messages import ActorCommand, ResolveConflict
from plait.core.plan import resume_settings
from plait.core.plan.lifecycle import TakeUp
from plait.core.plan.machines import IllegalTransition
from plait.core.plan.staleness import StaleDecision
from plait.core.plan_context import PlanContext
from plait.runtime import steering, streams
from plait.runtime.dispatcher import Answer, Dispatcher
from plait.runtime.ports import Log
from plait.runtime.session import PlanSession
from plait.simulation.audit import audit_actors, audit_plan
from plait.simulation.fake_runtime import Crash, FakeRuntime, Killed, MemoryLog
from plait.simulation.fake_user import FakeUser
from plait.simulation.fake_workspace import FakeWorkspace
from plait.simulation.invariants import Invariant, PlanMonitor
from plait.simulation.scenario import PlanScript, Scenario
from plait.simulation.violation import Violation, require
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.commands import Amendment, Resolve, Resume, Steering
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.values import Plan

STEPS_PER_SUBTASK = 1500  # far beyond any run that ends


class World:
    def __init__(self, scenario: Scenario, invariants: Sequence[Invariant] = ()) -> None:
        self.scenario, self._invariants = scenario, invariants
        self.runtime, self.log = FakeRuntime(scenario), MemoryLog(self._observe)
        self.monitors: list[PlanMonitor] = []
        self.in_flight: dict[object, tuple[PlanMonitor, fx.Effect]] = {}
        self.blocked: dict[object, Callable[[], None]] = {}  # how to finish each effect that waits for an outside agent
        self._by_plan: dict[str | None, PlanMonitor] = {}
        self.owned: set[str] = set()
        self.after_end: dict[str, Callable[[], None]] = {}  # by plan: what waits for its stop to finish
        self._last_seq = 0
        self._actor_failure: BaseException | None = None
        self.user = FakeUser(scenario, self.runtime, self)
        self._boot()

    def play(self) -> None:
        """Raises `AssertionError` at the first violation."""
        self.start()
        self.finish()

    def start(self) -> None:
        for number, script in enumerate(self.scenario.plans, 1):
            self._submit(f"p{number}", script)

    def finish(self) -> None:
        """Runs until every plan is at rest, and audits them."""
        limit = self.runtime.steps + STEPS_PER_SUBTASK * sum(len(plan.subtasks) + 1 for plan in self.scenario.plans)
        while self.step() or self.user.act_at_rest():
            require(self.runtime.steps < limit, "every plan comes to rest")
        require(not self.in_flight, "no effect is left in flight")
        for running in self.dispatcher.plans.values():
            audit_actors(running)
        for monitor in self.monitors:
            audit_plan(monitor, self.log.read(streams.of_plan(monitor.report.plan.id)))
        self._audit_pool()

    def step(self) -> bool:
        """Says whether anything happened."""
        try:
            if self.runtime.due_faults:
                self.user.act_on_faults()
            self._unblock()
            moved = self.runtime.step()
        except Killed:
            self._killed()
            return True
        if self._actor_failure:
            raise self._actor_failure
        return moved

    def _unblock(self) -> None:
        for handle in list(self.blocked):
            if (entry := self.in_flight.get(handle)) is None:
                del self.blocked[handle]
            elif not entry[0].workspace.agents.gateway.blocks(entry[1]):
                self.runtime.later(0, self.blocked.pop(handle))

    # What the user can do

    def send(self, monitor: PlanMonitor, decision: Steering | Resume) -> None:
        plan_id = monitor.report.plan.id
        self.runtime.notes.append((self.runtime.time, f"USER to {plan_id}: {decision}"))
        self.runtime.injected[f"user_{type(decision).__name__.lower()}"] += 1
        plan = SimulatedPlan(self, monitor, answered := partial(monitor.steering.answered, decision))
        try:
            with monitor.reopening(isinstance(decision, Amendment | Resume)):
                step = steering.carry_out(decision, plan)
        except PlaitError as refusal:  # a fine answer to a late or silly decision
            self.runtime.injected["stale_decision"] += isinstance(refusal, StaleDecision)
            answered(refusal)
            return
        if isinstance(decision, Resume) and isinstance(step, TakeUp):
            monitor.resumed(decision.retry, decision.skip_stopped)
        if not plan.running:
            answered(None)

    # The process

    def _boot(self) -> None:
        self.dispatcher = Dispatcher(self.runtime, self._on_crash)
        self.runtime.deliver = self.dispatcher.deliver

    def _submit(self, plan_id: str, script: PlanScript) -> None:
        workspace = FakeWorkspace(script, self.runtime.injects)
        opened = e.PlanOpened(
            request="Do the simulated work",
            user_message_id=f"{plan_id}-request",
            base=None if workspace.in_place else workspace.base,
            plan=Plan(subtasks=tuple(subtask.spec for subtask in script.subtasks))
            if script.planner == "none"
            else None,
            obstacle="No worktree can be made." if script.place == "no_worktree" else "",
            conversation_id=f"talk{script.conversation}",
            plan_id=plan_id,
        )
        self._by_plan[plan_id] = monitor = PlanMonitor(opened, workspace, self.monitors, self._invariants)
        self.monitors.append(monitor)
        self.log.append([opened])
        plan = SimulatedPlan(self, monitor)
        steering.take_up(plan, plan.taken_up_event(monitor.fold, Configuration(script.settings)), None)

    def run(self, monitor: PlanMonitor) -> None:
        self.owned.add(plan_id := monitor.report.plan.id)
        monitor.workspace.agents.running.clear()
        self.dispatcher.open(self.log, plan_id, FakeExecutor(self, monitor), partial(self._ended, monitor))

    def release(self, monitor: PlanMonitor) -> None:
        for running in self.dispatcher.plans.values():
            if running.session.context.plan_id == monitor.report.plan.id:
                audit_actors(running)
        self.dispatcher.close(monitor.report.plan.id)
        self.owned.discard(monitor.report.plan.id)
        for holder in list((agents := monitor.workspace.agents).running):
            if isinstance(seen := agents.end(holder), fx.UsageSeen):
                report = usage_report(holder, "an outside agent", seen)
                PlanSession(self.log, monitor.report.plan.id).commit([report], self.runtime.time)

    def _ended(self, monitor: PlanMonitor, _: PlaitError | None) -> None:
        def release_if_ended() -> None:
            if monitor.report.ended:  # and was not taken up again meanwhile
                self.release(monitor)
                if then := self.after_end.pop(monitor.report.plan.id, None):
                    then()

        monitor.drop_permits()
        self.runtime.later(0, release_if_ended)

    def _killed(self) -> None:
        for monitor, effect in self.in_flight.values():
            _interrupt(self.runtime, monitor, effect)
        self.in_flight.clear()
        self.runtime.kill_process()
        self.owned.clear()
        self.after_end.clear()
        self._boot()
        for monitor in self.monitors:
            monitor.drop_permits()
            if not monitor.report.ended:
                self.runtime.later(self.runtime.jitter() * 2, partial(self.user.act_after_kill, monitor), outside=True)

    def _on_crash(self, actor: Address, context: PlanContext | None, error: BaseException) -> None:
        if actor == POOL:
            for monitor in self.monitors:
                monitor.drop_permits()
        if not isinstance(error, Crash):
            self._actor_failure = self._actor_failure or (
                error if isinstance(error, AssertionError) and error.args else _crash_violation(actor, error)
            )

    def _observe(self, event: e.Event) -> None:
        require(event.seq == self._last_seq + 1, "seq has no gap")
        self._last_seq = event.seq
        monitor = self._by_plan[event.plan_id]
        monitor.workspace.model.observe(event)
        monitor.workspace.agents.observe(event)
        monitor.event(event)
        self.runtime.observe(event)
        self.user.observe(monitor, event)

    def _audit_pool(self) -> None:
        if actor := self.dispatcher.pool.actors.get(POOL):
            pool = actor.shell.core
            assert isinstance(pool, BudgetPool)
            require(pool.accounts.keys() <= self.dispatcher.plans.keys(), "an ended plan keeps no account")
            allocations = [
                allocation for account in pool.accounts.values() for allocation in account.allocations.values()
            ]
            require(
                not any(allocation.has_slot or allocation.calling for allocation in allocations),
                "a waiting agent holds no permit",
            )


class SimulatedPlan:
    """The simulator's `PlanHandle`. Nothing here can block, so an answer or an ending comes in a later step."""

    def __init__(self, world: World, monitor: PlanMonitor, answered: Answer = lambda refusal: None) -> None:
        self._world, self._monitor, self._answered = world, monitor, answered
        self.plan_id = monitor.report.plan.id
        self.running = self.plan_id in world.owned
        self.log: Log = world.log

    def now(self) -> float:
        return self._world.runtime.time

    def fold(self) -> PlanFold:
        return self._monitor.fold

    def prepare(self, fold: PlanFold, decision: Steering) -> Steering | ResolveConflict:
        return self._world.user.resolution(decision) if isinstance(decision, Resolve) else decision

    def resume_settings(self, fold: PlanFold, resume: Resume) -> Configuration:
        reloaded = resume_settings.reloaded_settings(fold, Configuration(self._monitor.users_settings))
        return replace(reloaded, settings=replace(reloaded.settings, **resume.settings))

    def taken_up_event(self, fold: PlanFold, configuration: Configuration) -> e.PlanTakenUp:
        sandbox, rules = self._monitor.workspace.script.sandbox, self._monitor.users_settings.allow
        settings = replace(configuration.settings, sandbox="off" if sandbox == "off" else "auto")
        return replace(configuration.taken_up(), settings=settings, confined=sandbox == "works", standing_rules=rules)

    def ask(self, actor: Address, command: ActorCommand) -> None:
        self._world.dispatcher.ask(self.plan_id, actor, command, self._answered)

    def run(self, taken_up: e.PlanTakenUp) -> None:
        self._world.run(self._monitor)

    def release(self) -> None:
        self._monitor.drop_permits()
        self._world.release(self._monitor)

    def tidy(self) -> None:
        """The fake workspace keeps nothing that a done plan would have to remove."""

    def after_end(self, then: Callable[[], None]) -> None:
        self._world.after_end[self.plan_id] = then

    def send_again(self, decision: Steering | Resume) -> None:
        self._world.send(self._monitor, decision)


class FakeExecutor:
    """Runs one plan's effects on its fake workspace, each after a delay."""

    def __init__(self, world: World, monitor: PlanMonitor) -> None:
        self._world, self._monitor, self._runtime = world, monitor, world.runtime

    def start(self, actor: Address, effect: fx.Effect, done: Callable[[fx.Result], None]) -> Callable[[], None]:
        runtime, monitor, in_flight, handle = self._runtime, self._monitor, self._world.in_flight, object()
        monitor.effect(actor, effect)
        in_flight[handle] = monitor, effect
        workspace, gateway, reply, caller = monitor.workspace, monitor.workspace.agents.gateway, None, ""
        if isinstance(effect, fx.CallModel):
            reply, caller = workspace.call(effect), effect.agent
        elif isinstance(effect, fx.ForwardAgentCall):
            reply, caller = workspace.forward(effect), effect.holder.name

        def leave() -> bool:
            if handle in in_flight:
                monitor.calling.discard(caller)
            return in_flight.pop(handle, None) is not None

        def finish() -> None:
            if gateway.blocks(effect):
                self._world.blocked[handle] = finish
            elif leave():
                done(reply or workspace.perform_for(actor, effect))

        def cancel() -> None:
            if leave():
                _interrupt(runtime, monitor, effect)

        if isinstance(effect, fx.Sleep):
            runtime.later(max(effect.until - runtime.time, 0), finish)
        else:
            slow = runtime.injects("slow_call" if reply else "slow_git")
            thinks = reply or isinstance(effect, fx.FollowTurn)
            runtime.later(runtime.jitter() / 4 + (100 if slow else 1 if thinks else 0), finish)
        return cancel


def _interrupt(runtime: FakeRuntime, monitor: PlanMonitor, effect: fx.Effect) -> None:
    """An effect that is cancelled or killed may still have happened."""
    if isinstance(effect, fx.RunCommand):
        runtime.injected["interrupted_command"] += 1
    is_call = isinstance(effect, fx.CallModel | fx.ForwardAgentCall)
    if not (is_call or monitor.workspace.agents.gateway.blocks(effect)) and runtime.jitter() < 0.5:
        monitor.workspace.perform(effect)


def _crash_violation(actor: Address, error: BaseException) -> Violation:
    violation = Violation(f"no actor crashes by itself, but {actor.name} raised {error!r}")
    violation.__cause__ = error
    return violation


def play(scenario: Scenario, invariants: Sequence[Invariant] = ()) -> tuple[World, AssertionError | None]:
    """The world as the scenario leaves it, and the violation if there is one."""
    world = World(scenario, invariants)
    try:
        world.play()
        if scenario.comparable and world.runtime.injected["kill"] and not world.runtime.injected["interrupted_command"]:
            (unbroken := World(replace(scenario, faults=()))).play()
            if not (_depends_on_timing(world) or _depends_on_timing(unbroken)):
                world.runtime.injected["compared_with_unbroken"] += 1
                require(_trees(world) == _trees(unbroken), "a killed and resumed run gives the tree of an unbroken one")
    except AssertionError as violation:
        return world, violation
    except IllegalTransition as error:  # in a decision at rest, where no actor is there to crash
        return world, Violation(f"every transition is in its table, but: {error}")
    return world, None


def _depends_on_timing(world: World) -> bool:
    """After a withdrawn conflict or an amendment, what is asked and forked from depends on what had landed by then."""
    for event in world.log.events:
        match event:
            case e.AiConflictResolved(_, "manual", "merger") | e.PlanAmended():
                return True
            case e.PlanStopping(Reason.NO_SANDBOX | Reason.NO_WORKTREE):  # a resume ends that stop, and then asks again
                return True
    return False


def _trees(world: World) -> list[object]:
    return [monitor.workspace.repository.trees.get(monitor.workspace.branch or "") for monitor in world.monitors]
