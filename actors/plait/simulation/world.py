"""Plays one scenario on the real cores, dispatch, supervision and recovery."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import POOL, Address
from plait.core.budget_pool.core import BudgetPool
from plait.core.messages import ActorCommand, Reopen
from plait.core.plan import lifecycle
from plait.core.plan.context import PlanContext
from plait.core.plan.lifecycle import Deliver, FinishStop, Release, Step, TakeUp
from plait.runtime import streams
from plait.runtime.dispatcher import Dispatcher
from plait.runtime.session import PlanSession
from plait.simulation.audit import audit_actors, audit_plan
from plait.simulation.fake_runtime import Crash, FakeRuntime, Killed, MemoryLog
from plait.simulation.fake_user import User
from plait.simulation.fake_workspace import FakeWorkspace
from plait.simulation.invariants import Invariant, PlanMonitor, Violation, require
from plait.simulation.scenario import Job, Scenario
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.values import Plan

STEPS_PER_SUBTASK = 1500  # far beyond any run that ends


class World:
    def __init__(self, scenario: Scenario, invariants: Sequence[Invariant] = ()) -> None:
        self.scenario, self._invariants = scenario, invariants
        self.stage, self.log = FakeRuntime(scenario), MemoryLog(self._observe)
        self.watches: list[PlanMonitor] = []
        self.in_flight: dict[object, tuple[PlanMonitor, fx.Effect]] = {}
        self._by_plan: dict[str | None, PlanMonitor] = {}
        self._budgets: dict[str, int] = {}  # the highest ever asked for, since a top-up may arrive late
        self._owned: set[str] = set()
        self._after_stop: dict[str, Callable[[], None]] = {}  # the resumes that wait for a stop to end
        self._last_seq = 0
        self._broken: BaseException | None = None
        self._user = User(self)
        self._boot()

    def play(self) -> None:
        """Raises `AssertionError` at the first violation."""
        for number, job in enumerate(self.scenario.jobs, 1):
            self._submit(f"p{number}", job)
        limit = STEPS_PER_SUBTASK * sum(len(job.works) for job in self.scenario.jobs)
        while self._step() or self._user.come_back():
            if self._broken:
                raise self._broken
            require(self.stage.steps < limit, "every plan comes to rest")
        require(not self.in_flight, "no effect is left in flight")
        for running in self._dispatcher.plans.values():
            audit_actors(running)
        for watch in self.watches:
            audit_plan(watch, self.log.read(streams.of_plan(watch.report.plan.id)))
        self._audit_pool()

    def _step(self) -> bool:
        try:
            if self.stage.armed:
                self._user.meddle()
            return self.stage.step()
        except Killed:
            self._killed()
            return True

    # What the user can do

    def send(self, watch: PlanMonitor, command: ActorCommand) -> None:
        plan_id = watch.report.plan.id
        self.stage.notes.append((self.stage.time, f"USER to {plan_id}: {command}"))
        self.stage.struck[f"user_{type(command).__name__.lower()}"] += 1
        with suppress(PlaitError):  # a refusal is a fine answer to a late or silly command
            for step in lifecycle.command_steps(watch.fold, command, running=plan_id in self._owned):
                self._take(watch, step)

    def resume(self, watch: PlanMonitor, retry: bool = False, **flags: Any) -> None:
        """`flags` stand over the plan's settings."""
        plan_id, fold = watch.report.plan.id, watch.fold
        self.stage.notes.append((self.stage.time, f"USER resumes {plan_id}{' with --retry' * retry} {flags or ''}"))
        settings = replace(lifecycle.reloaded_settings(fold, watch.users_settings), **flags)
        running, only_budget = plan_id in self._owned, flags.keys() == {"budget"}
        with suppress(PlaitError):  # it is running already
            step = lifecycle.resume_step(fold, settings, retry=retry, only_budget=only_budget, running=running)
            self._take(watch, step)
            if isinstance(step, Release):
                self.resume(watch, retry, **flags)
            elif isinstance(step, FinishStop):
                self._after_stop[plan_id] = partial(self.resume, watch, retry, **flags)
            elif isinstance(step, TakeUp):
                watch.resumed(retry)

    def _take(self, watch: PlanMonitor, step: Step) -> None:
        plan_id, now = watch.report.plan.id, self.stage.time
        match step:
            case Deliver(to, command) if plan_id in self._owned:
                self._dispatcher.ask(plan_id, to, command, lambda refusal: None)
            case Deliver(to, command):
                PlanSession(self.log, plan_id).decide_at_rest(to, command, now)
            case Release():
                watch.let_go()
                self._release(watch)
            case TakeUp(settings, reopen):
                self._take_up(watch, e.PlanTakenUp(settings, standing_rules=watch.users_settings.allow), reopen)
            case FinishStop(taken_up, reopen):
                self._take_up(watch, taken_up, reopen)

    def raised_budget(self, watch: PlanMonitor, by: int) -> int:
        plan_id = watch.report.plan.id
        self._budgets[plan_id] = max(self._budgets.get(plan_id, 0), watch.report.tokens.budget) + by
        return self._budgets[plan_id]

    # The process

    def _boot(self) -> None:
        self._dispatcher = Dispatcher(self.stage, self._on_crash)
        self.stage.deliver = self._dispatcher.deliver

    def _submit(self, plan_id: str, job: Job) -> None:
        site = FakeWorkspace(job, self.stage.strikes)
        opened = e.PlanOpened(
            request="Do the simulated work",
            user_message_id=f"{plan_id}-request",
            base=None if site.in_place else site.base,
            plan=Plan(subtasks=tuple(work.spec for work in job.works)) if job.planner == "none" else None,
            obstacle="No worktree can be made." if job.place == "no_worktree" else "",
            conversation_id=f"talk{job.conversation}",
            plan_id=plan_id,
        )
        self._by_plan[plan_id] = watch = PlanMonitor(opened, site, self.watches, self._invariants)
        self.watches.append(watch)
        self.log.append([opened])
        self._take_up(watch, e.PlanTakenUp(job.settings, standing_rules=job.settings.allow), None)

    def _take_up(self, watch: PlanMonitor, taken_up: e.PlanTakenUp, reopen: Reopen | None) -> None:
        plan_id, watch.resuming = watch.report.plan.id, True
        goes_on = PlanSession(self.log, plan_id).take_up(taken_up, reopen, self.stage.time)
        watch.resuming = False
        if goes_on:
            self._owned.add(plan_id)
            self._dispatcher.open(self.log, plan_id, _Performer(self, watch), partial(self._ended, watch))

    def _release(self, watch: PlanMonitor) -> None:
        for running in self._dispatcher.plans.values():
            if running.session.context.plan_id == watch.report.plan.id:
                audit_actors(running)
        self._dispatcher.close(watch.report.plan.id)
        self._owned.discard(watch.report.plan.id)

    def _ended(self, watch: PlanMonitor, _: PlaitError | None) -> None:
        def release() -> None:
            if watch.report.ended:  # and was not taken up again meanwhile
                self._release(watch)
                if (resume := self._after_stop.pop(watch.report.plan.id, None)) and not watch.fold.stopping:
                    resume()

        watch.let_go()
        self.stage.later(0, release)

    def _killed(self) -> None:
        for watch, effect in self.in_flight.values():
            _half_done(self.stage, watch, effect)
        self.in_flight.clear()
        self.stage.wipe()
        self._owned.clear()
        self._after_stop.clear()
        self._boot()
        for watch in self.watches:
            watch.let_go()
            if not watch.report.ended:
                self.stage.later(self.stage.jitter() * 2, partial(self._resume_after_kill, watch), outside=True)

    def _resume_after_kill(self, watch: PlanMonitor) -> None:
        if not watch.report.ended:
            self.resume(watch, **self._user.flags(watch))

    def _on_crash(self, actor: Address, context: PlanContext | None, error: BaseException) -> None:
        if actor == POOL:
            for watch in self.watches:
                watch.let_go()
        if not isinstance(error, Crash):
            self._broken = self._broken or (
                error if isinstance(error, AssertionError) and error.args else _unplanned(actor, error)
            )

    def _observe(self, event: e.Event) -> None:
        require(event.seq == self._last_seq + 1, "seq has no gap")
        self._last_seq = event.seq
        watch = self._by_plan[event.plan_id]
        watch.site.model.observe(event)
        watch.event(event)
        self._user.observe(watch, event)

    def _audit_pool(self) -> None:
        if actor := self._dispatcher.pool.actors.get(POOL):
            pool = actor.shell.core
            assert isinstance(pool, BudgetPool)
            require(pool.accounts.keys() <= self._dispatcher.plans.keys(), "an ended plan keeps no account")
            allocations = [
                allocation for account in pool.accounts.values() for allocation in account.allocations.values()
            ]
            require(
                not any(allocation.has_slot or allocation.calling for allocation in allocations),
                "whoever waits holds no permit",
            )


class _Performer:
    def __init__(self, world: World, watch: PlanMonitor) -> None:
        self._world, self._watch, self._stage = world, watch, world.stage

    def start(self, actor: Address, effect: fx.Effect, done: Callable[[fx.Result], None]) -> Callable[[], None]:
        stage, watch, in_flight, handle = self._stage, self._watch, self._world.in_flight, object()
        watch.effect(actor, effect)
        in_flight[handle] = watch, effect
        reply = watch.site.call(effect) if isinstance(effect, fx.CallModel) else None

        def leave() -> bool:
            if isinstance(effect, fx.CallModel) and handle in in_flight:
                watch.calling.discard(effect.agent)
            return in_flight.pop(handle, None) is not None

        def finish() -> None:
            if leave():
                done(reply or watch.site.perform(effect))

        def cancel() -> None:
            if leave():
                _half_done(stage, watch, effect)

        if isinstance(effect, fx.Sleep):
            stage.later(max(effect.until - stage.time, 0), finish)
        else:
            slow = stage.strikes("slow_call" if reply else "slow_git")
            stage.later(stage.jitter() / 4 + (100 if slow else 1 if reply else 0), finish)
        return cancel


def _half_done(stage: FakeRuntime, watch: PlanMonitor, effect: fx.Effect) -> None:
    """An effect that is cut off may have happened all the same."""
    if isinstance(effect, fx.RunCommand):
        stage.struck["interrupted_command"] += 1
    if not isinstance(effect, fx.CallModel) and stage.jitter() < 0.5:
        watch.site.perform(effect)


def _unplanned(actor: Address, error: BaseException) -> Violation:
    violation = Violation(f"no actor crashes by itself, but {actor.name} raised {error!r}")
    violation.__cause__ = error
    return violation


def play(scenario: Scenario, invariants: Sequence[Invariant] = ()) -> tuple[World, AssertionError | None]:
    """The world as the scenario leaves it, and the violation if there is one."""
    world = World(scenario, invariants)
    try:
        world.play()
        if scenario.comparable and world.stage.struck["kill"] and not world.stage.struck["interrupted_command"]:
            (unbroken := World(replace(scenario, faults=()))).play()
            world.stage.struck["compared_with_unbroken"] += 1
            require(_trees(world) == _trees(unbroken), "a killed and resumed run gives the tree of an unbroken one")
    except AssertionError as violation:
        return world, violation
    return world, None


def _trees(world: World) -> list[object]:
    return [watch.site.repository.trees.get(watch.site.branch or "") for watch in world.watches]
